/* Turns division by a constant into multiplication by its reciprocal, if that is finite and normal.

   The product may differ from the quotient in its last bit: 49 * (1 / 49) is below 1. So the
   divisor must be a power of two, whose reciprocal is exact. With --fast_math any other will do,
   unless the quotient is plainly a mean, or on its way to be rounded or compared. */
#include <math.h>

#include "graph/fold/constants.h"
#include "graph/passes/rewrite.h"

static bool is_discontinuous(const kiln_node *node) {
  if (node->op == KILN_OP_CAST) return !kiln_dtype_is(node->attributes->dtype, KILN_KIND_FLOAT);
  return node->op == KILN_OP_FLOOR || node->op == KILN_OP_CEIL || node->op == KILN_OP_ROUND ||
         node->op == KILN_OP_REM || node->op == KILN_OP_BITCAST ||
         kiln_op_has(node->op, KILN_COMPARES);
}

/* Whether a whole number that goes in is likely to come out as one. */
static bool keeps_round_numbers(const kiln_node *node) {
  if (kiln_op_has(node->op, KILN_VIEW) || node->op == KILN_OP_DIV) return true;
  if (node->op == KILN_OP_CONCAT || node->op == KILN_OP_GATHER || node->op == KILN_OP_PAD) {
    return true;
  }
  return kiln_op_has(node->op, KILN_ELEMENTWISE) && !kiln_op_has(node->op, KILN_COSTLY);
}

static void mark_exact_operands(void *context, kiln_node *node) {
  bool *must_be_exact = context;
  if (!is_discontinuous(node) && !(must_be_exact[node->id] && keeps_round_numbers(node))) return;
  for (int i = 0; i < node->operands.count; i++) {
    must_be_exact[kiln_operand(node, i)->node->id] = true;
  }
}

static bool has_reciprocal(kiln_dtype dtype, double divisor, bool must_be_exact) {
  int exponent;
  if (must_be_exact && fabs(frexp(divisor, &exponent)) != 0.5) return false;
  double reciprocal = 1 / divisor;
  if (dtype == KILN_F64) return isnormal(divisor) && isnormal(reciprocal);
  return isnormal((float)divisor) && isnormal((float)reciprocal);
}

static kiln_value *multiply_instead(kiln_rewriter *rewriter, kiln_node *node) {
  const bool *must_be_exact = rewriter->context;
  if (node->op != KILN_OP_DIV) return NULL;
  /* A mean is cheap to divide, and its last bit shows once it is subtracted from its own row. */
  bool is_mean = kiln_produced_by(kiln_operand(node, 0), KILN_OP_REDUCE) != NULL;
  bool may_round = rewriter->optimizer->flags->fast_math && !is_mean && !must_be_exact[node->id];
  kiln_value *divisor = kiln_operand(node, 1);
  const kiln_tensor *literal = kiln_literal(divisor);
  if (literal == NULL || (literal->dtype != KILN_F32 && literal->dtype != KILN_F64) ||
      kiln_tensor_bytes(literal) > KILN_SMALL_CONSTANT_BYTES) {
    return NULL;
  }
  for (int64_t i = 0; i < kiln_tensor_count(literal); i++) {
    double element = kiln_tensor_element(literal, i).real;
    if (!has_reciprocal(literal->dtype, element, !may_round)) return NULL;
  }
  kiln_builder *builder = rewriter->builder;
  kiln_value *reciprocal = kiln_div(builder, kiln_number_like(builder, divisor, 1), divisor);
  return kiln_mul(builder, kiln_operand(node, 0), reciprocal);
}

bool kiln_use_reciprocals(kiln_optimizer *optimizer) {
  if (optimizer->flags->disable_constant_folding) return false;
  kiln_module *module = optimizer->module;
  bool *must_be_exact = KILN_NEW_ARRAY(&module->scratch, bool, module->node_count);
  kiln_visit_nodes_backwards(module, mark_exact_operands, must_be_exact);
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){multiply_instead, .context = must_be_exact});
}
