#include "import/decompose/fourier.h"

#include <math.h>

#include "import/decompose/elementwise.h"
#include "import/decompose/products.h"

/* Each factor costs a pass over memory, and so only a long transform gains from being split. */
enum { MAX_DIRECT_LENGTH = 64, BEST_RADIX = 16, MAX_RADIX = 1024 };

/* exp(-2 pi i * row * column / length), or its conjugate for the inverse. */
static kiln_complex rotations(kiln_builder *builder, const kiln_size *rows,
                              const kiln_size *columns, const kiln_size *length, bool inverse) {
  kiln_value *row = kiln_positions(builder, KILN_I64, rows, 0, 2);
  kiln_value *steps = kiln_mul(builder, row, kiln_positions(builder, KILN_I64, columns, 1, 2));
  steps = kiln_rem(builder, steps, kiln_size_value(builder, length, KILN_I64));
  kiln_value *turns = kiln_div(builder, kiln_cast(builder, steps, KILN_F64),
                               kiln_size_value(builder, length, KILN_F64));
  kiln_value *angles = kiln_scale(builder, turns, inverse ? 2 * M_PI : -2 * M_PI);
  kiln_value *cosines = kiln_cos(builder, angles);
  /* sin(pi) is 1e-16, and must stay so. Exporters write a phase as atan(imaginary / real), which
     would be NaN wherever a steady signal cancels to exactly 0 in both parts. */
  return (kiln_complex){cosines, kiln_sin(builder, angles)};
}

typedef kiln_value *real_product(kiln_builder *builder, kiln_value *left, kiln_value *right);

static kiln_value *matrix_product(kiln_builder *builder, kiln_value *left, kiln_value *right) {
  return kiln_matmul(builder, left, right, KILN_F64);
}

static kiln_complex multiply(kiln_builder *builder, real_product *times, kiln_complex x,
                             kiln_complex table) {
  kiln_value *real = times(builder, x.real, table.real);
  kiln_value *imaginary = times(builder, x.real, table.imaginary);
  if (x.imaginary == NULL) return (kiln_complex){real, imaginary};
  real = kiln_sub(builder, real, times(builder, x.imaginary, table.imaginary));
  return (kiln_complex){real,
                        kiln_add(builder, imaginary, times(builder, x.imaginary, table.real))};
}

static kiln_complex reshape(kiln_builder *builder, kiln_complex x, const kiln_shape *shape) {
  x.real = kiln_reshape(builder, x.real, shape);
  if (x.imaginary != NULL) x.imaginary = kiln_reshape(builder, x.imaginary, shape);
  return x;
}

static kiln_complex transpose(kiln_builder *builder, kiln_complex x) {
  x.real = kiln_transpose_matrices(builder, x.real);
  if (x.imaginary != NULL) x.imaginary = kiln_transpose_matrices(builder, x.imaginary);
  return x;
}

static kiln_value *fit_last_axis(kiln_builder *builder, kiln_value *part, const kiln_size *length) {
  int last = kiln_rank(part) - 1;
  kiln_shape filled = part->type.shape;
  filled.sizes[last] = kiln_size_max(filled.sizes[last], length);
  kiln_shape origin = kiln_zero_sizes(builder, filled.rank);
  part = kiln_pad(builder, part, kiln_number_like(builder, part, 0), &origin, &filled);
  return kiln_slice_axis(builder, part, last, origin.sizes[last], length, 1);
}

static kiln_complex fit(kiln_builder *builder, kiln_complex x, const kiln_size *length) {
  x.real = fit_last_axis(builder, x.real, length);
  if (x.imaginary != NULL) x.imaginary = fit_last_axis(builder, x.imaginary, length);
  return x;
}

/* The factor to split a length by, or NULL. */
static const kiln_size *choose_radix(kiln_builder *builder, const kiln_size *size) {
  int64_t length;
  if (!kiln_size_is_constant(size, &length) || length <= MAX_DIRECT_LENGTH) return NULL;
  for (int64_t radix = BEST_RADIX; radix > 1; radix--) {
    if (length % radix == 0) return kiln_fixed_size(builder, radix);
  }
  for (int64_t radix = BEST_RADIX + 1; radix <= MAX_RADIX && radix < length; radix++) {
    if (length % radix == 0) return kiln_fixed_size(builder, radix);
  }
  return NULL;
}

/* One step of Cooley and Tukey's: with the axis as a [radix, rest] matrix, transform its columns,
   rotate each element, transform its rows, and read the result by columns. */
static kiln_complex transform_by_factors(kiln_builder *builder, kiln_complex x,
                                         const kiln_size *radix, bool inverse) {
  const kiln_shape shape = x.real->type.shape;
  const kiln_size *lines =
      kiln_shape_product(kiln_builder_sizes(builder), &shape, 0, shape.rank - 1);
  const kiln_size *length = shape.sizes[shape.rank - 1];
  const kiln_size *rest = kiln_size_floor_divide(length, radix);
  x = transpose(builder, reshape(builder, x, &(kiln_shape){3, {lines, radix, rest}}));
  x = multiply(builder, matrix_product, x, rotations(builder, radix, radix, radix, inverse));
  x = multiply(builder, kiln_mul, x, rotations(builder, rest, radix, length, inverse));
  x = kiln_fourier_transform(builder, transpose(builder, x), rest, rest, inverse);
  return reshape(builder, transpose(builder, x), &shape);
}

kiln_complex kiln_fourier_transform(kiln_builder *builder, kiln_complex x, const kiln_size *length,
                                    const kiln_size *count, bool inverse) {
  const kiln_size *radix = choose_radix(builder, length);
  if (radix != NULL) {
    return fit(builder, transform_by_factors(builder, fit(builder, x, length), radix, inverse),
               count);
  }
  const kiln_size *used = kiln_size_min(kiln_dimension(x.real, kiln_rank(x.real) - 1), length);
  return multiply(builder, matrix_product, fit(builder, x, used),
                  rotations(builder, used, count, length, inverse));
}
