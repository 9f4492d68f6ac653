#include "graph/copy.h"

typedef struct copier {
  kiln_copy_rule *rule;
  const void *context;
  kiln_builder builder;
  kiln_map copies; /* By value id. */
} copier;

static void **copy_slot(copier *state, const kiln_value *value) {
  return kiln_map_slot(&state->copies, &value->id, sizeof value->id);
}

static kiln_value_list copies_of(copier *state, kiln_arena *arena, const kiln_value_list *values) {
  kiln_value_list list = {0};
  for (int i = 0; i < values->count; i++) {
    KILN_APPEND(arena, &list, *copy_slot(state, values->items[i]));
  }
  return list;
}

static void copy_node(copier *state, const kiln_node *node) {
  kiln_arena *scratch = state->copies.arena;
  kiln_value_list operands = copies_of(state, scratch, &node->operands);
  kiln_function_list regions = {0};
  for (int i = 0; i < node->regions.count; i++) {
    KILN_APPEND(scratch, &regions,
                kiln_copy_function(node->regions.items[i], state->rule, state->context));
  }
  kiln_type *types = KILN_NEW_ARRAY(scratch, kiln_type, node->result_count);
  for (int i = 0; i < node->result_count; i++) {
    types[i] = node->results[i].type;
  }
  kiln_node_spec same = {node->op,      operands.items, operands.count, node->attributes,
                         regions.items, regions.count,  types,          node->result_count};
  state->builder.provenance = node->provenance;
  state->builder.after = copies_of(state, scratch, &node->after);
  kiln_value *results = state->rule(state->context, &state->builder, node, same);
  for (int i = 0; i < node->result_count; i++) {
    *copy_slot(state, &node->results[i]) = &results[i];
  }
}

kiln_function *kiln_copy_function(const kiln_function *function, kiln_copy_rule *rule,
                                  const void *context) {
  kiln_module *module = function->module;
  kiln_function *copy = kiln_function_create(module, function->name);
  copier state = {rule, context, {copy}, {&module->scratch}};
  for (int i = 0; i < function->requirements.count; i++) {
    KILN_APPEND(&module->arena, &copy->requirements, function->requirements.items[i]);
  }
  for (int i = 0; i < function->nodes.count; i++) {
    copy_node(&state, function->nodes.items[i]);
  }
  kiln_drop_repeated_requirements(copy);
  copy->inputs = copies_of(&state, &module->arena, &function->inputs);
  copy->outputs = copies_of(&state, &module->arena, &function->outputs);
  copy->aliases = function->aliases;
  copy->output_names = function->output_names;
  return copy;
}
