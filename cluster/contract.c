/* Grows groups of candidates by contracting the edges between them. */
#include "cluster/clustering.h"
#include "cluster/cycles.h"
#include "cluster/variables.h"
#include "graph/position_masks.h"

typedef struct group {
  int size;
  int scope;
  kiln_accesses accesses;
} group;

typedef struct contraction {
  kiln_clustering *clustering;
  kiln_dag *dag;
  group *groups; /* By leader. */
} contraction;

/* Such a node is on no cycle and can run first, so the graph need not hold its edges. */
static bool is_root(const kiln_clustering *clustering, int position) {
  const kiln_node *node = clustering->members[position].node;
  if (node->op == KILN_OP_INPUT) return node->after.count == 0;
  return kiln_is_leaf(node) && clustering->dependencies[position].count == 0;
}

static contraction begin(kiln_clustering *clustering) {
  contraction state = {clustering, kiln_dag_create(clustering->arena, clustering->count),
                       KILN_NEW_ARRAY(clustering->arena, group, clustering->count)};
  for (int position = 0; position < clustering->count; position++) {
    const kiln_member *member = &clustering->members[position];
    state.groups[position] = (group){.size = member->role == KILN_ROLE_INSIDE,
                                     .scope = member->scope,
                                     .accesses = kiln_accesses_of(clustering, position)};
    const kiln_position_list *dependencies = &clustering->dependencies[position];
    for (int i = 0; i < dependencies->count; i++) {
      int source = dependencies->items[i];
      if (!is_root(clustering, source)) kiln_dag_add_edge(state.dag, source, position);
    }
  }
  return state;
}

static bool are_compatible(const contraction *state, int from, int to) {
  const kiln_clustering *clustering = state->clustering;
  const kiln_flags *flags = clustering->clusterer->flags;
  const group *first = &state->groups[from];
  const group *second = &state->groups[to];
  if (first->size + second->size > flags->max_cluster_size) return false;
  if (first->scope != 0 && second->scope != 0 && first->scope != second->scope) return false;
  if (clustering->members[from].liveness != clustering->members[to].liveness &&
      !flags->disable_deadness_safety_checks_for_debugging) {
    return false;
  }
  return flags->disable_resource_variable_safety_checks_for_debugging ||
         kiln_accesses_may_join(clustering, &first->accesses, &second->accesses);
}

static bool try_to_merge(contraction *state, int source, int target) {
  const kiln_member *members = state->clustering->members;
  if (members[source].role == KILN_ROLE_OUTSIDE || members[target].role == KILN_ROLE_OUTSIDE) {
    return false;
  }
  int from = kiln_dag_leader(state->dag, source);
  int to = kiln_dag_leader(state->dag, target);
  if (from == to || !are_compatible(state, from, to)) return false;
  if (!kiln_dag_contract(state->dag, from, to)) return false;

  group *merged = &state->groups[from];
  const group *absorbed = &state->groups[to];
  merged->size += absorbed->size;
  if (merged->scope == 0) merged->scope = absorbed->scope;
  kiln_arena *arena = state->clustering->arena;
  kiln_join_positions(arena, &merged->accesses.reads, absorbed->accesses.reads);
  kiln_join_positions(arena, &merged->accesses.writes, absorbed->accesses.writes);
  return true;
}

static bool leads_into_mask(const kiln_clustering *clustering, int source, int target) {
  const kiln_node *from = clustering->members[source].node;
  const kiln_node *to = clustering->members[target].node;
  return to->result_count == 1 && kiln_is_position_mask(to->results) &&
         (from->result_count != 1 || !kiln_is_position_mask(from->results));
}

static bool sweep(contraction *state, bool enters_masks) {
  const kiln_clustering *clustering = state->clustering;
  bool has_merged = false;
  for (int position = 0; position < clustering->count; position++) {
    const kiln_position_list *dependencies = &clustering->dependencies[position];
    for (int i = 0; i < dependencies->count; i++) {
      if (!enters_masks && leads_into_mask(clustering, dependencies->items[i], position)) continue;
      has_merged |= try_to_merge(state, dependencies->items[i], position);
    }
  }
  return has_merged;
}

static void list_groups(const contraction *state) {
  kiln_clustering *clustering = state->clustering;
  kiln_arena *arena = clustering->arena;
  kiln_position_list roots = {0};
  kiln_position_list *by_leader = KILN_NEW_ARRAY(arena, kiln_position_list, clustering->count);
  for (int position = 0; position < clustering->count; position++) {
    int leader = kiln_dag_leader(state->dag, position);
    clustering->members[position].group = leader;
    kiln_position_list *list = is_root(clustering, position) ? &roots : &by_leader[leader];
    KILN_APPEND(arena, list, position);
  }
  if (roots.count > 0) KILN_APPEND(arena, &clustering->groups, roots);
  for (int at = kiln_dag_next(state->dag, -1); at >= 0; at = kiln_dag_next(state->dag, at)) {
    if (by_leader[at].count > 0) KILN_APPEND(arena, &clustering->groups, by_leader[at]);
  }
}

void kiln_contract(kiln_clustering *clustering) {
  contraction state = begin(clustering);
  /* A position mask joins its reader before it may join its sources, so that it is never stored. */
  sweep(&state, false);
  while (sweep(&state, true)) {
  }
  list_groups(&state);
}
