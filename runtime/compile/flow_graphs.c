/* Finds how data flows between the things that run, for the report's "graphs". */
#include "runtime/compile/summarize.h"

typedef struct flow {
  kiln_copier *copier;
  kiln_arena *arena; /* The copier's. */
  kiln_arena *scratch;
  const kiln_node_code *code;
  kiln_name_list *writers; /* By value id. Several kernels may each write a part of one value. */
  kiln_map *links;         /* By the ids of a reader and a writer. */
  kiln_flow_graph *graph;  /* The one that nodes are added to. */
  const kiln_node_code *cluster; /* The one whose body is being added, or NULL. */
} flow;

/* The ids of the nodes that write a value. */
static kiln_name_list *writers_of(const flow *state, const kiln_value *value) {
  return &state->writers[value->id];
}

static kiln_flow_node *add_node(const flow *state, const char *id, const char *kind) {
  kiln_flow_node *added = KILN_NEW(state->arena, kiln_flow_node);
  *added = (kiln_flow_node){id, kind};
  KILN_APPEND(state->arena, &state->graph->nodes, added);
  return added;
}

static void link_from(const flow *state, kiln_flow_node *reader, const kiln_name_list *writers) {
  for (int i = 0; i < writers->count; i++) {
    const char *ids[] = {reader->id, writers->items[i]};
    if (ids[0] == ids[1]) continue;
    void **link = kiln_map_slot(state->links, (const void *)ids, sizeof ids);
    if (*link == NULL) KILN_APPEND(state->arena, &reader->inputs, writers->items[i]);
    *link = reader;
  }
}

static void link_from_values(const flow *state, kiln_flow_node *reader,
                             const kiln_value_list *values) {
  for (int i = 0; i < values->count; i++) {
    link_from(state, reader, writers_of(state, values->items[i]));
  }
}

/* Inputs, outputs and variables */

static kiln_flow_node *add_port(const flow *state, const char *id, const char *kind,
                                const char *name, const kiln_value *value) {
  kiln_flow_node *port = add_node(state, id, kind);
  port->name = kiln_copy_string(state->arena, name == NULL ? "" : name);
  port->type = kiln_copy_type(state->copier, &value->type);
  return port;
}

static void add_source(const flow *state, const char *kind, const char *name,
                       const kiln_value *value) {
  const char *id = kiln_flow_op_id(state->arena, value->node->id);
  add_port(state, id, kind, name, value);
  KILN_APPEND(state->scratch, writers_of(state, value), id);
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
  const kiln_pipeline *pipeline = &code->cluster->schedule->pipelines.items[position];
  const char *id = kiln_flow_pipeline_id(state->arena, cluster->id, position);
  kiln_flow_node *added = add_node(state, id, "kernel");
  added->pipeline = &code->cluster->pipelines[position];
  added->type = added->pipeline->calls.items[pipeline->calls.count - 1].result_type;
  added->cluster = code->cluster_name;
  for (int i = 0; i < pipeline->calls.count; i++) {
    const kiln_kernel_call *call = &pipeline->calls.items[i];
    for (int j = 0; j < call->buffers.count; j++) {
      kiln_name_list *writers = writers_by_buffer[call->buffers.items[j]];
      kiln_buffer_use use = kiln_loop_kernel_use(call->kernel, j);
      if (use.is_read) link_from(state, added, writers);
      /* Whoever reads it later reaches the earlier writers through this one. */
      if (use.is_read && use.is_written) *writers = (kiln_name_list){0};
      if (use.is_written) KILN_APPEND(state->scratch, writers, id);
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
  return KILN_NEW(state->scratch, kiln_name_list);
}

static void add_pipelines(const flow *state, const kiln_node *cluster) {
  const kiln_schedule *schedule = state->code[cluster->id].cluster->schedule;
  kiln_name_list **writers =
      KILN_NEW_ARRAY(state->scratch, kiln_name_list *, schedule->buffers.count);
  for (int i = 0; i < schedule->buffers.count; i++) {
    writers[i] = writers_of_buffer(state, cluster, &schedule->buffers.items[i]);
  }
  for (int i = 0; i < schedule->pipelines.count; i++) {
    add_pipeline(state, cluster, i, writers);
  }
}

/* All that runs op by op */

static void add_nodes(const flow *state, const kiln_function *function);
static void add_graph(flow state, kiln_flow_graph_list *graphs, const char *name,
                      const kiln_function *function, const kiln_node *owner);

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

static const char *why_uncompiled(kiln_arena *arena, const kiln_node_code *cluster) {
  if (cluster->failure == NULL) return "its cluster has not been compiled";
  return kiln_format(arena, "its cluster did not compile: %s", cluster->failure);
}

static void add_op(const flow *state, const kiln_node *node) {
  static const char *const arms[] = {"then", "else"};
  const char *kind = node->on_onednn ? "onednn" : "primitive";
  kiln_flow_node *added = add_node(state, kiln_flow_op_id(state->arena, node->id), kind);
  link_from_values(state, added, &node->operands);
  link_from_values(state, added, &node->after);
  for (int i = 0; i < node->result_count; i++) {
    KILN_APPEND(state->scratch, writers_of(state, &node->results[i]), added->id);
  }
  kiln_op_summary op = kiln_summarize_op(state->copier, node);
  added->name = kiln_op_name(op.op);
  added->type = op.type;
  added->origins = op.origins;
  added->reason = state->cluster == NULL ? op.reason : why_uncompiled(state->arena, state->cluster);
  if (state->cluster != NULL) added->cluster = state->cluster->cluster_name;
  for (int i = 0; i < node->regions.count; i++) {
    const char *name = node->op == KILN_OP_IF ? arms[i] : "body";
    add_graph(*state, &added->regions, name, node->regions.items[i], node);
  }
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

static void add_graph(flow state, kiln_flow_graph_list *graphs, const char *name,
                      const kiln_function *function, const kiln_node *owner) {
  kiln_arena *arena = state.arena;
  state.graph = KILN_NEW(arena, kiln_flow_graph);
  state.graph->name = kiln_copy_string(arena, name);
  KILN_APPEND(arena, graphs, state.graph);
  for (int i = 0; i < function->inputs.count; i++) {
    add_source(&state, "input", input_name(state.scratch, function, owner, i),
               function->inputs.items[i]);
  }
  add_nodes(&state, function);
  for (int i = 0; i < function->outputs.count; i++) {
    /* A value belongs to one function, which may give it more than once. */
    const kiln_value *value = function->outputs.items[i];
    const char *id = kiln_format(arena, "out%d_%d", value->id, i);
    kiln_flow_node *output =
        add_port(&state, id, "output", output_name(state.scratch, function, owner, i), value);
    link_from(&state, output, writers_of(&state, value));
  }
}

kiln_flow_graph_list kiln_summarize_flow(kiln_compiler *compiler, const kiln_node_code *code) {
  kiln_module *module = compiler->module;
  kiln_arena *scratch = &module->scratch;
  flow state = {
      .copier = &compiler->copier,
      .arena = compiler->copier.arena,
      .scratch = scratch,
      .code = code,
      .writers = KILN_NEW_ARRAY(scratch, kiln_name_list, module->value_count),
      .links = &(kiln_map){scratch},
  };
  kiln_flow_graph_list graphs = {0};
  for (int i = 0; i < module->entries.count; i++) {
    add_graph(state, &graphs, module->entries.items[i]->name, module->entries.items[i], NULL);
  }
  return graphs;
}
