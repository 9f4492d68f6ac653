/* Where each trip of a loop lengthens a carried value, as one that collects rows does, replaces the
   concatenation, which would copy it all, with an `extend`. The loop then takes linear time. */
#include "graph/passes/passes.h"

/* Whether the first operand's elements are the first of the result, in memory. */
static bool adds_at_end(const kiln_node *concat) {
  for (int axis = 0; axis < concat->attributes->axis; axis++) {
    if (!kiln_size_is(kiln_dimension(concat->results, axis), 1)) return false;
  }
  return true;
}

static kiln_node *source_of(const kiln_value *value) {
  while (value->node->op == KILN_OP_RESHAPE) {
    value = kiln_operand(value->node, 0);
  }
  return value->node;
}

/* Follows first operands back from `next`. If they lead to `present`, marks the concats among them.
 */
static bool extend_chain(const kiln_value *present, const kiln_value *next) {
  const kiln_node *start = source_of(next);
  while (start->op == KILN_OP_CONCAT && adds_at_end(start)) {
    start = source_of(kiln_operand(start, 0));
  }
  if (start != present->node || start == source_of(next)) return false;
  for (kiln_node *node = source_of(next); node != start; node = source_of(kiln_operand(node, 0))) {
    node->op = KILN_OP_EXTEND;
  }
  return true;
}

static void extend_in_loop(void *has_changed, kiln_node *node) {
  if (node->op != KILN_OP_WHILE) return;
  const kiln_function *body = node->regions.items[0];
  for (int i = 0; i < node->result_count; i++) {
    const kiln_value *present = body->inputs.items[i];
    const kiln_value *next = body->outputs.items[1 + i];
    if (kiln_type_equal(&present->type, &next->type)) continue;
    *(bool *)has_changed |= extend_chain(present, next);
  }
}

bool kiln_extend_growing_values(kiln_optimizer *optimizer) {
  bool has_changed = false;
  kiln_visit_nodes(optimizer->module, extend_in_loop, &has_changed);
  return has_changed;
}
