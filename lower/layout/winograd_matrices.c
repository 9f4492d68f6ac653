#include "lower/layout/winograd_matrices.h"

#include <math.h>

/* Where each form interpolates, besides at infinity. The points for floats are exact in binary, and
   were chosen for their small rounding error. */
static const double whole_points[] = {0, 1, -1, 2, -2};
static const double float_points[KILN_WINOGRAD_MAX_POINTS + 1][KILN_WINOGRAD_MAX_POINTS - 1] = {
    [4] = {0, 1, -1},
    [6] = {0, 0.625, -0.625, 1.625, -1.625},
    [7] = {0.25, -0.25, 0.875, -0.875, 2, -2},
    [8] = {0, 0.5, -0.5, 1, -1, 2, -2},
};

/* The least common denominators of the filter's matrix, on whole points. */
enum { SMALL_DENOMINATOR = 2, LARGE_DENOMINATOR = 24 };

/* The product of (x - point) over all points but `skipped`, lowest degree first. */
static void expand_roots(const double *points, int count, int skipped, double *coefficients) {
  coefficients[0] = 1;
  for (int i = 0; i < count; i++) {
    if (i == skipped) continue;
    for (int degree = count; degree >= 0; degree--) {
      double raised = degree > 0 ? coefficients[degree - 1] : 0;
      coefficients[degree] = raised - points[i] * coefficients[degree];
    }
  }
}

/* The transposed form of Lagrange interpolation, with results that are `multiple` times too large
   along each axis. */
static kiln_winograd interpolate(kiln_winograd_kind kind, const double *points, double multiple) {
  kiln_winograd form = {kind.outputs, kind.taps, kind.outputs + kind.taps - 1};
  int infinity = form.points - 1;
  for (int j = 0; j < infinity; j++) {
    expand_roots(points, infinity, j, form.input[j]);
    double scale = 1;
    for (int other = 0; other < infinity; other++) {
      if (other != j) scale *= points[j] - points[other];
    }
    for (int tap = 0; tap < kind.taps; tap++) {
      form.filter[j][tap] = multiple * pow(points[j], tap) / scale;
    }
    for (int output = 0; output < kind.outputs; output++) {
      form.output[output][j] = pow(points[j], output);
    }
  }
  expand_roots(points, infinity, infinity, form.input[infinity]);
  /* The whole multiple would take the filter past 16 bits. */
  double output_share = fmin(multiple, 2);
  form.filter[infinity][kind.taps - 1] = multiple / output_share;
  form.output[kind.outputs - 1][infinity] = output_share;
  return form;
}

/* Modulo 2^32. Each of Newton's iterations doubles the bits that are right. */
static uint32_t invert_odd(uint32_t odd) {
  uint32_t inverse = 1;
  while (odd * inverse != 1) {
    inverse *= 2 - odd * inverse;
  }
  return inverse;
}

int kiln_winograd_points(kiln_winograd_kind kind) {
  int points = kind.outputs + kind.taps - 1;
  return kind.line_axis == 0 ? points * points : points;
}

kiln_winograd kiln_winograd_form(kiln_winograd_kind kind, kiln_dtype dtype) {
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) {
    return interpolate(kind, float_points[kind.outputs + kind.taps - 1], 1);
  }
  uint32_t multiple =
      kind.outputs == KILN_WINOGRAD_SMALL_OUTPUTS ? SMALL_DENOMINATOR : LARGE_DENOMINATOR;
  kiln_winograd form = interpolate(kind, whole_points, multiple);
  form.shift = __builtin_ctz(multiple * multiple);
  form.inverse = (int32_t)invert_odd(multiple * multiple >> form.shift);
  return form;
}
