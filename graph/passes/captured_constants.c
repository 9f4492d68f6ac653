/* Moves into a region the captured values that have become constants. There they fold further, and
   weights can be packed once instead of in each iteration. */
#include "graph/passes/control_flow.h"

static bool is_captured_constant(const kiln_node *node, int position) {
  const kiln_value *argument = kiln_argument(node, position);
  if (node->op == KILN_OP_WHILE && position < node->result_count) return false;
  if (kiln_literal(argument) == NULL || argument->node->after.count > 0) return false;
  for (int i = 0; i < node->regions.count; i++) {
    const kiln_value *input = node->regions.items[i]->inputs.items[position];
    if (!kiln_type_equal(&input->type, &argument->type)) return false;
  }
  return true;
}

static void remove_flagged(kiln_value_list *values, int first, const bool *is_flagged) {
  int kept = first;
  for (int i = first; i < values->count; i++) {
    if (!is_flagged[i - first]) values->items[kept++] = values->items[i];
  }
  values->count = kept;
}

static void turn_inputs_into_constants(const kiln_node *node, kiln_function *region,
                                       const bool *is_moved) {
  for (int i = 0; i < region->inputs.count; i++) {
    if (!is_moved[i]) continue;
    kiln_node *input = region->inputs.items[i]->node;
    input->op = KILN_OP_CONSTANT;
    input->attributes = kiln_argument(node, i)->node->attributes;
  }
  remove_flagged(&region->inputs, 0, is_moved);
}

static bool move_constants(kiln_builder *builder, kiln_node *node, void *context) {
  kiln_module *module = kiln_builder_module(builder);
  int count = node->operands.count - 1;
  bool *is_moved = KILN_NEW_ARRAY(&module->scratch, bool, count);
  for (int i = 0; i < count; i++) {
    is_moved[i] = is_captured_constant(node, i);
  }
  for (int i = 0; i < node->regions.count; i++) {
    turn_inputs_into_constants(node, node->regions.items[i], is_moved);
  }
  remove_flagged(&node->operands, 1, is_moved);
  KILN_APPEND(&module->arena, &builder->function->nodes, node);
  return node->operands.count - 1 < count;
}

bool kiln_move_captured_constants(kiln_optimizer *optimizer) {
  return kiln_rewrite_control_flow(optimizer->module, move_constants, NULL);
}
