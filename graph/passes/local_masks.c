/* Gives each use of a position mask on the scores of attention a copy of its own. A mask that all
   layers share would be stored, in memory that grows with the square of the length. */
#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"
#include "graph/position_masks.h"

/* Whether a value comes from a dot by a few elementwise ops. */
static bool is_scores(const kiln_value *value, int steps_left) {
  const kiln_node *node = value->node;
  bool is_step = kiln_op_has(node->op, KILN_ELEMENTWISE) || node->op == KILN_OP_BROADCAST;
  if (steps_left == 0 || !is_step) return node->op == KILN_OP_DOT;
  for (int i = 0; i < node->operands.count; i++) {
    if (is_scores(kiln_operand(node, i), steps_left - 1)) return true;
  }
  return false;
}

static kiln_value *copy_masks(kiln_rewriter *rewriter, kiln_node *node) {
  enum { MAX_STEPS = 8 };
  if (!kiln_op_has(node->op, KILN_ELEMENTWISE) || !is_scores(node->results, MAX_STEPS)) return NULL;
  kiln_value *operands[3];
  bool has_mask = false;
  for (int i = 0; i < node->operands.count; i++) {
    operands[i] = kiln_operand(node, i);
    if (!kiln_is_position_mask(operands[i])) continue;
    operands[i] = kiln_copy_position_mask(rewriter->builder, operands[i], &(kiln_value_list){0});
    has_mask = true;
  }
  return has_mask ? kiln_rebuild(rewriter, node, operands, node->attributes) : NULL;
}

bool kiln_localize_masks(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){copy_masks});
}
