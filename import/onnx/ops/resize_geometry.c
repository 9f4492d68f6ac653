#include "import/onnx/ops/resize_geometry.h"

#include <math.h>

#include "import/decompose/elementwise.h"

static kiln_value *real(kiln_builder *builder, const kiln_size *size) {
  return kiln_size_value(builder, size, KILN_F64);
}

static kiln_value *plus(kiln_builder *builder, kiln_value *x, double amount) {
  return kiln_with_number(builder, KILN_OP_ADD, x, amount);
}

/* Sizes */

/* floor(size * scale). The product is rounded to f32 first, so that 10 times 0.7 is 7. */
static const kiln_size *scaled_size(kiln_builder *builder, const kiln_size *size,
                                    kiln_value *scale) {
  /* A short binary fraction keeps the size an expression. */
  enum { DENOMINATOR = 256, MAX_NUMERATOR = 1 << 20 };
  const kiln_tensor *literal = kiln_literal(scale);
  double numerator = literal == NULL ? 0 : kiln_tensor_element(literal, 0).real * DENOMINATOR;
  if (numerator > 0 && numerator < MAX_NUMERATOR && numerator == floor(numerator)) {
    return kiln_size_floor_over(kiln_size_times(size, (int64_t)numerator), DENOMINATOR);
  }
  kiln_value *scaled = kiln_mul(builder, kiln_size_value(builder, size, KILN_F32), scale);
  return kiln_value_as_size(builder, kiln_cast(builder, scaled, KILN_I64), 0);
}

void onnx_resize_by(kiln_builder *builder, onnx_resized_axis *target, kiln_value *scale) {
  target->new_size = scaled_size(builder, target->old_size, scale);
  target->scale = (onnx_scale){kiln_cast(builder, scale, KILN_F64)};
}

void onnx_resize_to(kiln_builder *builder, onnx_resized_axis *target, const kiln_size *size) {
  target->new_size = size;
  target->scale = (onnx_scale){real(builder, size), real(builder, target->old_size)};
  if (size != target->old_size) return;
  kiln_value *one = real(builder, kiln_fixed_size(builder, 1));
  target->scale = (onnx_scale){one, one};
}

static kiln_value *is_less(kiln_builder *builder, onnx_scale left, onnx_scale right) {
  return kiln_less(builder, kiln_mul(builder, left.numerator, right.denominator),
                   kiln_mul(builder, right.numerator, left.denominator));
}

void onnx_keep_aspect_ratio(kiln_builder *builder, onnx_resized_axis *targets, int count,
                            bool takes_least) {
  onnx_scale chosen = targets[0].scale;
  for (int i = 1; i < count; i++) {
    onnx_scale own = targets[i].scale;
    kiln_value *wins = takes_least ? is_less(builder, own, chosen) : is_less(builder, chosen, own);
    chosen.numerator = kiln_select(builder, wins, own.numerator, chosen.numerator);
    chosen.denominator = kiln_select(builder, wins, own.denominator, chosen.denominator);
  }
  for (int i = 0; i < count; i++) {
    kiln_value *product = kiln_mul(builder, real(builder, targets[i].old_size), chosen.numerator);
    kiln_value *rounded = plus(builder, kiln_div(builder, product, chosen.denominator), 0.5);
    targets[i].new_size = kiln_value_as_size(builder, kiln_cast(builder, rounded, KILN_I64), 0);
    targets[i].scale = chosen;
  }
}

/* Coordinates */

static kiln_value *over_scale(kiln_builder *builder, kiln_value *lengths, onnx_scale scale) {
  if (scale.denominator != NULL) lengths = kiln_mul(builder, lengths, scale.denominator);
  return kiln_div(builder, lengths, scale.numerator);
}

/* A given scale stands for a number such as 1/3, which f32 cannot hold. The quotient has no more
   digits than the scale has, and dropping the others makes 1 over it 3 again. */
static kiln_value *unscaled(kiln_builder *builder, kiln_value *lengths, onnx_scale scale) {
  kiln_value *quotient = over_scale(builder, lengths, scale);
  if (scale.denominator != NULL) return quotient;
  return kiln_cast(builder, kiln_cast(builder, quotient, KILN_F32), KILN_F64);
}

/* Divides by the number of gaps between the result's elements. A lone element has `amounts` of 0.
 */
static kiln_value *per_gap(kiln_builder *builder, const onnx_resized_axis *target,
                           kiln_value *amounts) {
  const kiln_size *gaps =
      kiln_size_max(kiln_size_plus(target->new_size, -1), kiln_fixed_size(builder, 1));
  return kiln_cast(builder,
                   kiln_div(builder, kiln_cast(builder, amounts, KILN_F64), real(builder, gaps)),
                   amounts->type.dtype);
}

static kiln_value *has_several(kiln_builder *builder, const onnx_resized_axis *target) {
  return kiln_is_positive(builder, real(builder, kiln_size_plus(target->new_size, -1)));
}

/* A region is inexact too, so this rounds in its type and in the order of ONNX's formula. */
static kiln_value *crop_coordinates(kiln_builder *builder, const onnx_resized_axis *target) {
  kiln_dtype dtype = target->start->type.dtype;
  kiln_value *positions = kiln_positions(builder, dtype, target->new_size, 0, 1);
  kiln_value *last = kiln_size_value(builder, kiln_size_plus(target->old_size, -1), dtype);
  kiln_value *steps = kiln_mul(builder, positions, kiln_sub(builder, target->end, target->start));
  kiln_value *even = kiln_add(builder, kiln_mul(builder, target->start, last),
                              per_gap(builder, target, kiln_mul(builder, steps, last)));
  kiln_value *middle = kiln_scale(builder, kiln_add(builder, target->start, target->end), 0.5);
  kiln_value *coordinates =
      kiln_select(builder, has_several(builder, target), even, kiln_mul(builder, middle, last));
  return kiln_cast(builder, coordinates, KILN_F64);
}

/* The middle of the result lies on the middle of the input. */
static kiln_value *symmetric_coordinates(kiln_builder *builder, const onnx_resized_axis *target,
                                         kiln_value *positions, kiln_value *last) {
  kiln_value *middle =
      kiln_scale(builder, real(builder, kiln_size_plus(target->new_size, -1)), 0.5);
  kiln_value *offsets = over_scale(builder, kiln_sub(builder, positions, middle), target->scale);
  return kiln_add(builder, offsets, kiln_scale(builder, last, 0.5));
}

kiln_value *onnx_source_coordinates(kiln_builder *builder, const onnx_resized_axis *target,
                                    onnx_alignment alignment) {
  if (alignment == ONNX_CROP) return crop_coordinates(builder, target);
  kiln_value *positions = kiln_positions(builder, KILN_F64, target->new_size, 0, 1);
  kiln_value *last = real(builder, kiln_size_plus(target->old_size, -1));
  if (alignment == ONNX_ASYMMETRIC) return unscaled(builder, positions, target->scale);
  if (alignment == ONNX_ALIGN_CORNERS) {
    return per_gap(builder, target, kiln_mul(builder, positions, last));
  }
  if (alignment == ONNX_HALF_PIXEL_SYMMETRIC) {
    return symmetric_coordinates(builder, target, positions, last);
  }
  kiln_value *centres = unscaled(builder, plus(builder, positions, 0.5), target->scale);
  if (alignment == ONNX_PIXEL_CENTRE) return centres;
  kiln_value *coordinates = plus(builder, centres, -0.5);
  if (alignment == ONNX_HALF_PIXEL) return coordinates;
  return kiln_select(builder, has_several(builder, target), coordinates,
                     kiln_number_like(builder, coordinates, 0));
}
