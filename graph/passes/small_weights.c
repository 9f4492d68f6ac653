/* Keeps quantized weights small in a contraction of floats. Its right operand becomes a bare cast
   of the codes, which a kernel does in registers, and the scale and zero point move outside it. Or
   it becomes a bare dequantize_blocks. */
#include "graph/fold/constants.h"
#include "graph/passes/simplify.h"
#include "graph/quantize/weight_matrix.h"

static bool varies_by_row(const kiln_value *parameter) {
  for (int axis = 0; parameter != NULL && axis < kiln_rank(parameter) - 1; axis++) {
    if (kiln_varies_along(parameter, axis)) return true;
  }
  return false;
}

static bool varies_both_ways(const kiln_value *parameter) {
  return varies_by_row(parameter) && kiln_varies_along(parameter, kiln_rank(parameter) - 1);
}

/* A parameter for each of the weights' rows, as one for each of the left operand's columns. */
static kiln_value *along_depth(kiln_builder *builder, kiln_value *parameter) {
  const kiln_size *depth = kiln_dimension(parameter, kiln_rank(parameter) - 2);
  return kiln_reshape(builder, parameter, &(kiln_shape){1, {depth}});
}

static kiln_value *contract_codes(kiln_rewriter *rewriter, const kiln_node *node, kiln_value *left,
                                  kiln_value *codes) {
  kiln_value *operands[] = {left, kiln_cast(rewriter->builder, codes, KILN_F32)};
  return kiln_rebuild(rewriter, node, operands, node->attributes);
}

/* What a zero point adds to each result. */
static kiln_value *excess(kiln_builder *builder, kiln_value *left, kiln_value *zero_point) {
  kiln_integers depth = {1, {kiln_rank(left) - 1}};
  if (!varies_by_row(zero_point)) {
    return kiln_mul(builder, kiln_reduce(builder, KILN_OP_ADD, left, &depth), zero_point);
  }
  kiln_value *products = kiln_mul(builder, left, along_depth(builder, zero_point));
  return kiln_reduce(builder, KILN_OP_ADD, products, &depth);
}

static kiln_value *shrink_dot(kiln_rewriter *rewriter, const kiln_node *node, kiln_value *left,
                              kiln_quantized weights) {
  kiln_builder *builder = rewriter->builder;
  if (varies_both_ways(weights.scale) || varies_both_ways(weights.zero_point)) return NULL;
  if (varies_by_row(weights.scale)) {
    left = kiln_mul(builder, left, along_depth(builder, weights.scale));
    weights.scale = NULL;
  }
  kiln_value *zero_point = kiln_zero_point_as(builder, weights, KILN_F32);
  kiln_value *centred =
      zero_point == NULL ? weights.codes : kiln_centre_weights(builder, rewriter->context, weights);
  kiln_value *sums =
      contract_codes(rewriter, node, left, centred != NULL ? centred : weights.codes);
  if (centred == NULL) sums = kiln_sub(builder, sums, excess(builder, left, zero_point));
  return weights.scale == NULL ? sums : kiln_mul(builder, sums, weights.scale);
}

/* A convolution uses each weight many times, and has quicker forms for constants of f32. */
static kiln_value *widen_filter(kiln_rewriter *rewriter, const kiln_node *node, kiln_value *left,
                                kiln_quantized weights) {
  kiln_builder *builder = rewriter->builder;
  weights.zero_point = kiln_zero_point_as(builder, weights, KILN_F32);
  weights.codes = kiln_fold_now(builder, kiln_cast(builder, weights.codes, KILN_F32));
  return contract_codes(rewriter, node, left, kiln_dequantize(builder, weights, KILN_F32));
}

static bool keeps_first_rows(const kiln_node *slice) {
  const kiln_attributes *attributes = slice->attributes;
  for (int axis = 0; axis < attributes->shape.rank; axis++) {
    if (!kiln_size_is(attributes->offsets.sizes[axis], 0) || attributes->strides.items[axis] != 1) {
      return false;
    }
  }
  int last = attributes->shape.rank - 1;
  return last == 1 && attributes->shape.sizes[last] == kiln_dimension(kiln_operand(slice, 0), last);
}

/* The dequantize_blocks whose first rows are a dot's right operand; or NULL. */
static const kiln_node *blocks_behind(kiln_value *right) {
  if (right->node->op == KILN_OP_RESHAPE && kiln_adds_leading_axes(right->node)) {
    right = kiln_operand(right->node, 0);
  }
  if (right->node->op == KILN_OP_SLICE && keeps_first_rows(right->node)) {
    right = kiln_operand(right->node, 0);
  }
  return kiln_produced_by(right, KILN_OP_DEQUANTIZE_BLOCKS);
}

static kiln_value *multiply_blocks(kiln_rewriter *rewriter, const kiln_node *dot,
                                   const kiln_node *blocks) {
  kiln_builder *builder = rewriter->builder;
  kiln_value *left = kiln_operand(dot, 0);
  int last = kiln_rank(left) - 1;
  kiln_attributes attributes = *blocks->attributes;
  attributes.axis = last - 1;
  kiln_value *weights = kiln_rebuild(rewriter, blocks, blocks->operands.items, &attributes);
  left = kiln_pad_depth(builder, left, kiln_dimension(weights, last - 1));
  return kiln_dot(builder, left, weights, KILN_F32);
}

static kiln_value *shrink(kiln_rewriter *rewriter, kiln_node *node) {
  if (!kiln_op_has(node->op, KILN_CONTRACTION) || node->attributes->dtype != KILN_F32) return NULL;
  kiln_value *right = kiln_operand(node, 1);
  const kiln_node *blocks = node->op == KILN_OP_DOT ? blocks_behind(right) : NULL;
  if (blocks != NULL) return blocks == right->node ? NULL : multiply_blocks(rewriter, node, blocks);
  kiln_quantized weights = kiln_as_quantized(right);
  if (weights.scale == NULL && weights.zero_point == NULL) return NULL;
  if (!kiln_is_weight_matrix(node, weights.codes)) return NULL;
  kiln_value *left = kiln_operand(node, 0);
  return node->op == KILN_OP_DOT ? shrink_dot(rewriter, node, left, weights)
                                 : widen_filter(rewriter, node, left, weights);
}

bool kiln_keep_weights_small(kiln_optimizer *optimizer) {
  kiln_map centred = {&optimizer->module->scratch};
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){shrink, .context = &centred});
}
