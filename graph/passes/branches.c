/* Replaces an `if` whose condition is a constant with the branch that it takes. */
#include "graph/passes/control_flow.h"

/* Binds each symbol that `value` has in place of one of the source's sizes, as the `if` did. */
static void redefine_with_sizes(kiln_builder *builder, kiln_value *value, kiln_value *source) {
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    const kiln_size *name = kiln_dimension(value, axis);
    const kiln_size *size = kiln_dimension(source, axis);
    if (name != size && kiln_size_as_symbol(name) >= 0) {
      kiln_value *number = kiln_sizes(builder, KILN_I64, &(kiln_shape){0}, &size);
      kiln_build(builder, KILN_OP_BIND_SIZES, &number, 1,
                 &(kiln_attributes){.elements = {&name, 1}});
    }
    kiln_require(builder, size, KILN_EQUALS, name, "sizes of a branch's result");
  }
  kiln_redefine(builder, value, source);
}

/* A symbol that the branch binds would become visible to later regions that bind it too. */
static bool can_inline(const kiln_node *node, const kiln_function *branch) {
  for (int i = 0; i < branch->inputs.count; i++) {
    if (!kiln_type_equal(&branch->inputs.items[i]->type, &kiln_argument(node, i)->type)) {
      return false;
    }
  }
  return kiln_inner_symbols(node, branch).count == 0;
}

static void move_node(kiln_builder *builder, kiln_node *node, const kiln_node *holder) {
  kiln_arena *arena = &kiln_builder_module(builder)->arena;
  if (kiln_node_contains(node, KILN_STATEFUL)) {
    kiln_values_unite(arena, &node->after, &holder->after);
  }
  if (node->provenance.scope == NULL) node->provenance.scope = holder->provenance.scope;
  if (node->provenance.mark == KILN_MARK_NONE) node->provenance.mark = holder->provenance.mark;
  KILN_APPEND(arena, &builder->function->nodes, node);
}

/* Whoever waited for a result of the `if` waited for all of its effects. */
static void inline_branch(kiln_builder *builder, kiln_node *node, const kiln_function *branch) {
  kiln_module *module = kiln_builder_module(builder);
  for (int i = 0; i < branch->inputs.count; i++) {
    kiln_redefine(builder, branch->inputs.items[i], kiln_argument(node, i));
  }
  kiln_value_list effects = {0};
  kiln_values_unite(&module->scratch, &effects, &node->after);
  for (int i = 0; i < branch->nodes.count; i++) {
    kiln_node *inner = branch->nodes.items[i];
    if (inner->op == KILN_OP_INPUT) continue;
    move_node(builder, inner, node);
    if (inner->result_count > 0 && kiln_node_contains(inner, KILN_EFFECT)) {
      KILN_APPEND(&module->scratch, &effects, inner->results);
    }
  }
  for (int i = 0; i < branch->requirements.count; i++) {
    KILN_APPEND(&module->arena, &builder->function->requirements, branch->requirements.items[i]);
  }
  builder->after = effects;
  for (int i = 0; i < node->result_count; i++) {
    redefine_with_sizes(builder, &node->results[i], branch->outputs.items[i]);
  }
}

static bool take_branch(kiln_builder *builder, kiln_node *node, void *context) {
  const kiln_tensor *condition = kiln_literal(kiln_operand(node, 0));
  if (node->op == KILN_OP_IF && condition != NULL) {
    const kiln_function *branch =
        node->regions.items[kiln_tensor_element(condition, 0).integer ? 0 : 1];
    if (can_inline(node, branch)) {
      inline_branch(builder, node, branch);
      return true;
    }
  }
  KILN_APPEND(&kiln_builder_module(builder)->arena, &builder->function->nodes, node);
  return false;
}

bool kiln_inline_known_branches(kiln_optimizer *optimizer) {
  return kiln_rewrite_control_flow(optimizer->module, take_branch, NULL);
}
