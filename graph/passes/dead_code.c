/* Removes the nodes that no output and no effect needs, and the requirements on their symbols. */
#include "graph/passes/passes.h"

typedef struct binding {
  const kiln_function *function;
  const kiln_node *node;
} binding;

typedef struct liveness {
  kiln_module *module;
  bool *is_live;        /* By node id. */
  binding *bindings;    /* By symbol, for the function in hand and those around it. */
  KILN_LIST(int) bound; /* The symbols that have a binder, innermost last. */
  binding current;
  bool mentions_dead_symbol;
  bool has_changed;
} liveness;

static void note_binder(void *context, int symbol) {
  liveness *state = context;
  if (state->bindings[symbol].node != NULL) return;
  state->bindings[symbol] = state->current;
  KILN_APPEND(&state->module->scratch, &state->bound, symbol);
}

static void note_bindings(liveness *state, const kiln_function *function, const kiln_node *node) {
  state->current = (binding){function, node};
  kiln_node_visit_bindable(node, note_binder, state);
}

/* A binder outside the function in hand is judged later, with the node that holds this region. */
static const kiln_node *own_binder(const liveness *state, int symbol) {
  const binding *found = &state->bindings[symbol];
  return found->function == state->current.function ? found->node : NULL;
}

static void keep_binder(void *context, int symbol) {
  liveness *state = context;
  const kiln_node *binder = own_binder(state, symbol);
  if (binder != NULL) state->is_live[binder->id] = true;
}

static void check_binder(void *context, int symbol) {
  liveness *state = context;
  const kiln_node *binder = own_binder(state, symbol);
  if (binder != NULL && !state->is_live[binder->id]) state->mentions_dead_symbol = true;
}

static void keep_producers(liveness *state, const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    state->is_live[values->items[i]->node->id] = true;
  }
}

static void mark(liveness *state, const kiln_function *function) {
  keep_producers(state, &function->inputs);
  keep_producers(state, &function->outputs);
  for (int i = function->nodes.count - 1; i >= 0; i--) {
    const kiln_node *node = function->nodes.items[i];
    if (!state->is_live[node->id] && !kiln_node_contains(node, KILN_EFFECT)) continue;
    state->is_live[node->id] = true;
    keep_producers(state, &node->operands);
    keep_producers(state, &node->after);
    kiln_node_visit_symbols(node, keep_binder, state);
  }
}

static void sweep_requirements(liveness *state, kiln_function *function) {
  kiln_requirement_list *list = &function->requirements;
  int kept = 0;
  for (int i = 0; i < list->count; i++) {
    state->mentions_dead_symbol = false;
    kiln_size_visit_symbols(list->items[i].left, check_binder, state);
    kiln_size_visit_symbols(list->items[i].right, check_binder, state);
    if (!state->mentions_dead_symbol) list->items[kept++] = list->items[i];
  }
  list->count = kept;
  kiln_drop_repeated_requirements(function);
}

static void clean_function(liveness *state, kiln_function *function) {
  kiln_node_list *nodes = &function->nodes;
  int outer_symbols = state->bound.count;
  for (int i = 0; i < function->inputs.count; i++) {
    note_bindings(state, function, function->inputs.items[i]->node);
  }
  for (int i = 0; i < nodes->count; i++) {
    note_bindings(state, function, nodes->items[i]);
    for (int j = 0; j < nodes->items[i]->regions.count; j++) {
      clean_function(state, nodes->items[i]->regions.items[j]);
    }
  }
  state->current.function = function;
  mark(state, function);
  int kept = 0;
  for (int i = 0; i < nodes->count; i++) {
    if (state->is_live[nodes->items[i]->id]) nodes->items[kept++] = nodes->items[i];
  }
  state->has_changed = state->has_changed || kept < nodes->count;
  nodes->count = kept;
  sweep_requirements(state, function);
  while (state->bound.count > outer_symbols) {
    state->bindings[state->bound.items[--state->bound.count]] = (binding){0};
  }
}

bool kiln_remove_dead_code(kiln_optimizer *optimizer) {
  kiln_module *module = optimizer->module;
  liveness state = {module, KILN_NEW_ARRAY(&module->scratch, bool, module->node_count),
                    KILN_NEW_ARRAY(&module->scratch, binding, module->sizes.symbols.count)};
  for (int i = 0; i < module->entries.count; i++) {
    clean_function(&state, module->entries.items[i]);
  }
  return state.has_changed;
}
