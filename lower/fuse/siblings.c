/* An anchor joins an earlier one if their template allows it, both read one value at the same
   index, and it can move up to the earlier one's place. Only nodes that would be fused into it move
   with it, so no stored value lives longer, and it can never depend on its sibling. */
#include "lower/fuse/siblings.h"

#include <stdlib.h>

#include "lower/fuse/template.h"

/* These keep the search linear in the size of the function. */
enum { MAX_SETS_TRIED = 16, MAX_VISITED_NODES = 32 };

typedef struct placement {
  kiln_node *node;
  int position; /* In the function. */
  /* The key that nodes are sorted by. It starts as 2 * position + 1. Siblings share the first
     one's, and the nodes that move up with them take that less 1, so they sort just before. */
  int place;
  bool is_live;
  const kiln_node *user; /* One of the live nodes that read it. */
  bool is_shared;        /* It has another such user, or is an output. */
} placement;

typedef KILN_LIST(placement *) placement_list;

typedef struct sibling_set {
  kiln_node_list members;
  int place;
  placement_list sources;
} sibling_set;

typedef struct search {
  const kiln_fusion *fusion;
  kiln_map placements; /* By node id. */
  KILN_LIST(sibling_set) sets;
  int visits_left;
} search;

static placement *placement_of(const search *state, const kiln_node *node) {
  return kiln_map_find(&state->placements, &node->id, sizeof node->id);
}

/* Preparation leaves behind the nodes that it has replaced, and those are no users. */
static void find_users(const search *state, const kiln_function *function) {
  for (int i = 0; i < function->outputs.count; i++) {
    placement *output = placement_of(state, function->outputs.items[i]->node);
    output->is_live = output->is_shared = true;
  }
  for (int i = function->nodes.count - 1; i >= 0; i--) {
    const kiln_node *node = function->nodes.items[i];
    if (!placement_of(state, node)->is_live) continue;
    for (int j = 0; j < node->operands.count; j++) {
      placement *operand = placement_of(state, kiln_operand(node, j)->node);
      operand->is_shared |= operand->user != NULL && operand->user != node;
      operand->user = node;
      operand->is_live = true;
    }
  }
}

static bool is_fused_into_its_user(const placement *placed) {
  return !placed->is_shared && kiln_op_has(placed->node->op, KILN_ELEMENTWISE);
}

/* Adds the values that are read, element for element, to compute `value`. */
static void find_sources(search *state, const kiln_value *value, placement_list *sources) {
  placement *placed = placement_of(state, value->node);
  if (!is_fused_into_its_user(placed) || --state->visits_left < 0) {
    KILN_APPEND(state->fusion->scratch, sources, placed);
    return;
  }
  for (int i = 0; i < value->node->operands.count; i++) {
    const kiln_value *operand = kiln_operand(value->node, i);
    if (kiln_shape_equal(&operand->type.shape, &value->type.shape)) {
      find_sources(state, operand, sources);
    }
  }
}

/* The results of siblings count as one source, so that the reductions of their partial results are
   siblings too. */
static bool share_a_source(const placement_list *first, const placement_list *second) {
  for (int i = 0; i < first->count; i++) {
    for (int j = 0; j < second->count; j++) {
      if (first->items[i]->place == second->items[j]->place) return true;
    }
  }
  return false;
}

/* Lists the nodes that must move for `node` to run at `place`. False if one of them cannot. */
static bool find_movers(search *state, const kiln_node *node, int place, placement_list *movers) {
  for (int i = 0; i < node->operands.count; i++) {
    placement *operand = placement_of(state, kiln_operand(node, i)->node);
    if (operand->place < place) continue;
    bool can_move = operand->node->op == KILN_OP_CONSTANT || is_fused_into_its_user(operand);
    if (!can_move || --state->visits_left < 0) return false;
    KILN_APPEND(state->fusion->scratch, movers, operand);
    if (!find_movers(state, operand->node, place, movers)) return false;
  }
  return true;
}

static bool join(search *state, sibling_set *earlier, placement *anchor,
                 const placement_list *sources) {
  const kiln_fusion *fusion = state->fusion;
  const kiln_template *template = fusion->anchor_template(anchor->node);
  if (fusion->anchor_template(earlier->members.items[0]) != template ||
      !template->takes_sibling(fusion, &earlier->members, anchor->node) ||
      !share_a_source(&earlier->sources, sources)) {
    return false;
  }
  placement_list movers = {0};
  state->visits_left = MAX_VISITED_NODES;
  if (!find_movers(state, anchor->node, earlier->place, &movers)) return false;
  for (int i = 0; i < movers.count; i++) {
    movers.items[i]->place = earlier->place - 1;
  }
  anchor->place = earlier->place;
  KILN_APPEND(fusion->scratch, &earlier->members, anchor->node);
  return true;
}

static void find_siblings(search *state, placement *anchor) {
  sibling_set own = {.place = anchor->place};
  state->visits_left = MAX_VISITED_NODES;
  find_sources(state, kiln_operand(anchor->node, 0), &own.sources);
  int count = state->sets.count;
  for (int i = count - 1; i >= 0 && i >= count - MAX_SETS_TRIED; i--) {
    if (join(state, &state->sets.items[i], anchor, &own.sources)) return;
  }
  KILN_APPEND(state->fusion->scratch, &own.members, anchor->node);
  KILN_APPEND(state->fusion->scratch, &state->sets, own);
}

static int compare_placements(const void *left, const void *right) {
  const placement *first = left;
  const placement *second = right;
  if (first->place != second->place) return first->place - second->place;
  return first->position - second->position;
}

static kiln_node_groups list_groups(kiln_arena *arena, placement *placements, int count) {
  if (count > 0) qsort(placements, count, sizeof *placements, compare_placements);
  kiln_node_groups groups = {0};
  for (int i = 0; i < count; i++) {
    int place = placements[i].place;
    bool is_sibling = i > 0 && place % 2 == 1 && place == placements[i - 1].place;
    if (!is_sibling) KILN_APPEND(arena, &groups, (kiln_node_list){0});
    KILN_APPEND(arena, &groups.items[groups.count - 1], placements[i].node);
  }
  return groups;
}

kiln_node_groups kiln_group_siblings(const kiln_fusion *fusion, const kiln_function *function) {
  search state = {fusion, {fusion->scratch}};
  int count = function->nodes.count;
  placement *placements = KILN_NEW_ARRAY(fusion->scratch, placement, count);
  for (int i = 0; i < count; i++) {
    kiln_node *node = function->nodes.items[i];
    placements[i] = (placement){node, i, 2 * i + 1};
    *kiln_map_slot(&state.placements, &node->id, sizeof node->id) = &placements[i];
  }
  find_users(&state, function);
  for (int i = 0; i < count; i++) {
    const kiln_template *template = fusion->anchor_template(placements[i].node);
    if (placements[i].is_live && template != NULL && template->takes_sibling != NULL) {
      find_siblings(&state, &placements[i]);
    }
  }
  return list_groups(fusion->scratch, placements, count);
}
