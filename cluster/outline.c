/* Moves each cluster's nodes into a function of their own, and calls it in their place. Nothing is
   inferred again, so requirements stay with the outer function. */
#include "cluster/clustering.h"
#include "graph/builder.h"

typedef struct outliner {
  kiln_clustering *clustering;
  const kiln_position_list *group;
  kiln_builder body;
  kiln_map inner_values; /* By the id of an outer value: its argument or its copy. */
  kiln_value_list arguments;
} outliner;

static kiln_member *member_at(const outliner *state, int i) {
  return &state->clustering->members[state->group->items[i]];
}

static bool is_in_group(const outliner *state, const kiln_value *value) {
  return kiln_producer(state->clustering, value)->group == member_at(state, 0)->group;
}

/* Whether a value exists before the cluster op runs. */
static bool is_ready(const outliner *state, const kiln_value *value) {
  return !is_in_group(state, value) ||
         kiln_producer(state->clustering, value)->role == KILN_ROLE_BEFORE;
}

static void **slot_of(kiln_map *map, const kiln_value *value) {
  return kiln_map_slot(map, &value->id, sizeof value->id);
}

/* All that the group needs from elsewhere and that could be late or dead. */
static kiln_value_list awaited_by_group(const outliner *state) {
  kiln_arena *arena = state->clustering->arena;
  kiln_map seen = {arena};
  kiln_value_list awaited = {0};
  for (int i = 0; i < state->group->count; i++) {
    const kiln_node *node = member_at(state, i)->node;
    for (int j = 0; j < kiln_awaited_count(node); j++) {
      kiln_value *value = *kiln_awaited(node, j);
      bool is_always_there = kiln_is_leaf(value->node) && value->node->after.count == 0;
      if (is_always_there || is_in_group(state, value) || *slot_of(&seen, value) != NULL) continue;
      *slot_of(&seen, value) = value;
      KILN_APPEND(arena, &awaited, value);
    }
  }
  return awaited;
}

/* A hoisted node that waited for a part of the cluster now waits for all that the cluster does. */
static void hoist(const outliner *state, kiln_node *node, const kiln_value_list *awaited) {
  for (int i = 0; i < node->after.count; i++) {
    if (is_ready(state, node->after.items[i])) continue;
    void *items =
        kiln_arena_copy(&state->clustering->function->module->arena, (const void *)awaited->items,
                        awaited->count, sizeof(kiln_value *));
    node->after = (kiln_value_list){(kiln_value **)items, awaited->count, awaited->count};
  }
}

/* What a body gets from outside, in the order that it declares them. */
typedef enum source_kind { TENSOR, VARIABLE, COPY, SOURCE_KIND_COUNT } source_kind;

static source_kind kind_of(const kiln_value *value) {
  if (kiln_is_copied(value->node)) return COPY;
  return value->node->op == KILN_OP_READ ? VARIABLE : TENSOR;
}

static kiln_value *bring_in(outliner *state, kiln_value *value) {
  if (kind_of(value) == COPY) {
    state->body.provenance = value->node->provenance;
    return kiln_build(&state->body, value->node->op, NULL, 0, value->node->attributes);
  }
  KILN_APPEND(state->clustering->arena, &state->arguments, value);
  return kiln_input(&state->body, NULL, &value->type);
}

static void bring_in_all(outliner *state, source_kind kind) {
  for (int i = 0; i < state->group->count; i++) {
    const kiln_member *member = member_at(state, i);
    if (member->role != KILN_ROLE_INSIDE) continue;
    for (int j = 0; j < member->node->operands.count; j++) {
      kiln_value *operand = kiln_operand(member->node, j);
      if (!is_ready(state, operand) || kind_of(operand) != kind) continue;
      void **inner = slot_of(&state->inner_values, operand);
      if (*inner == NULL) *inner = bring_in(state, operand);
    }
  }
}

/* A body is pure, so it needs no control edges. */
static void move_in(outliner *state, kiln_node *node) {
  for (int i = 0; i < node->operands.count; i++) {
    kiln_value **operand = &node->operands.items[i];
    if (is_ready(state, *operand)) *operand = *slot_of(&state->inner_values, *operand);
  }
  node->after = (kiln_value_list){0};
  KILN_APPEND(&kiln_builder_module(&state->body)->arena, &state->body.function->nodes, node);
  for (int i = 0; i < node->result_count; i++) {
    kiln_value *result = &node->results[i];
    if (state->clustering->clusterer->escapes[result->id]) kiln_output(&state->body, NULL, result);
  }
}

static void replace(const kiln_clusterer *clusterer, kiln_value **value) {
  kiln_value *replacement = clusterer->replacements[(*value)->id];
  if (replacement != NULL) *value = replacement;
}

static void rewire(const kiln_clusterer *clusterer, const kiln_node *node) {
  for (int i = 0; i < kiln_awaited_count(node); i++) {
    replace(clusterer, kiln_awaited(node, i));
  }
}

static void call_body(outliner *state, kiln_builder *outer) {
  kiln_clustering *clustering = state->clustering;
  const kiln_value_list *results = &state->body.function->outputs;
  kiln_type *types = KILN_NEW_ARRAY(clustering->arena, kiln_type, results->count);
  for (int i = 0; i < results->count; i++) {
    types[i] = results->items[i]->type;
  }
  kiln_node_spec spec = {KILN_OP_CLUSTER,
                         state->arguments.items,
                         state->arguments.count,
                         .regions = &state->body.function,
                         .region_count = 1,
                         .result_types = types,
                         .result_count = results->count};
  kiln_node *call = kiln_build_node(outer, &spec);
  rewire(clustering->clusterer, call);
  for (int i = 0; i < results->count; i++) {
    clustering->clusterer->replacements[results->items[i]->id] = &call->results[i];
  }
}

static void keep_nodes(kiln_clustering *clustering, const kiln_position_list *group,
                       kiln_role role) {
  kiln_function *function = clustering->function;
  for (int i = 0; i < group->count; i++) {
    const kiln_member *member = &clustering->members[group->items[i]];
    if (member->role != role) continue;
    rewire(clustering->clusterer, member->node);
    KILN_APPEND(&function->module->arena, &function->nodes, member->node);
  }
}

static void outline_group(kiln_clustering *clustering, const kiln_position_list *group,
                          kiln_function *body) {
  outliner state = {clustering, group, {body}, {clustering->arena}};
  kiln_value_list awaited = awaited_by_group(&state);
  for (source_kind kind = 0; kind < SOURCE_KIND_COUNT; kind++) {
    bring_in_all(&state, kind);
  }

  kiln_builder outer = {clustering->function};
  for (int i = 0; i < awaited.count; i++) {
    kiln_value *value = awaited.items[i];
    bool is_argument = kind_of(value) != COPY && *slot_of(&state.inner_values, value) != NULL;
    if (!is_argument) KILN_APPEND(clustering->arena, &outer.after, value);
  }
  kiln_origins *origins = &outer.provenance.origins;
  for (int i = 0; i < group->count; i++) {
    const kiln_member *member = member_at(&state, i);
    if (member->role == KILN_ROLE_BEFORE) hoist(&state, member->node, &awaited);
    if (member->role != KILN_ROLE_INSIDE) continue;
    *origins = kiln_origins_join(&body->module->arena, *origins, member->node->provenance.origins);
    move_in(&state, member->node);
  }

  keep_nodes(clustering, group, KILN_ROLE_BEFORE);
  call_body(&state, &outer);
  keep_nodes(clustering, group, KILN_ROLE_AFTER);
}

/* An empty body for each cluster, by group, numbered by its first member. */
static kiln_function **create_bodies(const kiln_clustering *clustering) {
  kiln_clusterer *clusterer = clustering->clusterer;
  kiln_function **bodies = KILN_NEW_ARRAY(clustering->arena, kiln_function *, clustering->count);
  for (int position = 0; position < clustering->count; position++) {
    const kiln_member *member = &clustering->members[position];
    if (member->role != KILN_ROLE_INSIDE || bodies[member->group] != NULL) continue;
    const char *name = kiln_format(clustering->arena, "cluster_%d", clusterer->cluster_count++);
    bodies[member->group] = kiln_function_create(clusterer->module, name);
  }
  return bodies;
}

/* Constants that only bodies used have no part left in the outer function. */
static void drop_unused_copies(const kiln_clustering *clustering) {
  kiln_function *function = clustering->function;
  kiln_node_list *nodes = &function->nodes;
  kiln_map used = {clustering->arena};
  for (int i = 0; i < function->outputs.count; i++) {
    *slot_of(&used, function->outputs.items[i]) = function;
  }
  for (int i = 0; i < nodes->count; i++) {
    for (int j = 0; j < kiln_awaited_count(nodes->items[i]); j++) {
      *slot_of(&used, *kiln_awaited(nodes->items[i], j)) = function;
    }
  }
  int kept = 0;
  for (int i = 0; i < nodes->count; i++) {
    kiln_node *node = nodes->items[i];
    if (!kiln_is_copied(node) || *slot_of(&used, node->results) != NULL) {
      nodes->items[kept++] = node;
    }
  }
  nodes->count = kept;
}

void kiln_outline(kiln_clustering *clustering) {
  kiln_function *function = clustering->function;
  kiln_function **bodies = create_bodies(clustering);
  function->nodes = (kiln_node_list){0};
  for (int i = 0; i < clustering->groups.count; i++) {
    const kiln_position_list *group = &clustering->groups.items[i];
    kiln_function *body = bodies[clustering->members[group->items[0]].group];
    if (body != NULL) {
      outline_group(clustering, group, body);
    } else {
      keep_nodes(clustering, group, KILN_ROLE_OUTSIDE);
    }
  }
  for (int i = 0; i < function->outputs.count; i++) {
    replace(clustering->clusterer, &function->outputs.items[i]);
  }
  drop_unused_copies(clustering);
}
