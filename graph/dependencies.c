#include "graph/dependencies.h"

/* The tables hold positions plus one, so that zero means none. */
typedef struct analysis {
  kiln_arena *arena;
  kiln_map positions; /* By node id; a map, since a region holds few of the module's nodes. */
  int *binders;       /* By symbol. */
  int *last_user;     /* By position. */
  kiln_position_list *lists;
  int current;
} analysis;

static void depend_on(analysis *state, int position) {
  if (position == state->current || state->last_user[position] == state->current + 1) return;
  state->last_user[position] = state->current + 1;
  KILN_APPEND(state->arena, &state->lists[state->current], position);
}

static void depend_on_producers(analysis *state, const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    const int *id = &values->items[i]->node->id;
    const kiln_position_list *list = kiln_map_find(&state->positions, id, sizeof *id);
    depend_on(state, (int)(list - state->lists));
  }
}

static void note_binder(void *context, int symbol) {
  analysis *state = context;
  if (state->binders[symbol] == 0) state->binders[symbol] = state->current + 1;
}

static void depend_on_binder(void *context, int symbol) {
  analysis *state = context;
  if (state->binders[symbol] != 0) depend_on(state, state->binders[symbol] - 1);
}

kiln_position_list *kiln_dependencies(kiln_arena *arena, const kiln_function *function) {
  int count = function->nodes.count;
  analysis state = {
      .arena = arena,
      .positions = {arena},
      .binders = KILN_NEW_ARRAY(arena, int, function->module->sizes.symbols.count),
      .last_user = KILN_NEW_ARRAY(arena, int, count),
      .lists = KILN_NEW_ARRAY(arena, kiln_position_list, count),
  };
  for (; state.current < count; state.current++) {
    const kiln_node *node = function->nodes.items[state.current];
    *kiln_map_slot(&state.positions, &node->id, sizeof node->id) = &state.lists[state.current];
    depend_on_producers(&state, &node->operands);
    depend_on_producers(&state, &node->after);
    kiln_node_visit_bindable(node, note_binder, &state);
    kiln_node_visit_symbols(node, depend_on_binder, &state);
  }
  return state.lists;
}
