/* Keeps values narrow for as long as possible.

   Ops that only move or pick elements run before a dequantization, on the codes, and before the
   widening of a constant. So a contraction finds its operands' codes, and an embedding table is
   never widened as a whole. Signed codes become unsigned ones where they are made, since that is
   what a contraction wants on its left. */
#include <float.h>

#include "graph/fold/constants.h"
#include "graph/passes/simplify.h"
#include "graph/quantize/quantized.h"

static bool is_scalar_or_absent(const kiln_value *parameter) {
  return parameter == NULL || kiln_rank(parameter) == 0;
}

/* Whether a scale that differs from place to place can follow the codes. */
static bool can_move_parameters(const kiln_node *node) {
  if (node->op == KILN_OP_RESHAPE) return kiln_adds_leading_axes(node);
  if (node->op == KILN_OP_GATHER) return node->operands.count == 2;
  return kiln_op_has(node->op, KILN_VIEW);
}

/* A window that covers only padding gives the lowest value, which differs from type to type. */
static bool has_filled_windows(const kiln_node *node) {
  const kiln_attributes *attributes = node->attributes;
  for (int i = 0; i < attributes->window.count; i++) {
    const kiln_size *before = attributes->offsets.sizes[i];
    const kiln_size *last = kiln_size_plus(attributes->shape.sizes[i], -1);
    const kiln_size *end = kiln_size_add(before, kiln_dimension(kiln_operand(node, 0), 1 + i));
    const kiln_size *room =
        kiln_size_subtract(end, kiln_size_times(last, attributes->strides.items[i]));
    if (before->bounds.low >= attributes->window.items[i] || room->bounds.high <= 0) return false;
    if (attributes->dilations.items[i] != 1 && !kiln_size_is(before, 0)) return false;
  }
  return true;
}

static bool commutes(const kiln_node *node, kiln_quantized operand) {
  if (!is_scalar_or_absent(operand.scale) || !is_scalar_or_absent(operand.zero_point)) {
    return kiln_literal(operand.codes) != NULL && can_move_parameters(node);
  }
  bool keeps_order = operand.scale == NULL || kiln_lies_within(operand.scale, FLT_MIN, FLT_MAX);
  switch (node->op) {
    case KILN_OP_PAD:
      return keeps_order && kiln_is_number(kiln_operand(node, 1), 0);
    case KILN_OP_REDUCE_WINDOW:
      return keeps_order && node->attributes->combiner == KILN_OP_MAX && has_filled_windows(node);
    default:
      return true;
  }
}

/* The node, applied to `operand` in place of its first. */
static kiln_value *apply_to(kiln_rewriter *rewriter, const kiln_node *node, kiln_value *operand) {
  kiln_value **operands = (kiln_value **)kiln_arena_copy(
      &rewriter->optimizer->module->scratch, (const void *)node->operands.items,
      node->operands.count, sizeof(kiln_value *));
  operands[0] = operand;
  return kiln_rebuild(rewriter, node, operands, node->attributes);
}

static kiln_value *slice_parameter(kiln_rewriter *rewriter, const kiln_node *slice,
                                   kiln_value *parameter) {
  kiln_attributes attributes = *slice->attributes;
  for (int axis = 0; axis < kiln_rank(parameter); axis++) {
    if (kiln_varies_along(parameter, axis)) continue;
    attributes.offsets.sizes[axis] = kiln_fixed_size(rewriter->builder, 0);
    attributes.shape.sizes[axis] = kiln_dimension(parameter, axis);
  }
  return kiln_rebuild(rewriter, slice, &parameter, &attributes);
}

static kiln_value *gather_parameter(kiln_rewriter *rewriter, const kiln_node *gather,
                                    kiln_value *parameter) {
  int64_t axis = gather->attributes->axis;
  if (kiln_varies_along(parameter, axis)) return apply_to(rewriter, gather, parameter);
  int index_rank = kiln_rank(kiln_operand(gather, 1));
  kiln_shape shape = {0};
  for (int source = 0; source < kiln_rank(parameter); source++) {
    for (int i = 0; i < (source == axis ? index_rank : 1); i++) {
      kiln_shape_append(&shape, kiln_dimension(parameter, source));
    }
  }
  return kiln_reshape(rewriter->builder, parameter, &shape);
}

static kiln_value *move_parameter(kiln_rewriter *rewriter, const kiln_node *node,
                                  kiln_value *parameter) {
  if (is_scalar_or_absent(parameter)) return parameter;
  switch (node->op) {
    case KILN_OP_RESHAPE:
      return kiln_raise_rank(rewriter->builder, parameter, kiln_rank(node->results));
    case KILN_OP_SLICE:
      return slice_parameter(rewriter, node, parameter);
    case KILN_OP_GATHER:
      return gather_parameter(rewriter, node, parameter);
    default:
      return apply_to(rewriter, node, parameter);
  }
}

static kiln_value *move_codes(kiln_rewriter *rewriter, const kiln_node *node, kiln_quantized moved,
                              kiln_dtype dtype) {
  kiln_builder *builder = rewriter->builder;
  kiln_dtype codes_dtype = moved.codes->type.dtype;
  moved.zero_point = kiln_zero_point_as(builder, moved, codes_dtype);
  if (node->op == KILN_OP_PAD) {
    kiln_value *filler = moved.zero_point;
    if (filler == NULL) filler = kiln_number_like(builder, moved.codes, 0);
    moved.codes =
        kiln_rebuild(rewriter, node, (kiln_value *[]){moved.codes, filler}, node->attributes);
  } else {
    moved.codes = apply_to(rewriter, node, moved.codes);
  }
  moved.scale = move_parameter(rewriter, node, moved.scale);
  moved.zero_point = move_parameter(rewriter, node, moved.zero_point);
  return kiln_dequantize(builder, moved, dtype);
}

static kiln_value *move_narrow(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_value *operand = kiln_operand(node, 0);
  kiln_quantized quantized = kiln_as_quantized(operand);
  if (quantized.codes != NULL) {
    return commutes(node, quantized) ? move_codes(rewriter, node, quantized, operand->type.dtype)
                                     : NULL;
  }
  /* 16-bit floats, as they are stored or as quantized weights become them. */
  const kiln_node *cast = kiln_produced_by(operand, KILN_OP_CAST);
  if (cast == NULL || node->op == KILN_OP_PAD || node->op == KILN_OP_REDUCE_WINDOW) return NULL;
  kiln_value *source = kiln_operand(cast, 0);
  quantized = kiln_as_quantized(source);
  kiln_value *moved = NULL;
  if (kiln_widens_matrix(cast)) {
    moved = apply_to(rewriter, node, source);
  } else if (quantized.codes != NULL && kiln_literal(quantized.codes) != NULL &&
             commutes(node, quantized)) {
    moved = move_codes(rewriter, node, quantized, source->type.dtype);
  }
  return moved == NULL ? NULL : kiln_cast(rewriter->builder, moved, operand->type.dtype);
}

static kiln_value *raised(kiln_builder *builder, kiln_value *zero_point, kiln_dtype dtype) {
  kiln_value *offset =
      kiln_scalar_constant(builder, dtype, kiln_scalar_of(dtype, KILN_SIGN_OFFSET));
  if (zero_point == NULL) return offset;
  return kiln_fold_now(builder, kiln_add(builder, zero_point, offset));
}

/* If signed codes were made from unsigned ones by kiln_flip_sign, widens those instead. */
static kiln_value *widen_unsigned(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_builder *builder = rewriter->builder;
  kiln_dtype dtype = node->results[0].type.dtype;
  kiln_quantized quantized = kiln_as_quantized(node->results);
  if (quantized.codes == NULL || quantized.codes->type.dtype != KILN_I8) return NULL;
  kiln_value *codes = kiln_as_quantized(quantized.codes).codes;
  if (codes == NULL) return NULL;
  return kiln_dequantize(builder, (kiln_quantized){codes, NULL, raised(builder, NULL, dtype)},
                         dtype);
}

static kiln_value *rewrite_cast(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_quantizer quantizer = kiln_as_quantizer(node->results);
  if (quantizer.source == NULL) return widen_unsigned(rewriter, node);
  if (quantizer.dtype != KILN_I8) return NULL;
  kiln_builder *builder = rewriter->builder;
  quantizer.dtype = KILN_U8;
  quantizer.zero_point = raised(builder, quantizer.zero_point, KILN_F32);
  return kiln_flip_sign(builder, kiln_quantize(builder, quantizer));
}

/* Widening flipped codes has left (cast(codes) - 128) - zero point. */
static kiln_value *merge_zero_points(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_dtype dtype = node->results[0].type.dtype;
  kiln_quantized inner = kiln_as_quantized(kiln_operand(node, 0));
  kiln_value *zero_point = kiln_operand(node, 1);
  if (inner.zero_point == NULL || inner.scale != NULL || dtype == KILN_I8 ||
      !kiln_is_number(inner.zero_point, KILN_SIGN_OFFSET) ||
      !kiln_is_zero_point(zero_point, KILN_I8) || kiln_literal(zero_point) == NULL) {
    return NULL;
  }
  inner.zero_point = raised(rewriter->builder, zero_point, dtype);
  return kiln_dequantize(rewriter->builder, inner, dtype);
}

static kiln_value *keep_narrow(kiln_rewriter *rewriter, kiln_node *node) {
  static kiln_rewrite_rule *const rules[KILN_OP_LIMIT] = {
      [KILN_OP_RESHAPE] = move_narrow, [KILN_OP_TRANSPOSE] = move_narrow,
      [KILN_OP_SLICE] = move_narrow,   [KILN_OP_GATHER] = move_narrow,
      [KILN_OP_PAD] = move_narrow,     [KILN_OP_REDUCE_WINDOW] = move_narrow,
      [KILN_OP_CAST] = rewrite_cast,   [KILN_OP_SUB] = merge_zero_points,
  };
  return rules[node->op] == NULL ? NULL : rules[node->op](rewriter, node);
}

bool kiln_keep_values_narrow(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){keep_narrow});
}
