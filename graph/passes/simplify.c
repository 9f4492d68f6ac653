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

/* Pooling whose one window is the whole image is a plain reduction. */
static kiln_value *reduce_whole_window(kiln_rewriter *rewriter, const kiln_node *node) {
  if (node->op != KILN_OP_REDUCE_WINDOW) return NULL;
  const kiln_attributes *attributes = node->attributes;
  kiln_value *input = kiln_operand(node, 0);
  kiln_integers axes = {0};
  for (int axis = 0; axis < attributes->window.count; axis++) {
    bool is_whole = kiln_size_is(kiln_dimension(input, 1 + axis), attributes->window.items[axis]) &&
                    kiln_size_is(attributes->shape.sizes[axis], 1) &&
                    kiln_size_is(attributes->offsets.sizes[axis], 0) &&
                    attributes->dilations.items[axis] == 1;
    if (!is_whole) return NULL;
    kiln_integers_append(&axes, 1 + axis);
  }
  return kiln_reduce(rewriter->builder, attributes->combiner, input, &axes);
}

static kiln_value *simplify_node(kiln_rewriter *rewriter, kiln_node *node) {
  order_operands(node);
  kiln_value *simpler = kiln_simplify_movement(rewriter, node);
  if (simpler == NULL) simpler = kiln_simplify_broadcasts(rewriter, node);
  if (simpler == NULL) simpler = kiln_simplify_scatters(rewriter, node);
  if (simpler == NULL) simpler = reduce_whole_window(rewriter, node);
  return simpler != NULL ? simpler : kiln_simplify_arithmetic(rewriter, node);
}

bool kiln_simplify(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){simplify_node, simplify_node});
}
