/* Finds under which conditions each node runs. One dead operand skips a whole cluster, so its
   members must be live in exactly the same runs. */
#include "cluster/clustering.h"
#include "cluster/predicate.h"

typedef struct deadness {
  kiln_clustering *clustering;
  kiln_predicate_pool pool;
  kiln_map conditions;             /* By value id. */
  const kiln_predicate **of_nodes; /* By position. */
} deadness;

/* The predicate that the scalar `value` is true. */
static const kiln_predicate *truth_of(deadness *state, const kiln_value *value) {
  bool is_negated = false;
  while (value->node->op == KILN_OP_NOT || value->node->op == KILN_OP_SWITCH) {
    is_negated ^= value->node->op == KILN_OP_NOT;
    value = kiln_operand(value->node, 0);
  }
  void **condition = kiln_map_slot(&state->conditions, &value->id, sizeof value->id);
  if (*condition == NULL) *condition = (void *)kiln_predicate_new_condition(&state->pool);
  return is_negated ? kiln_predicate_not(&state->pool, *condition) : *condition;
}

static const kiln_predicate *value_liveness(deadness *state, const kiln_value *value) {
  const kiln_node *node = value->node;
  const kiln_predicate *runs = state->of_nodes[state->clustering->clusterer->positions[node->id]];
  if (node->op != KILN_OP_SWITCH) return runs;
  const kiln_predicate *taken = truth_of(state, kiln_operand(node, 1));
  bool is_false_side = value == &node->results[0];
  if (is_false_side) taken = kiln_predicate_not(&state->pool, taken);
  return kiln_predicate_and(&state->pool, runs, taken);
}

static const kiln_predicate *node_liveness(deadness *state, const kiln_node *node) {
  if (node->op == KILN_OP_MERGE) {
    const kiln_predicate *any = &kiln_never;
    for (int i = 0; i < node->operands.count; i++) {
      any = kiln_predicate_or(&state->pool, any, value_liveness(state, kiln_operand(node, i)));
    }
    return any;
  }
  const kiln_predicate *all = &kiln_always;
  for (int i = 0; i < kiln_awaited_count(node); i++) {
    all = kiln_predicate_and(&state->pool, all, value_liveness(state, *kiln_awaited(node, i)));
  }
  return all;
}

void kiln_analyze_deadness(kiln_clustering *clustering) {
  kiln_arena *arena = clustering->arena;
  deadness state = {
      .clustering = clustering,
      .pool = {{arena}, {arena}},
      .conditions = {arena},
      .of_nodes = KILN_NEW_ARRAY(arena, const kiln_predicate *, clustering->count),
  };
  for (int position = 0; position < clustering->count; position++) {
    kiln_member *member = &clustering->members[position];
    state.of_nodes[position] = node_liveness(&state, member->node);
    member->liveness = state.of_nodes[position]->id;
  }
}
