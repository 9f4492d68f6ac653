/* Makes it cheap to get from one tensor of codes to the next. A quantizer's saturation stands in
   for a Relu or Clip, its scale joins those of a product of integers before it, and it cancels
   against a dequantizer with its own parameters. Any other quantizer keeps its exact division. */
#include <math.h>

#include "graph/fold/constants.h"
#include "graph/passes/rewrite.h"
#include "graph/quantize/quantized.h"

/* Within these, a quotient of two scales stays finite. */
#define MIN_SCALE 0x1p-60
#define MAX_SCALE 0x1p60

enum { MAX_DEPTH = 8 };

/* The number in a scalar constant; `absent` for NULL, and NaN for anything else. */
static double number_in(const kiln_value *value, double absent) {
  if (value == NULL) return absent;
  const kiln_tensor *literal = kiln_literal(value);
  return literal == NULL || literal->rank > 0 ? NAN : kiln_tensor_element(literal, 0).real;
}

/* Whether the node is a bound that only holds back what would saturate anyway. */
static bool is_needless_bound(const kiln_node *node, const kiln_quantizer *quantizer) {
  if (node->op != KILN_OP_MAX && node->op != KILN_OP_MIN) return false;
  double scaled = number_in(kiln_operand(node, 1), NAN) / number_in(quantizer->scale, 1);
  double code = scaled + number_in(quantizer->zero_point, 0);
  /* Anything nearer to a code than 0.5 rounds to it. */
  const double slack = 0.49;
  if (node->op == KILN_OP_MAX) {
    return code <= (double)kiln_scalar_lowest(quantizer->dtype).integer + slack;
  }
  return code >= (double)kiln_scalar_highest(quantizer->dtype).integer - slack;
}

static kiln_value *without_needless_bounds(const kiln_quantizer *quantizer) {
  kiln_value *source = quantizer->source;
  while (is_needless_bound(source->node, quantizer)) {
    source = kiln_operand(source->node, 0);
  }
  return source;
}

/* The codes that the quantizer would only restore, or NULL. */
static kiln_value *restored_codes(const kiln_quantizer *quantizer) {
  kiln_quantized source = kiln_as_quantized(quantizer->source);
  bool cancels = source.codes != NULL && source.codes->type.dtype == quantizer->dtype &&
                 number_in(source.scale, 1) == number_in(quantizer->scale, 1) &&
                 number_in(source.zero_point, 0) == number_in(quantizer->zero_point, 0);
  return cancels ? source.codes : NULL;
}

/* Whether a value is a contraction's sums, with whatever corrects them for zero points and bias. */
static bool is_corrected_contraction(const kiln_node *node) {
  for (int depth = 0; depth < MAX_DEPTH; depth++) {
    if (node->op != KILN_OP_ADD && node->op != KILN_OP_SUB) break;
    node = kiln_operand(node, 0)->node;
  }
  return kiln_op_has(node->op, KILN_CONTRACTION);
}

/* With --fast_math, the scale of any dequantized integer may be merged. */
static bool has_mergeable_scale(const kiln_rewriter *rewriter, const kiln_node *node) {
  if (node->op != KILN_OP_MUL || !kiln_lies_within(kiln_operand(node, 1), -MAX_SCALE, MAX_SCALE)) {
    return false;
  }
  const kiln_node *cast = kiln_operand(node, 0)->node;
  if (cast->op == KILN_OP_SUB) cast = kiln_operand(cast, 0)->node;
  if (cast->op != KILN_OP_CAST) return false;
  const kiln_value *integer = kiln_operand(cast, 0);
  if (!kiln_dtype_is(integer->type.dtype, KILN_KIND_INTEGER)) return false;
  return rewriter->optimizer->flags->fast_math || is_corrected_contraction(integer->node);
}

static bool is_product(const kiln_node *node) {
  return node->op == KILN_OP_MUL || node->op == KILN_OP_DIV;
}

static bool commutes_with_scaling(const kiln_node *node) {
  return node->op == KILN_OP_ADD || node->op == KILN_OP_SUB || node->op == KILN_OP_MIN ||
         node->op == KILN_OP_MAX;
}

/* Whether dividing the value only changes constants, of which dequantization has put some there. */
static bool absorbs_division(kiln_rewriter *rewriter, const kiln_value *value, int depth) {
  const kiln_node *node = value->node;
  if (has_mergeable_scale(rewriter, node)) return true;
  if (depth == MAX_DEPTH || node->operands.count != 2 || kiln_use_count(rewriter, value) > 1) {
    return false;
  }
  const kiln_value *left = kiln_operand(node, 0);
  const kiln_value *right = kiln_operand(node, 1);
  if (is_product(node)) return absorbs_division(rewriter, left, depth + 1);
  if (!commutes_with_scaling(node)) return false;
  if (kiln_literal(right) != NULL) return absorbs_division(rewriter, left, depth + 1);
  return absorbs_division(rewriter, right, depth + 1) &&
         (kiln_literal(left) != NULL || absorbs_division(rewriter, left, depth + 1));
}

/* For a value that absorbs it. */
static kiln_value *divide(kiln_rewriter *rewriter, kiln_value *value, kiln_value *scale) {
  kiln_builder *builder = rewriter->builder;
  if (kiln_literal(value) != NULL) return kiln_fold_now(builder, kiln_div(builder, value, scale));
  const kiln_node *node = value->node;
  kiln_value *operands[] = {kiln_operand(node, 0), kiln_operand(node, 1)};
  bool is_leaf = has_mergeable_scale(rewriter, node);
  if (!is_leaf) operands[0] = divide(rewriter, operands[0], scale);
  if (is_leaf || !is_product(node)) operands[1] = divide(rewriter, operands[1], scale);
  return kiln_rebuild(rewriter, node, operands, NULL);
}

static kiln_value *simpler_quantizer(kiln_rewriter *rewriter, kiln_quantizer quantizer, int depth);

static bool moves_every_element(const kiln_node *node) {
  return node->op == KILN_OP_CONCAT || node->op == KILN_OP_TRANSPOSE || node->op == KILN_OP_RESHAPE;
}

/* Each operand of such a node is quantized where it is made, so that only bytes move. */
static kiln_value *quantize_before_moving(kiln_rewriter *rewriter, kiln_quantizer quantizer,
                                          int depth) {
  const kiln_node *movement = quantizer.source->node;
  kiln_value_list parts = {0};
  for (int i = 0; i < movement->operands.count; i++) {
    quantizer.source = kiln_operand(movement, i);
    kiln_value *part = simpler_quantizer(rewriter, quantizer, depth + 1);
    if (part == NULL) part = kiln_quantize(rewriter->builder, quantizer);
    KILN_APPEND(&rewriter->optimizer->module->scratch, &parts, part);
  }
  return kiln_rebuild(rewriter, movement, parts.items, movement->attributes);
}

/* NULL if there is none. */
static kiln_value *simpler_quantizer(kiln_rewriter *rewriter, kiln_quantizer quantizer, int depth) {
  const kiln_value *given = quantizer.source;
  quantizer.source = without_needless_bounds(&quantizer);
  kiln_value *codes = restored_codes(&quantizer);
  if (codes != NULL) return codes;
  if (moves_every_element(quantizer.source->node) && depth < MAX_DEPTH &&
      kiln_use_count(rewriter, quantizer.source) == 1) {
    return quantize_before_moving(rewriter, quantizer, depth);
  }
  if (quantizer.scale != NULL && absorbs_division(rewriter, quantizer.source, 0)) {
    quantizer.source = divide(rewriter, quantizer.source, quantizer.scale);
    quantizer.scale = NULL;
  }
  return quantizer.source == given ? NULL : kiln_quantize(rewriter->builder, quantizer);
}

static kiln_value *requantize(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_CAST) return NULL;
  kiln_quantizer quantizer = kiln_as_quantizer(node->results);
  if (quantizer.source == NULL || isnan(number_in(quantizer.zero_point, 0))) return NULL;
  double scale = number_in(quantizer.scale, 1);
  return scale >= MIN_SCALE && scale <= MAX_SCALE ? simpler_quantizer(rewriter, quantizer, 0)
                                                  : NULL;
}

bool kiln_merge_requantization(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){requantize});
}
