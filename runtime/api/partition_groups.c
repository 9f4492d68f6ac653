#include "runtime/api/partition_groups.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cluster/cycles.h"

/* Kiln moves the channels last on the way into a group, and back on the way out. With two thin
   convolutions that makes it a quarter slower than ONNX Runtime, and with three about as fast. */
enum { MIN_THIN_CONVOLUTIONS = 3 };

typedef struct grouping {
  kiln_arena *arena;
  onnx_survey *survey;
  const kiln_flags *flags;
  kiln_dag *dag;
} grouping;

static bool is_taken(const onnx_surveyed_node *node) {
  return node->refusal.reason == NULL;
}

static void decline(onnx_surveyed_node *node, const char *reason) {
  if (is_taken(node)) node->refusal.reason = reason;
}

/* Candidates */

static void apply_op_lists(kiln_arena *arena, const kiln_flags *flags, onnx_surveyed_node *node) {
  for (int i = 0; i < node->ops.count && is_taken(node); i++) {
    const char *op = node->ops.items[i];
    if (kiln_flag_list_has(&flags->cluster_exclude_ops, op)) {
      node->refusal =
          (kiln_refusal){kiln_format(arena, "--cluster_exclude_ops lists %s", op), true};
    } else if (flags->ops_to_cluster.count > 0 && !kiln_flag_list_has(&flags->ops_to_cluster, op)) {
      node->refusal = (kiln_refusal){kiln_format(arena, "--ops_to_cluster lacks %s", op), true};
    }
  }
}

static bool dequantizes(const onnx_surveyed_node *node) {
  return strcmp(node->stored->op, "DequantizeLinear") == 0;
}

/* An op between DequantizeLinear and QuantizeLinear is one integer op to a runtime that sees all
   three, and a slow float op to one that does not. */
static bool are_tied(const onnx_surveyed_node *producer, const onnx_surveyed_node *consumer) {
  return dequantizes(producer) || strcmp(consumer->stored->op, "QuantizeLinear") == 0;
}

static void keep_ties_with_host(onnx_survey *survey) {
  static const char reason[] = "it is part of a quantized op that stays with the host";
  for (int i = 0; i < survey->node_count; i++) {
    onnx_surveyed_node *node = &survey->nodes[i];
    for (int j = 0; j < node->producers.count; j++) {
      const onnx_surveyed_node *producer = &survey->nodes[node->producers.items[j]];
      if (!is_taken(producer) && are_tied(producer, node)) decline(node, reason);
    }
    for (int j = 0; j < node->producers.count && !is_taken(node); j++) {
      onnx_surveyed_node *producer = &survey->nodes[node->producers.items[j]];
      if (dequantizes(producer)) decline(producer, reason);
    }
  }
}

/* Contraction */

static kiln_dag *make_dag(kiln_arena *arena, const onnx_survey *survey) {
  kiln_dag *dag = kiln_dag_create(arena, survey->node_count);
  for (int i = 0; i < survey->node_count; i++) {
    const kiln_position_list *producers = &survey->nodes[i].producers;
    for (int j = 0; j < producers->count; j++) {
      kiln_dag_add_edge(dag, producers->items[j], i);
    }
  }
  return dag;
}

static bool try_to_merge(const grouping *state, int source, int target, bool ties_only) {
  const onnx_surveyed_node *producer = &state->survey->nodes[source];
  const onnx_surveyed_node *consumer = &state->survey->nodes[target];
  if (!is_taken(producer) || !is_taken(consumer)) return false;
  if (ties_only && !are_tied(producer, consumer)) return false;
  int from = kiln_dag_leader(state->dag, source);
  int to = kiln_dag_leader(state->dag, target);
  return from != to && kiln_dag_contract(state->dag, from, to);
}

static bool sweep(const grouping *state, bool ties_only) {
  bool has_merged = false;
  for (int i = 0; i < state->survey->node_count; i++) {
    const kiln_position_list *producers = &state->survey->nodes[i].producers;
    for (int j = 0; j < producers->count; j++) {
      has_merged |= try_to_merge(state, producers->items[j], i, ties_only);
    }
  }
  return has_merged;
}

/* Groups */

typedef KILN_LIST(size_t) member_list;

static member_list *members_by_leader(const grouping *state) {
  member_list *members = KILN_NEW_ARRAY(state->arena, member_list, state->survey->node_count);
  for (int i = 0; i < state->survey->node_count; i++) {
    member_list *list = &members[kiln_dag_leader(state->dag, i)];
    if (is_taken(&state->survey->nodes[i])) KILN_APPEND(state->arena, list, i);
  }
  return members;
}

/* The set of names that are needed outside the group that gives them. */
static kiln_map find_crossings(const grouping *state) {
  const onnx_survey *survey = state->survey;
  kiln_map crossings = {state->arena};
  for (size_t i = 0; i < survey->stored->graph->n_outputs; i++) {
    *kiln_map_name_slot(&crossings, survey->stored->graph->outputs[i]->name) = state->dag;
  }
  for (int i = 0; i < survey->node_count; i++) {
    const onnx_surveyed_node *node = &survey->nodes[i];
    for (int j = 0; j < node->producers.count; j++) {
      int producer = node->producers.items[j];
      if (kiln_dag_leader(state->dag, producer) == kiln_dag_leader(state->dag, i)) continue;
      *kiln_map_name_slot(&crossings, node->received.items[j]) = state->dag;
    }
  }
  return crossings;
}

static kiln_found_group describe(const grouping *state, const member_list *members,
                                 const kiln_map *crossings) {
  kiln_found_group found = {{members->items, members->count}};
  for (int i = 0; i < members->count; i++) {
    const Kiln__OnnxNode *stored = state->survey->nodes[members->items[i]].stored;
    for (size_t j = 0; j < stored->n_outputs; j++) {
      if (kiln_map_find_name(crossings, stored->outputs[j]) == NULL) continue;
      KILN_APPEND(state->arena, &found.outputs, stored->outputs[j]);
    }
  }
  return found;
}

/* Short of a contraction, Kiln gains by fusing ops, and the host does as well with one alone. */
static const char *reason_to_decline(const grouping *state, const kiln_found_group *found) {
  if (found->outputs.count == 0) return "nothing uses what its group gives";
  int64_t counts[ONNX_HEAVY + 1] = {0};
  for (size_t i = 0; i < found->group.node_count; i++) {
    counts[state->survey->nodes[found->group.nodes[i]].effort]++;
  }
  int64_t thin_count = counts[ONNX_THIN_CONVOLUTION];
  if (state->flags->min_group_size == 0 || counts[ONNX_HEAVY] > 0) return NULL;
  if (thin_count >= MIN_THIN_CONVOLUTIONS) return NULL;
  if (thin_count > 0)
    return "its group's convolutions are too small to pay for a change of state_table";
  int64_t working_count = counts[ONNX_LIGHT];
  if (working_count >= state->flags->min_group_size) return NULL;
  return kiln_format(state->arena,
                     "%" PRId64 " of its group's nodes compute, and --min_group_size is %" PRId64,
                     working_count, state->flags->min_group_size);
}

static int compare_groups(const void *left, const void *right) {
  const kiln_group *first = &((const kiln_found_group *)left)->group;
  const kiln_group *second = &((const kiln_found_group *)right)->group;
  if (first->node_count == second->node_count) return first->nodes[0] < second->nodes[0] ? -1 : 1;
  return first->node_count > second->node_count ? -1 : 1;
}

static kiln_found_group_list list_groups(const grouping *state) {
  const member_list *members = members_by_leader(state);
  kiln_map crossings = find_crossings(state);
  kiln_found_group_list groups = {0};
  for (int leader = 0; leader < state->survey->node_count; leader++) {
    if (members[leader].count == 0) continue;
    kiln_found_group found = describe(state, &members[leader], &crossings);
    const char *reason = reason_to_decline(state, &found);
    if (reason == NULL) KILN_APPEND(state->arena, &groups, found);
    for (int i = 0; reason != NULL && i < members[leader].count; i++) {
      decline(&state->survey->nodes[members[leader].items[i]], reason);
    }
  }
  if (groups.count > 1) qsort(groups.items, groups.count, sizeof *groups.items, compare_groups);
  return groups;
}

kiln_found_group_list kiln_find_groups(kiln_arena *arena, onnx_survey *survey,
                                       const kiln_flags *flags) {
  for (int i = 0; i < survey->node_count; i++) {
    apply_op_lists(arena, flags, &survey->nodes[i]);
  }
  keep_ties_with_host(survey);
  grouping state = {arena, survey, flags, make_dag(arena, survey)};
  sweep(&state, true);
  while (sweep(&state, false)) {
  }
  return list_groups(&state);
}
