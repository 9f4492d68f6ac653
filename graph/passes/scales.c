/* Folds what is left of a BatchNorm, a chain of constant scales and shifts by channel, into the
   contraction before it. The scales go into the weights, and the shifts become one add. That
   changes how each of them rounds, so it takes --fast_math; otherwise they run in the epilogue as
   written.

   The weights are only multiplied when constants are next folded, so a chain copies them once. */
#include <float.h>
#include <math.h>

#include "graph/fold/constants.h"
#include "graph/passes/rewrite.h"

/* Beyond these a weight might overflow or vanish where the result itself would not. */
#define MIN_SCALE 0x1p-60
#define MAX_SCALE 0x1p24

/* contraction + bias, where the bias may be NULL. */
typedef struct biased {
  kiln_node *contraction;
  kiln_value *bias;
} biased;

/* One number, or one for each position along the last axis of `result`. */
static bool is_by_channel(const kiln_value *value, const kiln_value *result) {
  const kiln_tensor *literal = kiln_literal(value);
  if (literal == NULL) return false;
  int64_t count = kiln_tensor_count(literal);
  int last = literal->rank - 1;
  return count == 1 || (count > 1 && count == literal->extents[last] &&
                        kiln_size_is(kiln_dimension(result, last), count));
}

/* Splits a node into its constant by channel, and the other operand, which only it may use. */
static bool split(kiln_rewriter *rewriter, const kiln_node *node, kiln_value **out_other,
                  kiln_value **out_constant) {
  *out_other = kiln_operand(node, 0);
  *out_constant = kiln_operand(node, 1);
  return kiln_type_equal(&(*out_other)->type, &node->results[0].type) &&
         is_by_channel(*out_constant, *out_other) && kiln_use_count(rewriter, *out_other) == 1;
}

static biased as_biased(kiln_rewriter *rewriter, kiln_value *value) {
  kiln_value *bias = NULL;
  kiln_op op = value->node->op;
  if (op == KILN_OP_ADD || op == KILN_OP_SUB) {
    if (!split(rewriter, value->node, &value, &bias)) return (biased){0};
  }
  if (!kiln_op_has(value->node->op, KILN_CONTRACTION)) return (biased){0};
  return (biased){value->node, op == KILN_OP_SUB ? kiln_neg(rewriter->builder, bias) : bias};
}

/* Folds at once, whatever the number of channels. */
static kiln_value *combine(kiln_builder *builder, kiln_op op, kiln_value *left, kiln_value *right) {
  kiln_value *value = kiln_binary(builder, op, left, right);
  if (kiln_literal(value) != NULL || kiln_folding_bytes(value->node) < 0) return value;
  kiln_value_list constants = kiln_fold_constants(builder, value->node);
  return constants.count == 0 ? value : constants.items[0];
}

/* Whether the value is a constant whose magnitudes, apart from zeros, all lie in a range. */
static bool is_bounded(const kiln_value *value, double least, double most) {
  const kiln_tensor *literal = kiln_literal(value);
  for (int64_t i = 0; literal != NULL && i < kiln_tensor_count(literal); i++) {
    double magnitude = fabs(kiln_tensor_element(literal, i).real);
    if (magnitude != 0 && !(magnitude >= least && magnitude <= most)) return false;
  }
  return literal != NULL;
}

/* NULL unless the weights are a constant that nothing else uses, perhaps scaled already. */
static kiln_value *scale_weights(kiln_rewriter *rewriter, kiln_value *weights, kiln_value *scale) {
  if (kiln_use_count(rewriter, weights) != 1) return NULL;
  const kiln_node *product = kiln_produced_by(weights, KILN_OP_MUL);
  if (product != NULL && is_by_channel(kiln_operand(product, 1), weights)) {
    weights = kiln_operand(product, 0);
    scale = combine(rewriter->builder, KILN_OP_MUL, kiln_operand(product, 1), scale);
  }
  if (kiln_literal(weights) == NULL || !is_bounded(scale, MIN_SCALE, MAX_SCALE)) return NULL;
  return kiln_mul(rewriter->builder, weights, scale);
}

static kiln_value *fold_scale(kiln_rewriter *rewriter, biased source, kiln_value *scale) {
  kiln_builder *builder = rewriter->builder;
  const kiln_node *contraction = source.contraction;
  kiln_value *operands[] = {kiln_operand(contraction, 0), kiln_operand(contraction, 1)};
  /* A scalar costs nothing in the epilogue, and unscaled weights can stay in their mapped file. */
  if (kiln_rank(scale) == 0 || operands[1]->type.dtype != scale->type.dtype) return NULL;
  kiln_value *bias = source.bias == NULL ? NULL : combine(builder, KILN_OP_MUL, source.bias, scale);
  if (bias != NULL && !is_bounded(bias, 0, FLT_MAX)) return NULL;
  operands[1] = scale_weights(rewriter, operands[1], scale);
  if (operands[1] == NULL) return NULL;
  kiln_value *scaled = kiln_rebuild(rewriter, contraction, operands, contraction->attributes);
  return bias == NULL ? scaled : kiln_add(builder, scaled, bias);
}

static kiln_value *fold_scale_or_shift(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_builder *builder = rewriter->builder;
  bool shifts = node->op == KILN_OP_ADD || node->op == KILN_OP_SUB;
  if (!shifts && node->op != KILN_OP_MUL && node->op != KILN_OP_DIV) return NULL;
  if (!kiln_dtype_is(node->results[0].type.dtype, KILN_KIND_FLOAT)) return NULL;
  kiln_value *other;
  kiln_value *constant;
  if (!split(rewriter, node, &other, &constant)) return NULL;
  biased source = as_biased(rewriter, other);
  if (source.contraction == NULL || (shifts && source.bias == NULL)) return NULL;
  if (shifts) {
    kiln_value *bias = combine(builder, node->op, source.bias, constant);
    return is_bounded(bias, 0, FLT_MAX) ? kiln_add(builder, source.contraction->results, bias)
                                        : NULL;
  }
  if (node->op == KILN_OP_DIV) {
    constant = combine(builder, KILN_OP_DIV, kiln_number_like(builder, constant, 1), constant);
  }
  return fold_scale(rewriter, source, constant);
}

bool kiln_fold_scales(kiln_optimizer *optimizer) {
  if (!optimizer->flags->fast_math || optimizer->flags->disable_constant_folding) return false;
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){fold_scale_or_shift});
}
