#include "graph/graph.h"

#include <stdlib.h>

/* Rewrites can pile a whole model onto one node; reports need only the first few. */
enum { MAX_JOINED_ORIGINS = 64 };

kiln_status *kiln_module_create(kiln_evaluator *evaluate, kiln_module **out_module) {
  kiln_module *module = calloc(1, sizeof *module);
  if (module == NULL) return kiln_out_of_memory();
  kiln_size_pool_init(&module->sizes, &module->arena);
  module->variable_positions.arena = &module->arena;
  module->attributes.arena = &module->arena;
  module->bound_sizes.arena = &module->arena;
  module->size_names.arena = &module->arena;
  module->evaluate = evaluate;
  *out_module = module;
  return NULL;
}

void kiln_module_destroy(kiln_module *module) {
  if (module == NULL) return;
  kiln_arena_release(&module->scratch);
  kiln_arena_release(&module->arena);
  free(module);
}

kiln_function *kiln_function_create(kiln_module *module, const char *name) {
  kiln_function *function = KILN_NEW(&module->arena, kiln_function);
  function->module = module;
  function->name = kiln_format(&module->arena, "%s", name);
  return function;
}

void kiln_module_add_variable(kiln_module *module, kiln_variable variable) {
  int *position = kiln_arena_copy(&module->arena, &module->variables.count, 1, sizeof *position);
  void **slot = kiln_map_name_slot(&module->variable_positions, variable.name);
  KILN_APPEND(&module->arena, &module->variables, variable);
  if (*slot == NULL) *slot = position;
}

void kiln_module_drop_variables(kiln_module *module) {
  module->variables.count = 0;
  module->variable_positions = (kiln_map){&module->arena};
}

int kiln_module_find_variable(const kiln_module *module, const char *name) {
  const int *position = kiln_map_find_name(&module->variable_positions, name);
  return position == NULL ? -1 : *position;
}

bool kiln_values_contain(const kiln_value_list *values, const kiln_value *value) {
  for (int i = 0; i < values->count; i++) {
    if (values->items[i] == value) return true;
  }
  return false;
}

void kiln_values_unite(kiln_arena *arena, kiln_value_list *values, const kiln_value_list *more) {
  for (int i = 0; i < more->count; i++) {
    if (!kiln_values_contain(values, more->items[i])) KILN_APPEND(arena, values, more->items[i]);
  }
}

kiln_origins kiln_origins_of(kiln_module *module, const char *op, const char *name) {
  kiln_origin *origin = KILN_NEW(&module->arena, kiln_origin);
  origin->op = kiln_format(&module->arena, "%s", op);
  origin->name = kiln_format(&module->arena, "%s", name);
  const kiln_origin **items = KILN_NEW(&module->arena, const kiln_origin *);
  items[0] = origin;
  return (kiln_origins){items, 1};
}

static bool has_origin(kiln_origins origins, const kiln_origin *origin) {
  for (int i = 0; i < origins.count; i++) {
    if (origins.items[i] == origin) return true;
  }
  return false;
}

kiln_origins kiln_origins_join(kiln_arena *arena, kiln_origins first, kiln_origins second) {
  if (first.count == 0) return second;
  const kiln_origin *items[MAX_JOINED_ORIGINS];
  int count = first.count;
  memcpy((void *)items, (const void *)first.items, count * sizeof(const kiln_origin *));
  for (int i = 0; i < second.count && count < MAX_JOINED_ORIGINS; i++) {
    if (!has_origin(first, second.items[i])) items[count++] = second.items[i];
  }
  if (count == first.count) return first;
  void *joined = kiln_arena_copy(arena, (const void *)items, count, sizeof(const kiln_origin *));
  return (kiln_origins){(const kiln_origin **)joined, count};
}

const char *kiln_origins_text(kiln_arena *arena, kiln_origins origins, const char *fallback) {
  if (origins.count == 0) return fallback;
  return kiln_format(arena, "%s \"%s\"", origins.items[0]->op, origins.items[0]->name);
}

kiln_status *kiln_error_at(kiln_status *status, const kiln_node *node) {
  return kiln_error_at_op(status, node->op, node->provenance.origins);
}

kiln_operation kiln_operation_of(const kiln_node *node) {
  return (kiln_operation){node->op, node->attributes, node->operands.count, node->result_count};
}

kiln_contraction_spec kiln_contraction_spec_of(const kiln_node *node) {
  const kiln_value *right = kiln_operand(node, 1);
  return (kiln_contraction_spec){kiln_operation_of(node), &kiln_operand(node, 0)->type,
                                 &right->type, &node->results[0].type, kiln_literal(right)};
}

bool kiln_node_contains(const kiln_node *node, kiln_trait trait) {
  for (int i = 0; i < node->regions.count; i++) {
    const kiln_node_list *nodes = &node->regions.items[i]->nodes;
    for (int j = 0; j < nodes->count; j++) {
      if (kiln_node_contains(nodes->items[j], trait)) return true;
    }
  }
  return kiln_op_has(node->op, trait);
}

void kiln_function_visit_symbols(const kiln_function *function, kiln_symbol_visitor *visit,
                                 void *context) {
  for (int i = 0; i < function->nodes.count; i++) {
    kiln_node_visit_symbols(function->nodes.items[i], visit, context);
  }
  for (int i = 0; i < function->requirements.count; i++) {
    kiln_size_visit_symbols(function->requirements.items[i].left, visit, context);
    kiln_size_visit_symbols(function->requirements.items[i].right, visit, context);
  }
}

void kiln_node_visit_symbols(const kiln_node *node, kiln_symbol_visitor *visit, void *context) {
  kiln_attributes_visit_symbols(node->attributes, visit, context);
  for (int i = 0; i < node->result_count; i++) {
    for (int axis = 0; axis < kiln_rank(&node->results[i]); axis++) {
      kiln_size_visit_symbols(kiln_dimension(&node->results[i], axis), visit, context);
    }
  }
  for (int i = 0; i < node->regions.count; i++) {
    kiln_function_visit_symbols(node->regions.items[i], visit, context);
  }
}

static void visit_bare_symbols(const kiln_size *const *sizes, int count, kiln_symbol_visitor *visit,
                               void *context) {
  for (int i = 0; i < count; i++) {
    int symbol = kiln_size_as_symbol(sizes[i]);
    if (symbol >= 0) visit(context, symbol);
  }
}

void kiln_node_visit_bindable(const kiln_node *node, kiln_symbol_visitor *visit, void *context) {
  if (!kiln_op_has(node->op, KILN_BINDS)) return;
  const kiln_size_list *elements = &node->attributes->elements;
  visit_bare_symbols(elements->items, elements->count, visit, context);
  for (int i = 0; i < node->result_count; i++) {
    const kiln_shape *shape = &node->results[i].type.shape;
    visit_bare_symbols(shape->sizes, shape->rank, visit, context);
  }
}

void kiln_drop_repeated_requirements(kiln_function *function) {
  kiln_requirement_list *list = &function->requirements;
  kiln_map seen = {&function->module->scratch};
  int kept = 0;
  for (int i = 0; i < list->count; i++) {
    kiln_requirement *requirement = &list->items[i];
    const int key[] = {(int)requirement->relation, requirement->left->id, requirement->right->id};
    void **slot = kiln_map_slot(&seen, key, sizeof key);
    if (*slot == NULL) list->items[kept++] = *requirement;
    *slot = requirement;
  }
  list->count = kept;
}

static void visit_forwards(const kiln_function_list *functions, kiln_node_visitor *visit,
                           void *context) {
  for (int i = 0; i < functions->count; i++) {
    const kiln_node_list *nodes = &functions->items[i]->nodes;
    for (int j = 0; j < nodes->count; j++) {
      visit_forwards(&nodes->items[j]->regions, visit, context);
      visit(context, nodes->items[j]);
    }
  }
}

static void visit_backwards(const kiln_function_list *functions, kiln_node_visitor *visit,
                            void *context) {
  for (int i = functions->count - 1; i >= 0; i--) {
    const kiln_node_list *nodes = &functions->items[i]->nodes;
    for (int j = nodes->count - 1; j >= 0; j--) {
      visit(context, nodes->items[j]);
      visit_backwards(&nodes->items[j]->regions, visit, context);
    }
  }
}

void kiln_visit_nodes(const kiln_module *module, kiln_node_visitor *visit, void *context) {
  visit_forwards(&module->entries, visit, context);
}

void kiln_visit_nodes_backwards(const kiln_module *module, kiln_node_visitor *visit,
                                void *context) {
  visit_backwards(&module->entries, visit, context);
}
