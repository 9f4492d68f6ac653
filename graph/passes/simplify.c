#include "graph/passes/simplify.h"

bool kiln_is_number(const kiln_value *value, double number) {
  const kiln_tensor *literal = kiln_literal(value);
  if (literal == NULL || kiln_tensor_count(literal) == 0) return false;
  uint64_t bits = 0;
  kiln_scalar_store(literal->dtype, kiln_scalar_of(literal->dtype, number), &bits);
  return memcmp(literal->data, &bits, kiln_dtype_bytes(literal->dtype)) == 0 &&
         kiln_tensor_is_uniform(literal);
}

/* Constants go to the right. Among constants or among other values, one that broadcasts does. */
static int rightness(const kiln_node *node, int position) {
  const kiln_value *operand = kiln_operand(node, position);
  bool broadcasts = !kiln_shape_equal(&operand->type.shape, &node->results[0].type.shape);
  return (kiln_literal(operand) != NULL ? 2 : 0) + broadcasts;
}

/* This is done in place, since the node's value stays the same. */
static void order_operands(kiln_node *node) {
  if (!kiln_op_has(node->op, KILN_COMMUTATIVE) || rightness(node, 0) <= rightness(node, 1)) return;
  kiln_value *first = kiln_operand(node, 0);
  node->operands.items[0] = kiln_operand(node, 1);
  node->operands.items[1] = first;
}

static kiln_value *simplify_node(kiln_rewriter *rewriter, kiln_node *node) {
  order_operands(node);
  kiln_value *simpler = kiln_simplify_movement(rewriter, node);
  if (simpler == NULL) simpler = kiln_simplify_broadcasts(rewriter, node);
  if (simpler == NULL) simpler = kiln_simplify_scatters(rewriter, node);
  return simpler != NULL ? simpler : kiln_simplify_arithmetic(rewriter, node);
}

bool kiln_simplify(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){simplify_node, simplify_node});
}
