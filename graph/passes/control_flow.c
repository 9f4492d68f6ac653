#include "graph/passes/control_flow.h"

static bool rewrite_function(kiln_function *function, kiln_region_rule *rule, void *context) {
  bool has_changed = false;
  bool has_regions = false;
  bool has_switch = false;
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    for (int j = 0; j < node->regions.count; j++) {
      has_changed = rewrite_function(node->regions.items[j], rule, context) || has_changed;
    }
    has_regions = has_regions || node->regions.count > 0;
    has_switch = has_switch || node->op == KILN_OP_SWITCH;
  }
  if (!has_regions || has_switch) return has_changed;

  kiln_node_list nodes = function->nodes;
  function->nodes = (kiln_node_list){0};
  for (int i = 0; i < nodes.count; i++) {
    kiln_node *node = nodes.items[i];
    if (node->op == KILN_OP_IF || node->op == KILN_OP_WHILE) {
      kiln_builder builder = {function, node->provenance};
      has_changed = rule(&builder, node, context) || has_changed;
    } else {
      KILN_APPEND(&function->module->arena, &function->nodes, node);
    }
  }
  return has_changed;
}

bool kiln_rewrite_control_flow(kiln_module *module, kiln_region_rule *rule, void *context) {
  bool has_changed = false;
  for (int i = 0; i < module->entries.count; i++) {
    has_changed = rewrite_function(module->entries.items[i], rule, context) || has_changed;
  }
  return has_changed;
}

void kiln_redefine(kiln_builder *builder, kiln_value *value, kiln_value *source) {
  kiln_attributes attributes = {.shape = value->type.shape};
  kiln_node_spec spec = {KILN_OP_RESHAPE, &source, 1, &attributes};
  value->node = kiln_build_node(builder, &spec);
  value->node->results = value;
}

typedef struct symbol_sets {
  kiln_map outer;
  kiln_map inner;
} symbol_sets;

static void note_outer(void *context, int symbol) {
  symbol_sets *sets = context;
  *kiln_map_slot(&sets->outer, &symbol, sizeof symbol) = sets;
}

static void note_inner(void *context, int symbol) {
  symbol_sets *sets = context;
  if (kiln_map_find(&sets->outer, &symbol, sizeof symbol) != NULL) return;
  *kiln_map_slot(&sets->inner, &symbol, sizeof symbol) = sets->inner.arena;
}

kiln_map kiln_inner_symbols(const kiln_node *node, const kiln_function *region) {
  symbol_sets sets = {{&region->module->scratch}, {&region->module->scratch}};
  for (int i = 0; i < node->operands.count; i++) {
    for (int axis = 0; axis < kiln_rank(kiln_operand(node, i)); axis++) {
      kiln_size_visit_symbols(kiln_dimension(kiln_operand(node, i), axis), note_outer, &sets);
    }
  }
  for (int i = 0; i < region->nodes.count; i++) {
    kiln_node_visit_bindable(region->nodes.items[i], note_inner, &sets);
  }
  return sets.inner;
}
