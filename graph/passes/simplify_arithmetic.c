/* Rules for elementwise ops. Constants that repeat one number are scalars by now. */
#include <math.h>

#include "graph/passes/simplify.h"

static bool is_float(const kiln_value *value) {
  return kiln_dtype_is(value->type.dtype, KILN_KIND_FLOAT);
}

/* Whether the result has no NaN, infinity or signed zero to keep. */
static bool is_plain(const kiln_rewriter *rewriter, const kiln_node *node) {
  return !is_float(node->results) || rewriter->optimizer->flags->fast_math;
}

/* The left operand, if the right one is `number`; else NULL. */
static kiln_value *operand_beside(const kiln_node *node, double number) {
  return kiln_is_number(kiln_operand(node, 1), number) ? kiln_operand(node, 0) : NULL;
}

static kiln_value *number_for(kiln_rewriter *rewriter, const kiln_node *node, double number) {
  return kiln_number_like(rewriter->builder, node->results, number);
}

static kiln_value *cancel_twice(kiln_rewriter *rewriter, kiln_node *node) {
  const kiln_node *inner = kiln_produced_by(kiln_operand(node, 0), node->op);
  return inner == NULL ? NULL : kiln_operand(inner, 0);
}

static kiln_value *drop_if_operands_are_one(kiln_rewriter *rewriter, kiln_node *node) {
  return kiln_operand(node, 0) == kiln_operand(node, 1) ? kiln_operand(node, 0) : NULL;
}

/* -0 + 0 is 0, so only adding -0 changes nothing. */
static kiln_value *simplify_add(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_value *other = operand_beside(node, -0.0);
  return other == NULL && is_plain(rewriter, node) ? operand_beside(node, 0) : other;
}

static kiln_value *simplify_sub(kiln_rewriter *rewriter, kiln_node *node) {
  if (kiln_is_number(kiln_operand(node, 1), 0)) return kiln_operand(node, 0);
  bool cancels = kiln_operand(node, 0) == kiln_operand(node, 1) && is_plain(rewriter, node);
  return cancels ? number_for(rewriter, node, 0) : NULL;
}

static kiln_value *simplify_mul(kiln_rewriter *rewriter, kiln_node *node) {
  if (is_plain(rewriter, node) && operand_beside(node, 0)) return number_for(rewriter, node, 0);
  return operand_beside(node, 1);
}

static kiln_value *negated(kiln_builder *builder, kiln_value *value) {
  const kiln_node *product = kiln_produced_by(value, KILN_OP_MUL);
  kiln_value *other = product == NULL ? NULL : operand_beside(product, -1);
  return other != NULL ? other : kiln_neg(builder, value);
}

/* 1 / (1 + exp(x)) is logistic(-x), unless another reader sees the parts. */
static kiln_value *simplify_div(kiln_rewriter *rewriter, kiln_node *node) {
  if (kiln_is_number(kiln_operand(node, 1), 1)) return kiln_operand(node, 0);
  const kiln_node *sum = kiln_produced_by(kiln_operand(node, 1), KILN_OP_ADD);
  if (sum == NULL || !kiln_is_number(kiln_operand(node, 0), 1)) return NULL;
  const kiln_value *power = operand_beside(sum, 1);
  if (power == NULL || power->node->op != KILN_OP_EXP) return NULL;
  if (kiln_use_count(rewriter, power) > 1 || kiln_use_count(rewriter, sum->results) > 1)
    return NULL;
  return kiln_logistic(rewriter->builder, negated(rewriter->builder, kiln_operand(power->node, 0)));
}

/* pow(-0, 0.5) is 0 and pow(-inf, 0.5) is inf, where sqrt gives -0 and NaN. */
static kiln_value *half_power(kiln_rewriter *rewriter, const kiln_node *node, kiln_value *base) {
  kiln_builder *builder = rewriter->builder;
  kiln_value *root = kiln_sqrt(builder, base);
  if (is_plain(rewriter, node)) return root;
  kiln_value *is_lowest = kiln_equal(builder, base, number_for(rewriter, node, -INFINITY));
  kiln_value *infinity = number_for(rewriter, node, INFINITY);
  return kiln_select(builder, is_lowest, infinity, kiln_abs(builder, root));
}

static kiln_value *simplify_pow(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_builder *builder = rewriter->builder;
  kiln_value *base = kiln_operand(node, 0);
  const kiln_value *exponent = kiln_operand(node, 1);
  if (kiln_is_number(exponent, 1)) return base;
  if (kiln_is_number(exponent, 2)) return kiln_mul(builder, base, base);
  if (kiln_is_number(exponent, -1)) return kiln_div(builder, number_for(rewriter, node, 1), base);
  if (kiln_is_number(exponent, 0.5)) return half_power(rewriter, node, base);
  if (kiln_is_number(exponent, 3)) return kiln_mul(builder, kiln_mul(builder, base, base), base);
  if (!kiln_is_number(exponent, -0.5)) return NULL;
  kiln_value *root = half_power(rewriter, node, base);
  return kiln_div(builder, number_for(rewriter, node, 1), root);
}

static kiln_value *simplify_and_or(kiln_rewriter *rewriter, kiln_node *node) {
  double all_bits = node->results[0].type.dtype == KILN_BOOL ? 1 : -1;
  double neutral = node->op == KILN_OP_AND ? all_bits : 0;
  double absorbing = all_bits - neutral;
  if (operand_beside(node, absorbing) != NULL) return number_for(rewriter, node, absorbing);
  kiln_value *other = operand_beside(node, neutral);
  return other != NULL ? other : drop_if_operands_are_one(rewriter, node);
}

static kiln_value *simplify_select(kiln_rewriter *rewriter, kiln_node *node) {
  const kiln_value *condition = kiln_operand(node, 0);
  kiln_value *if_true = kiln_operand(node, 1);
  kiln_value *if_false = kiln_operand(node, 2);
  if (if_true == if_false || kiln_is_number(condition, 1)) return if_true;
  if (kiln_is_number(condition, 0)) return if_false;
  if (condition->node->op != KILN_OP_NOT) return NULL;
  kiln_value *swapped[] = {kiln_operand(condition->node, 0), if_false, if_true};
  return kiln_rebuild(rewriter, node, swapped, NULL);
}

/* Whether `wide` holds every value of `narrow`. */
static bool holds_exactly(kiln_dtype wide, kiln_dtype narrow) {
  if (narrow == KILN_BOOL) return true;
  if (kiln_dtype_bits(wide) <= kiln_dtype_bits(narrow)) return false;
  if (kiln_dtype_is(narrow, KILN_KIND_FLOAT)) return kiln_dtype_is(wide, KILN_KIND_FLOAT);
  return kiln_dtype_is(narrow, KILN_KIND_UNSIGNED) || !kiln_dtype_is(wide, KILN_KIND_UNSIGNED);
}

/* An inner cast that loses nothing can go, unless it decides between wrapping and saturating. */
static kiln_value *simplify_cast(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_value *operand = kiln_operand(node, 0);
  kiln_dtype dtype = node->attributes->dtype;
  if (operand->type.dtype == dtype) return operand;
  if (operand->node->op != KILN_OP_CAST) return NULL;
  kiln_value *source = kiln_operand(operand->node, 0);
  bool saturates =
      is_float(operand) && !is_float(source) && kiln_dtype_is(dtype, KILN_KIND_INTEGER);
  if (!holds_exactly(operand->type.dtype, source->type.dtype)) return NULL;
  if (saturates && dtype != source->type.dtype && source->type.dtype != KILN_BOOL) return NULL;
  return kiln_cast(rewriter->builder, source, dtype);
}

kiln_value *kiln_simplify_arithmetic(kiln_rewriter *rewriter, kiln_node *node) {
  static kiln_rewrite_rule *const rules[KILN_OP_LIMIT] = {
      [KILN_OP_NEG] = cancel_twice,
      [KILN_OP_NOT] = cancel_twice,
      [KILN_OP_ADD] = simplify_add,
      [KILN_OP_SUB] = simplify_sub,
      [KILN_OP_MUL] = simplify_mul,
      [KILN_OP_DIV] = simplify_div,
      [KILN_OP_POW] = simplify_pow,
      [KILN_OP_MIN] = drop_if_operands_are_one,
      [KILN_OP_MAX] = drop_if_operands_are_one,
      [KILN_OP_AND] = simplify_and_or,
      [KILN_OP_OR] = simplify_and_or,
      [KILN_OP_SELECT] = simplify_select,
      [KILN_OP_CAST] = simplify_cast,
  };
  kiln_value *simpler = rules[node->op] == NULL ? NULL : rules[node->op](rewriter, node);
  if (simpler == NULL) return NULL;
  /* An operand that was dropped may have been the one that gave the result its shape. */
  return kiln_broadcast(rewriter->builder, simpler, &node->results[0].type.shape);
}
