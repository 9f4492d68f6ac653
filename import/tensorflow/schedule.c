/* Orders what a function needs by a depth-first walk, on a stack of its own. */
#include "import/tensorflow/graph.h"

enum { MAX_NAMED_NODES = 8 };

typedef struct visit {
  tf_node *node;
  int next_input;
  bool is_finished;
} visit;

typedef struct walk {
  kiln_arena *arena;
  kiln_map visits; /* By node. */
  KILN_LIST(visit *) stack;
  tf_nodes order;
} walk;

static _Noreturn void refuse_cycle(const walk *state, const visit *repeated) {
  kiln_text names = {state->arena};
  int top = state->stack.count - 1;
  for (int i = top; state->stack.items[i] != repeated; i--) {
    if (top - i < MAX_NAMED_NODES) {
      kiln_text_print(&names, "\"%s\" -> ", state->stack.items[i]->node->name);
    } else if (top - i == MAX_NAMED_NODES) {
      kiln_text_print(&names, "... -> ");
    }
  }
  const char *name = repeated->node->name;
  kiln_raise(KILN_INVALID_MODEL, "the graph has a cycle that is not a loop: \"%s\" -> %s\"%s\"",
             name, kiln_text_string(&names), name);
}

static void enter(walk *state, tf_node *node) {
  visit **slot = (visit **)tf_node_slot(&state->visits, node);
  if (*slot != NULL) {
    if (!(*slot)->is_finished) refuse_cycle(state, *slot);
    return;
  }
  *slot = KILN_NEW(state->arena, visit);
  (*slot)->node = node;
  KILN_APPEND(state->arena, &state->stack, *slot);
}

/* Control inputs come first, so that effects keep the order that they ask for. */
static void walk_from(walk *state, tf_node *root) {
  enter(state, root);
  while (state->stack.count > 0) {
    visit *top = state->stack.items[state->stack.count - 1];
    tf_node *node = top->node;
    int next = top->next_input++;
    if (next < node->controls.count) {
      enter(state, node->controls.items[next]);
    } else if (next - node->controls.count < node->inputs.count) {
      enter(state, node->inputs.items[next - node->controls.count].node);
    } else {
      top->is_finished = true;
      state->stack.count--;
      KILN_APPEND(state->arena, &state->order, node);
    }
  }
}

const tf_nodes *tf_schedule(kiln_arena *arena, tf_function *function) {
  if (function->schedule.count > 0) return &function->schedule;
  walk state = {arena, {arena}};
  visit given = {.is_finished = true};
  for (int i = 0; i < function->parameters.count; i++) {
    *tf_node_slot(&state.visits, function->parameters.items[i]) = &given;
  }
  for (int i = 0; i < function->results.count; i++) {
    walk_from(&state, function->results.items[i].node);
  }
  for (int i = 0; i < function->targets.count; i++) {
    walk_from(&state, function->targets.items[i]);
  }
  function->schedule = state.order;
  return &function->schedule;
}
