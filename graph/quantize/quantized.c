#include "graph/quantize/quantized.h"

#include <math.h>

#include "graph/fold/constants.h"

kiln_value *kiln_dequantize(kiln_builder *builder, kiln_quantized quantized, kiln_dtype dtype) {
  kiln_value *value = kiln_cast(builder, quantized.codes, dtype);
  if (quantized.zero_point != NULL && !kiln_lies_within(quantized.zero_point, 0, 0)) {
    kiln_value *zero_point = kiln_cast(builder, quantized.zero_point, dtype);
    value = kiln_sub(builder, value, kiln_fold_now(builder, zero_point));
  }
  return quantized.scale == NULL ? value : kiln_mul(builder, value, quantized.scale);
}

kiln_value *kiln_quantize(kiln_builder *builder, kiln_quantizer quantizer) {
  kiln_value *scaled = quantizer.source;
  if (quantizer.scale != NULL) scaled = kiln_div(builder, scaled, quantizer.scale);
  scaled = kiln_cast(builder, scaled, kiln_dtype_computed(scaled->type.dtype));
  if (quantizer.rounds_halves_up) {
    scaled = kiln_floor(builder, kiln_add(builder, scaled, kiln_number_like(builder, scaled, 0.5)));
  } else {
    scaled = kiln_round(builder, scaled);
  }
  if (quantizer.zero_point != NULL && !kiln_lies_within(quantizer.zero_point, 0, 0)) {
    kiln_value *zero_point = kiln_cast(builder, quantizer.zero_point, scaled->type.dtype);
    scaled = kiln_add(builder, scaled, kiln_fold_now(builder, zero_point));
  }
  return kiln_cast(builder, scaled, quantizer.dtype);
}

kiln_value *kiln_dequantize_blocks(kiln_builder *builder, kiln_quantized blocks, int bits,
                                   const kiln_size *depth) {
  kiln_value *operands[] = {blocks.codes, blocks.scale, blocks.zero_point};
  kiln_value *weights = kiln_build(builder, KILN_OP_DEQUANTIZE_BLOCKS, operands,
                                   KILN_COUNT_OF(operands), &(kiln_attributes){.bits = bits});
  return kiln_slice_axis(builder, weights, 0, kiln_fixed_size(builder, 0), depth, 1);
}

kiln_value *kiln_pad_depth(kiln_builder *builder, kiln_value *left, const kiln_size *depth) {
  const int64_t zeros[KILN_MAX_RANK] = {0};
  kiln_shape shape = left->type.shape;
  kiln_shape origin = kiln_shape_of_extents(kiln_builder_sizes(builder), shape.rank, zeros);
  shape.sizes[shape.rank - 1] = depth;
  return kiln_pad(builder, left, kiln_number_like(builder, left, 0), &origin, &shape);
}

/* A block of zeros has the scale 0, so its codes do not matter. */
kiln_value *kiln_round_in_blocks(kiln_builder *builder, kiln_value *left, int64_t block_size) {
  int last = kiln_rank(left) - 1;
  const kiln_size *rows =
      kiln_shape_product(kiln_builder_sizes(builder), &left->type.shape, 0, last);
  const kiln_size *count = kiln_size_ceil_over(kiln_dimension(left, last), block_size);
  const kiln_size *depth = kiln_size_times(count, block_size);
  left = kiln_pad_depth(builder, left, depth);
  kiln_shape shape = {3, {rows, count, kiln_fixed_size(builder, block_size)}};
  kiln_value *values = kiln_reshape(builder, left, &shape);
  kiln_value *largest =
      kiln_reduce(builder, KILN_OP_MAX, kiln_abs(builder, values), &(kiln_integers){1, {2}});
  kiln_value *scale = kiln_div(builder, largest, kiln_number_like(builder, left, INT8_MAX));
  kiln_value *factor = kiln_div(builder, kiln_number_like(builder, left, 1), scale);
  kiln_value *middle = kiln_number_like(builder, left, KILN_SIGN_OFFSET);
  kiln_quantizer quantizer = {kiln_mul(builder, values, factor), NULL, middle, KILN_U8};
  kiln_value *operands[] = {kiln_quantize(builder, quantizer),
                            kiln_reshape(builder, scale, &(kiln_shape){2, {rows, count}})};
  kiln_value *rounded =
      kiln_build(builder, KILN_OP_DEQUANTIZE_ROWS, operands, KILN_COUNT_OF(operands), NULL);
  return kiln_reshape(builder, rounded, &left->type.shape);
}

/* If `*value` applies `op` without broadcasting its first operand, moves to that operand and
   returns the last; else returns NULL. */
static kiln_value *peel(kiln_value **value, kiln_op op) {
  const kiln_node *node = (*value)->node;
  if (node->op != op) return NULL;
  if (!kiln_shape_equal(&kiln_operand(node, 0)->type.shape, &(*value)->type.shape)) return NULL;
  *value = kiln_operand(node, 0);
  return kiln_operand(node, node->operands.count - 1);
}

static bool is_cast_from(const kiln_value *value, kiln_dtype dtype) {
  return value->node->op == KILN_OP_CAST && kiln_operand(value->node, 0)->type.dtype == dtype;
}

bool kiln_is_zero_point(const kiln_value *value, kiln_dtype dtype) {
  if (is_cast_from(value, dtype)) return true;
  if (!kiln_lies_within(value, (double)kiln_scalar_lowest(dtype).integer,
                        (double)kiln_scalar_highest(dtype).integer)) {
    return false;
  }
  const kiln_tensor *literal = kiln_literal(value);
  for (int64_t i = 0; literal->dtype == KILN_F32 && i < kiln_tensor_count(literal); i++) {
    if (fmod(kiln_tensor_element(literal, i).real, 1) != 0) return false;
  }
  return true;
}

kiln_quantized kiln_as_quantized(kiln_value *value) {
  kiln_dtype dtype = value->type.dtype;
  kiln_value *scale = dtype == KILN_F32 ? peel(&value, KILN_OP_MUL) : NULL;
  kiln_value *zero_point = peel(&value, KILN_OP_SUB);
  kiln_value *codes = peel(&value, KILN_OP_CAST);
  if (codes == NULL || !kiln_is_byte(codes->type.dtype)) return (kiln_quantized){0};
  bool is_flipped = dtype == KILN_I8 && codes->type.dtype == KILN_U8 && zero_point != NULL &&
                    kiln_lies_within(zero_point, -KILN_SIGN_OFFSET, -KILN_SIGN_OFFSET);
  bool is_widened = (dtype == KILN_F32 || dtype == KILN_I32) &&
                    (zero_point == NULL || kiln_is_zero_point(zero_point, codes->type.dtype));
  if (!is_flipped && !is_widened) return (kiln_quantized){0};
  return (kiln_quantized){codes, scale, zero_point};
}

kiln_quantizer kiln_as_quantizer(kiln_value *codes) {
  kiln_quantizer found = {.dtype = codes->type.dtype};
  if (!kiln_is_byte(found.dtype) || !is_cast_from(codes, KILN_F32)) return found;
  kiln_value *scaled = kiln_operand(codes->node, 0);
  found.zero_point = peel(&scaled, KILN_OP_ADD);
  if (found.zero_point != NULL && (kiln_literal(found.zero_point) == NULL ||
                                   !kiln_is_zero_point(found.zero_point, found.dtype))) {
    return found;
  }
  found.rounds_halves_up = peel(&scaled, KILN_OP_FLOOR) != NULL;
  const kiln_value *rounding = peel(&scaled, found.rounds_halves_up ? KILN_OP_ADD : KILN_OP_ROUND);
  if (rounding == NULL) return found;
  if (found.rounds_halves_up && !kiln_lies_within(rounding, 0.5, 0.5)) return found;
  found.scale = peel(&scaled, KILN_OP_DIV);
  found.source = scaled;
  return found;
}

/* The cast and the subtraction both wrap, so this is a dequantization within one byte. */
kiln_value *kiln_flip_sign(kiln_builder *builder, kiln_value *codes) {
  kiln_value *wrapped = kiln_cast(builder, codes, codes->type.dtype == KILN_U8 ? KILN_I8 : KILN_U8);
  return kiln_sub(builder, wrapped, kiln_number_like(builder, wrapped, KILN_SIGN_OFFSET));
}

kiln_value *kiln_zero_point_as(kiln_builder *builder, kiln_quantized quantized, kiln_dtype dtype) {
  kiln_value *zero_point = quantized.zero_point;
  if (zero_point == NULL) return NULL;
  kiln_dtype stored = quantized.codes->type.dtype;
  if (is_cast_from(zero_point, stored)) zero_point = kiln_operand(zero_point->node, 0);
  zero_point = kiln_fold_now(builder, kiln_cast(builder, zero_point, stored));
  if (kiln_lies_within(zero_point, 0, 0)) return NULL;
  return kiln_fold_now(builder, kiln_cast(builder, zero_point, dtype));
}
