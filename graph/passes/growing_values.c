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

static const kiln_value *find_start(kiln_arena *scratch, const kiln_value *value,
                                    kiln_node_list *concats);

/* The operand of an `if` that both branches lengthen, or leave alone, to give `result`; or NULL. */
static const kiln_value *start_of_branches(kiln_arena *scratch, const kiln_value *result,
                                           kiln_node_list *concats) {
  const kiln_node *node = result->node;
  const kiln_value *common = NULL;
  for (int i = 0; i < node->regions.count; i++) {
    const kiln_function *branch = node->regions.items[i];
    const kiln_value *start =
        find_start(scratch, branch->outputs.items[result - node->results], concats);
    const kiln_value *operand = NULL;
    for (int j = 0; j < branch->inputs.count; j++) {
      if (branch->inputs.items[j] == start) operand = kiln_operand(node, 1 + j);
    }
    if (operand == NULL || (common != NULL && operand != common)) return NULL;
    common = operand;
  }
  return common;
}

/* Goes back to the value whose elements `value` starts with, and lists the concats on the way. */
static const kiln_value *find_start(kiln_arena *scratch, const kiln_value *value,
                                    kiln_node_list *concats) {
  for (;;) {
    kiln_node *node = value->node;
    bool lengthens = node->op == KILN_OP_CONCAT && adds_at_end(node);
    if (lengthens) KILN_APPEND(scratch, concats, node);
    const kiln_value *earlier = NULL;
    if (lengthens || node->op == KILN_OP_RESHAPE) earlier = kiln_operand(node, 0);
    if (node->op == KILN_OP_IF) earlier = start_of_branches(scratch, value, concats);
    if (earlier == NULL) return value;
    value = earlier;
  }
}

static bool extend_chain(kiln_arena *scratch, const kiln_value *present, const kiln_value *next) {
  kiln_node_list concats = {0};
  if (find_start(scratch, next, &concats) != present) return false;
  for (int i = 0; i < concats.count; i++) {
    concats.items[i]->op = KILN_OP_EXTEND;
  }
  return concats.count > 0;
}

static void extend_in_loop(void *has_changed, kiln_node *node) {
  if (node->op != KILN_OP_WHILE) return;
  const kiln_function *body = node->regions.items[0];
  for (int i = 0; i < node->result_count; i++) {
    const kiln_value *present = body->inputs.items[i];
    const kiln_value *next = body->outputs.items[1 + i];
    if (kiln_type_equal(&present->type, &next->type)) continue;
    *(bool *)has_changed |= extend_chain(&body->module->scratch, present, next);
  }
}

bool kiln_extend_growing_values(kiln_optimizer *optimizer) {
  bool has_changed = false;
  kiln_visit_nodes(optimizer->module, extend_in_loop, &has_changed);
  return has_changed;
}
