#include "lower/winograd_form.h"

#include <math.h>

/* Where each form interpolates, besides at infinity. The points for floats are exact in binary, and
   give half the rounding error that the whole ones do. */
static const double whole_points[] = {0, 1, -1, 2, -2};
static const double large_float_points[] = {0, 0.625, -0.625, 1.625, -1.625};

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
static kiln_winograd interpolate(int outputs, const double *points, double multiple) {
  kiln_winograd form = {outputs, outputs + KILN_WINOGRAD_TAPS - 1};
  int infinity = form.points - 1;
  for (int j = 0; j < infinity; j++) {
    expand_roots(points, infinity, j, form.input[j]);
    double scale = 1;
    for (int other = 0; other < infinity; other++) {
      if (other != j) scale *= points[j] - points[other];
    }
    for (int tap = 0; tap < KILN_WINOGRAD_TAPS; tap++) {
      form.filter[j][tap] = multiple * pow(points[j], tap) / scale;
    }
    for (int output = 0; output < outputs; output++) {
      form.output[output][j] = pow(points[j], output);
    }
  }
  expand_roots(points, infinity, infinity, form.input[infinity]);
  /* The whole multiple would take the filter past 16 bits. */
  double output_share = fmin(multiple, 2);
  form.filter[infinity][KILN_WINOGRAD_TAPS - 1] = multiple / output_share;
  form.output[outputs - 1][infinity] = output_share;
  return form;
}

/* Modulo 2^32. Each of Newton's steps doubles the bits that are right. */
static uint32_t invert_odd(uint32_t odd) {
  uint32_t inverse = 1;
  while (odd * inverse != 1) {
    inverse *= 2 - odd * inverse;
  }
  return inverse;
}

kiln_winograd kiln_winograd_form(int outputs, kiln_dtype dtype) {
  bool is_small = outputs == KILN_WINOGRAD_SMALL_OUTPUTS;
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) {
    return interpolate(outputs, is_small ? whole_points : large_float_points, 1);
  }
  uint32_t multiple = is_small ? SMALL_DENOMINATOR : LARGE_DENOMINATOR;
  kiln_winograd form = interpolate(outputs, whole_points, multiple);
  form.shift = __builtin_ctz(multiple * multiple);
  form.inverse = (int32_t)invert_odd(multiple * multiple >> form.shift);
  return form;
}
