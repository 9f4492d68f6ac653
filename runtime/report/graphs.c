#include "runtime/report/graphs.h"

#include "runtime/report/json.h"

typedef struct flow {
  kiln_arena *arena;
  const kiln_node_code *code;
  kiln_map *writers;             /* By value. Several kernels may each write a part of one. */
  json_t *nodes;                 /* Those of the graph in hand. */
  const kiln_node_code *cluster; /* The one whose body is in hand, or NULL. */
} flow;

/* A node of the report, as it is written. */
typedef struct flow_node {
  const char *id;
  json_t *object;
  json_t *inputs;
  kiln_map linked; /* The ids in `inputs`, and its own. */
} flow_node;

/* The ids of the nodes that write a value. */
static kiln_name_list *writers_of(const flow *state, const kiln_value *value) {
  void **writers = kiln_map_slot(state->writers, &value->id, sizeof value->id);
  if (*writers == NULL) *writers = KILN_NEW(state->arena, kiln_name_list);
  return *writers;
}

static flow_node add_node(const flow *state, const char *id, const char *kind) {
  flow_node added = {id, kiln_add_object(state->nodes), .linked = {state->arena}};
  kiln_set_text(state->arena, added.object, "id", id);
  kiln_set_text(state->arena, added.object, "kind", kind);
  added.inputs = kiln_set_json(added.object, "inputs", json_array());
  *kiln_map_name_slot(&added.linked, id) = added.object;
  return added;
}

static void link_from(flow_node *reader, const kiln_name_list *writers) {
  for (int i = 0; i < writers->count; i++) {
    void **link = kiln_map_name_slot(&reader->linked, writers->items[i]);
    if (*link == NULL) *link = kiln_add_json(reader->inputs, json_string(writers->items[i]));
  }
}

static void link_from_values(const flow *state, flow_node *reader, const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    link_from(reader, writers_of(state, values->items[i]));
  }
}

/* Inputs, outputs and variables */

static flow_node add_port(const flow *state, const char *id, const char *kind, const char *name,
                          const kiln_value *value) {
  flow_node port = add_node(state, id, kind);
  kiln_set_text(state->arena, port.object, "name", name == NULL ? "" : name);
  kiln_set_type(state->arena, port.object, &value->type);
  kiln_begin_origins(state->arena, port.object);
  return port;
}

static void add_source(const flow *state, const char *kind, const char *name,
                       const kiln_value *value) {
  const char *id = kiln_node_id(state->arena, value->node);
  add_port(state, id, kind, name, value);
  KILN_APPEND(state->arena, writers_of(state, value), id);
}

/* `owner` is the If or While that holds the function, or NULL for an entry. */
static const char *input_name(kiln_arena *arena, const kiln_function *function,
                              const kiln_node *owner, int position) {
  if (owner == NULL) return function->inputs.items[position]->node->attributes->name;
  int carried = owner->op == KILN_OP_WHILE ? owner->result_count : 0;
  return position < carried ? kiln_format(arena, "carried %d", position)
                            : kiln_format(arena, "captured %d", position - carried);
}

static const char *output_name(kiln_arena *arena, const kiln_function *function,
                               const kiln_node *owner, int position) {
  if (owner == NULL) {
    return position < function->output_names.count ? function->output_names.items[position] : NULL;
  }
  if (owner->op != KILN_OP_WHILE) return kiln_format(arena, "result %d", position);
  return position == 0 ? "condition" : kiln_format(arena, "carried %d", position - 1);
}

/* Compiled clusters */

static void add_pipeline(const flow *state, const kiln_node *cluster, int position,
                         kiln_name_list **writers_by_buffer) {
  const kiln_node_code *code = &state->code[cluster->id];
  const kiln_schedule *schedule = code->cluster->schedule;
  const kiln_pipeline *pipeline = &schedule->pipelines.items[position];
  flow_node added = add_node(state, kiln_pipeline_id(state->arena, cluster, position), "kernel");
  kiln_name_pipeline(state->arena, added.object, pipeline);
  const kiln_kernel_call *last = &pipeline->calls.items[pipeline->calls.count - 1];
  kiln_set_type(state->arena, added.object, kiln_stage_result_type(schedule, last));
  kiln_set_text(state->arena, added.object, "cluster", code->cluster_name);
  kiln_set_count(added.object, "pipeline", position);
  for (int i = 0; i < pipeline->calls.count; i++) {
    const kiln_kernel_call *stage = &pipeline->calls.items[i];
    for (int j = 0; j < stage->buffers.count; j++) {
      kiln_name_list *writers = writers_by_buffer[stage->buffers.items[j]];
      kiln_buffer_use use = kiln_loop_kernel_use(stage->kernel, j);
      if (use.is_read) link_from(&added, writers);
      /* Whoever reads it later reaches the earlier writers through this one. */
      if (use.is_read && use.is_written) *writers = (kiln_name_list){0};
      if (use.is_written) KILN_APPEND(state->arena, writers, added.id);
    }
  }
}

static kiln_name_list *writers_of_buffer(const flow *state, const kiln_node *cluster,
                                         const kiln_storage *buffer) {
  if (buffer->kind == KILN_STORAGE_INPUT) {
    return writers_of(state, kiln_operand(cluster, buffer->position));
  }
  if (buffer->kind == KILN_STORAGE_OUTPUT) {
    return writers_of(state, &cluster->results[buffer->position]);
  }
  return KILN_NEW(state->arena, kiln_name_list);
}

static void add_pipelines(const flow *state, const kiln_node *cluster) {
  const kiln_schedule *schedule = state->code[cluster->id].cluster->schedule;
  kiln_name_list **writers =
      KILN_NEW_ARRAY(state->arena, kiln_name_list *, schedule->buffers.count);
  for (int i = 0; i < schedule->buffers.count; i++) {
    writers[i] = writers_of_buffer(state, cluster, &schedule->buffers.items[i]);
  }
  for (int i = 0; i < schedule->pipelines.count; i++) {
    add_pipeline(state, cluster, i, writers);
  }
}

/* All that runs op by op */

static void add_nodes(const flow *state, const kiln_function *function);
static void add_graph(flow state, json_t *graphs, const char *name, const kiln_function *function,
                      const kiln_node *owner);

static void add_cluster_body(flow state, const kiln_node *cluster) {
  const kiln_function *body = cluster->regions.items[0];
  for (int i = 0; i < body->inputs.count; i++) {
    *writers_of(&state, body->inputs.items[i]) = *writers_of(&state, kiln_operand(cluster, i));
  }
  state.cluster = &state.code[cluster->id];
  add_nodes(&state, body);
  for (int i = 0; i < body->outputs.count; i++) {
    *writers_of(&state, &cluster->results[i]) = *writers_of(&state, body->outputs.items[i]);
  }
}

static const char *reason_for(const flow *state, const kiln_node *node) {
  if (state->cluster == NULL) return kiln_outside_reason(node);
  if (state->cluster->failure == NULL) return "its cluster has not been compiled";
  return kiln_format(state->arena, "its cluster did not compile: %s", state->cluster->failure);
}

static void add_regions(const flow *state, json_t *object, const kiln_node *node) {
  static const char *const arms[] = {"then", "else"};
  json_t *regions = kiln_set_json(object, "regions", json_array());
  for (int i = 0; i < node->regions.count; i++) {
    const char *name = node->op == KILN_OP_IF ? arms[i] : "body";
    add_graph(*state, regions, name, node->regions.items[i], node);
  }
}

static void add_op(const flow *state, const kiln_node *node) {
  kiln_arena *arena = state->arena;
  const char *kind = node->on_onednn ? "onednn" : "primitive";
  flow_node added = add_node(state, kiln_node_id(arena, node), kind);
  link_from_values(state, &added, &node->operands);
  link_from_values(state, &added, &node->after);
  for (int i = 0; i < node->result_count; i++) {
    KILN_APPEND(arena, writers_of(state, &node->results[i]), added.id);
  }
  kiln_set_text(arena, added.object, "name", kiln_op_name(node->op));
  kiln_set_type(arena, added.object, node->result_count == 0 ? NULL : &node->results[0].type);
  kiln_set_origins(arena, added.object, node->provenance.origins);
  kiln_set_text(arena, added.object, "reason", reason_for(state, node));
  if (state->cluster != NULL) {
    kiln_set_text(arena, added.object, "cluster", state->cluster->cluster_name);
  }
  if (node->regions.count > 0) add_regions(state, added.object, node);
}

static void add_nodes(const flow *state, const kiln_function *function) {
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    if (node->op == KILN_OP_INPUT || node->op == KILN_OP_CONSTANT) continue;
    if (node->op == KILN_OP_VARIABLE) {
      add_source(state, "variable", node->attributes->name, node->results);
    } else if (node->op != KILN_OP_CLUSTER) {
      add_op(state, node);
    } else if (state->code[node->id].cluster != NULL) {
      add_pipelines(state, node);
    } else {
      add_cluster_body(*state, node);
    }
  }
}

static void add_graph(flow state, json_t *graphs, const char *name, const kiln_function *function,
                      const kiln_node *owner) {
  kiln_arena *arena = state.arena;
  json_t *graph = kiln_add_object(graphs);
  kiln_set_text(arena, graph, "name", name);
  state.nodes = kiln_set_json(graph, "nodes", json_array());
  for (int i = 0; i < function->inputs.count; i++) {
    add_source(&state, "input", input_name(arena, function, owner, i), function->inputs.items[i]);
  }
  add_nodes(&state, function);
  for (int i = 0; i < function->outputs.count; i++) {
    /* A value belongs to one function, which may give it more than once. */
    const kiln_value *value = function->outputs.items[i];
    const char *id = kiln_format(arena, "out%d_%d", value->id, i);
    flow_node output =
        add_port(&state, id, "output", output_name(arena, function, owner, i), value);
    link_from(&output, writers_of(&state, value));
  }
}

void kiln_describe_flow(kiln_arena *arena, json_t *graphs, const kiln_module *module,
                        const kiln_node_code *code) {
  flow state = {arena, code, &(kiln_map){arena}};
  for (int i = 0; i < module->entries.count; i++) {
    add_graph(state, graphs, module->entries.items[i]->name, module->entries.items[i], NULL);
  }
}
