#include "import/decompose/fourier.h"

#include <math.h>

#include "import/decompose/elementwise.h"
#include "import/decompose/products.h"

/* Up to this length a compiled dot is quicker than the C kernel. */
enum { MAX_DIRECT_LENGTH = 32 };

/* The matrix [length * parts, count * 2] that takes the parts of the elements to those of the
   results. */
static kiln_value *rotations(kiln_builder *builder, const kiln_size *length, bool is_complex,
                             const kiln_size *count, bool inverse) {
  kiln_value *rows = kiln_positions(builder, KILN_I64, length, 0, 2);
  kiln_value *steps = kiln_mul(builder, rows, kiln_positions(builder, KILN_I64, count, 1, 2));
  steps = kiln_rem(builder, steps, kiln_size_value(builder, length, KILN_I64));
  kiln_value *turns = kiln_div(builder, kiln_cast(builder, steps, KILN_F64),
                               kiln_size_value(builder, length, KILN_F64));
  kiln_value *angles = kiln_scale(builder, turns, inverse ? 2 * M_PI : -2 * M_PI);
  kiln_value *cosines = kiln_cos(builder, angles);
  /* sin(pi) is 1e-16, and must stay so. Exporters write a phase as atan(imaginary / real), which
     would be NaN wherever a steady signal cancels to exactly 0 in both parts. */
  kiln_value *sines = kiln_sin(builder, angles);
  kiln_value *by_part[2] = {kiln_stack(builder, (kiln_value *[]){cosines, sines}, 2, 2)};
  if (is_complex) {
    by_part[1] = kiln_stack(builder, (kiln_value *[]){kiln_neg(builder, sines), cosines}, 2, 2);
  }
  kiln_value *table = kiln_stack(builder, by_part, is_complex ? 2 : 1, 1);
  return kiln_merge_axes(builder, kiln_merge_axes(builder, table, 2, 4), 0, 2);
}

static kiln_value *transform_directly(kiln_builder *builder, kiln_value *x, const kiln_shape *shape,
                                      bool inverse) {
  int axis = kiln_rank(x) - 2;
  const kiln_size *length = kiln_dimension(x, axis);
  bool is_complex = !kiln_size_is(kiln_dimension(x, axis + 1), 1);
  kiln_value *lines = kiln_merge_axes(builder, kiln_cast(builder, x, KILN_F64), axis, axis + 2);
  kiln_value *table = rotations(builder, length, is_complex, shape->sizes[axis], inverse);
  kiln_value *sums = kiln_matmul(builder, lines, table, KILN_F64);
  if (inverse) sums = kiln_div(builder, sums, kiln_size_value(builder, length, KILN_F64));
  return kiln_reshape(builder, kiln_cast(builder, sums, x->type.dtype), shape);
}

static kiln_value *fit_axis(kiln_builder *builder, kiln_value *x, int axis,
                            const kiln_size *length) {
  if (kiln_dimension(x, axis) == length) return x;
  kiln_shape origin = kiln_zero_sizes(builder, kiln_rank(x));
  const kiln_size *used = kiln_size_min(kiln_dimension(x, axis), length);
  x = kiln_slice_axis(builder, x, axis, origin.sizes[axis], used, 1);
  kiln_shape filled = x->type.shape;
  filled.sizes[axis] = length;
  return kiln_pad(builder, x, kiln_number_like(builder, x, 0), &origin, &filled);
}

kiln_value *kiln_fourier_transform(kiln_builder *builder, kiln_value *x, const kiln_size *length,
                                   const kiln_size *count, bool inverse) {
  int axis = kiln_axis(-2, kiln_rank(x));
  /* An empty signal has the spectrum of a single zero. */
  bool is_fixed = kiln_size_is_constant(length, NULL);
  x = fit_axis(builder, x, axis, length);
  if (!is_fixed) x = fit_axis(builder, x, axis, kiln_size_max(length, kiln_fixed_size(builder, 1)));
  kiln_attributes attributes = {.reverse = inverse, .shape = x->type.shape};
  attributes.shape.sizes[axis] = count;
  attributes.shape.sizes[axis + 1] = kiln_fixed_size(builder, 2);
  if (is_fixed && length->bounds.high <= MAX_DIRECT_LENGTH) {
    return transform_directly(builder, x, &attributes.shape, inverse);
  }
  return kiln_build(builder, KILN_OP_FOURIER_TRANSFORM, &x, 1, &attributes);
}
