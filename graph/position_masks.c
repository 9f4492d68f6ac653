#include "graph/position_masks.h"

enum { MAX_MASK_NODES = 32, MAX_OPERANDS = 3 };

static bool is_matrix(const kiln_value *value) {
  int rank = kiln_rank(value);
  return rank >= 2 && !kiln_size_is(kiln_dimension(value, rank - 2), 1) &&
         !kiln_size_is(kiln_dimension(value, rank - 1), 1);
}

static bool is_cheap(const kiln_node *node) {
  if (kiln_op_has(node->op, KILN_ELEMENTWISE)) return !kiln_op_has(node->op, KILN_COSTLY);
  if (node->op != KILN_OP_RESHAPE) return kiln_op_has(node->op, KILN_VIEW);
  /* A reshape must keep the matrices, or their elements would be found by division. */
  const kiln_value *operand = kiln_operand(node, 0);
  if (!is_matrix(operand)) return false;
  for (int back = 1; back <= 2; back++) {
    const kiln_size *before = kiln_dimension(operand, kiln_rank(operand) - back);
    if (before != kiln_dimension(node->results, kiln_rank(node->results) - back)) return false;
  }
  return true;
}

static bool comes_from_vectors(const kiln_value *value, int *visits_left) {
  const kiln_node *node = value->node;
  if (!is_matrix(value) || node->op == KILN_OP_IOTA) return true;
  if (--*visits_left < 0 || !is_cheap(node)) return false;
  for (int i = 0; i < node->operands.count; i++) {
    if (!comes_from_vectors(kiln_operand(node, i), visits_left)) return false;
  }
  return true;
}

bool kiln_is_position_mask(const kiln_value *value) {
  return is_matrix(value) && comes_from_vectors(value, &(int){MAX_MASK_NODES});
}

kiln_value *kiln_copy_position_mask(kiln_builder *builder, kiln_value *mask,
                                    kiln_value_list *sources) {
  const kiln_node *node = mask->node;
  if (!is_matrix(mask) && node->op != KILN_OP_IOTA) {
    KILN_APPEND(&kiln_builder_module(builder)->scratch, sources, mask);
    return mask;
  }
  kiln_value *operands[MAX_OPERANDS];
  for (int i = 0; i < node->operands.count; i++) {
    operands[i] = kiln_copy_position_mask(builder, kiln_operand(node, i), sources);
  }
  kiln_node_spec spec = {node->op, operands, node->operands.count, node->attributes};
  return kiln_build_node(builder, &spec)->results;
}
