/* kiln_session_report. docs/c-api.md lists the fields. */
#include "base/system/cpu.h"
#include "runtime/report/json.h"
#include "runtime/session/replicas.h"
#include "runtime/session/session.h"

typedef struct report {
  kiln_arena arena;
  const kiln_model *model;
  unsigned parts;
  const kiln_tier *tier; /* Empty until a specialized model has run. */
  json_t *root;
  json_t *code;            /* NULL unless it was asked for. */
  kiln_map code_positions; /* By a kernel's text. */
} report;

/* The code */

static void describe_code(report *state, json_t *object, const kiln_kernel_source *source) {
  if (state->model->list_kernel == NULL) {
    kiln_raise(KILN_UNSUPPORTED,
               "a compiled file has no assembly to show; load its model for that");
  }
  kiln_kernel_listing listing = state->model->list_kernel(&state->arena, source->text);
  kiln_set_text(&state->arena, object, "symbol", listing.symbol);
  kiln_set_text(&state->arena, object, "loop_ir", source->text);
  kiln_set_json(object, "assembly", json_string(listing.assembly));
}

/* Equal kernels share one item of the list. */
static int64_t position_of_code(report *state, const kiln_kernel_source *source) {
  void **known = kiln_map_name_slot(&state->code_positions, source->text);
  if (*known == NULL) {
    int64_t position = (int64_t)json_array_size(state->code);
    describe_code(state, kiln_add_object(state->code), source);
    *known = kiln_arena_copy(&state->arena, &position, 1, sizeof position);
  }
  return *(const int64_t *)*known;
}

/* The graph */

static void describe_kernels(report *state, json_t *list, const kiln_linked_pipeline *pipeline) {
  kiln_arena *arena = &state->arena;
  for (int i = 0; i < pipeline->calls.count; i++) {
    const kiln_linked_call *call = &pipeline->calls.items[i];
    json_t *kernel = kiln_add_object(list);
    kiln_set_text(arena, kernel, "name", call->source->name);
    kiln_set_count(kernel, "pipeline", pipeline->number);
    kiln_set_type(arena, kernel, call->result_type);
    kiln_set_origins(arena, kernel, call->origins);
    if (state->code != NULL) kiln_set_count(kernel, "code", position_of_code(state, call->source));
  }
}

static void describe_cluster(report *state, json_t *object, const kiln_cluster_summary *cluster) {
  kiln_set_text(&state->arena, object, "name", cluster->name);
  kiln_set_origins(&state->arena, object, cluster->origins);
  kiln_set_count(object, "primitives", cluster->primitive_count);
  json_t *kernels = kiln_set_json(object, "kernels", json_array());
  for (int i = 0; i < cluster->pipelines.count; i++) {
    describe_kernels(state, kernels, cluster->pipelines.items[i]);
  }
  if (cluster->failure != NULL) kiln_set_text(&state->arena, object, "failure", cluster->failure);
}

static void describe_op(report *state, json_t *object, const kiln_op_summary *op) {
  kiln_set_text(&state->arena, object, "primitive", kiln_op_name(op->op));
  kiln_set_type(&state->arena, object, op->type);
  kiln_set_origins(&state->arena, object, op->origins);
}

static void describe_replicas(report *state) {
  json_t *list = kiln_set_json(state->root, "replicas", json_array());
  for (int i = 0; i < state->tier->entry_count; i++) {
    const kiln_entry_point *entry_point = &state->tier->entry_points[i];
    const kiln_batch_split *split = entry_point->batch_split;
    if (split == NULL) continue;
    json_t *object = kiln_add_object(list);
    kiln_set_text(&state->arena, object, "signature", entry_point->program->name);
    if (split->refusal == NULL) {
      kiln_set_count(object, "count", kiln_most_replicas(&state->model->settings));
      kiln_set_text(&state->arena, object, "batch", split->name);
    } else {
      kiln_set_count(object, "count", 1);
      kiln_set_text(&state->arena, object, "reason", split->refusal);
    }
  }
}

static void describe_flow(kiln_arena *arena, json_t *list, const kiln_flow_graph_list *graphs);

static void describe_flow_node(kiln_arena *arena, json_t *object, const kiln_flow_node *node) {
  kiln_set_text(arena, object, "id", node->id);
  kiln_set_text(arena, object, "kind", node->kind);
  json_t *inputs = kiln_set_json(object, "inputs", json_array());
  for (int i = 0; i < node->inputs.count; i++) {
    kiln_add_json(inputs, json_string(node->inputs.items[i]));
  }
  if (node->pipeline != NULL) {
    kiln_name_pipeline(arena, object, node->pipeline);
    kiln_set_count(object, "pipeline", node->pipeline->number);
  } else {
    kiln_set_text(arena, object, "name", node->name);
    kiln_set_origins(arena, object, node->origins);
  }
  kiln_set_type(arena, object, node->type);
  if (node->reason != NULL) kiln_set_text(arena, object, "reason", node->reason);
  if (node->cluster != NULL) kiln_set_text(arena, object, "cluster", node->cluster);
  if (node->regions.count > 0) {
    describe_flow(arena, kiln_set_json(object, "regions", json_array()), &node->regions);
  }
}

static void describe_flow(kiln_arena *arena, json_t *list, const kiln_flow_graph_list *graphs) {
  for (int i = 0; i < graphs->count; i++) {
    const kiln_flow_graph *graph = graphs->items[i];
    json_t *object = kiln_add_object(list);
    kiln_set_text(arena, object, "name", graph->name);
    json_t *nodes = kiln_set_json(object, "nodes", json_array());
    for (int j = 0; j < graph->nodes.count; j++) {
      describe_flow_node(arena, kiln_add_object(nodes), graph->nodes.items[j]);
    }
  }
}

static void describe_graph(report *state) {
  const kiln_summary *summary = &state->tier->summary;
  json_t *clusters = kiln_set_json(state->root, "clusters", json_array());
  for (int i = 0; i < summary->clusters.count; i++) {
    describe_cluster(state, kiln_add_object(clusters), &summary->clusters.items[i]);
  }
  json_t *contractions = kiln_set_json(state->root, "contractions", json_array());
  for (int i = 0; i < summary->contractions.count; i++) {
    json_t *object = kiln_add_object(contractions);
    kiln_set_text(&state->arena, object, "key", summary->contractions.items[i].key);
    kiln_set_origins(&state->arena, object, summary->contractions.items[i].origins);
  }
  json_t *onednn = kiln_set_json(state->root, "onednn", json_array());
  for (int i = 0; i < summary->onednn_ops.count; i++) {
    describe_op(state, kiln_add_object(onednn), &summary->onednn_ops.items[i]);
  }
  json_t *outside = kiln_set_json(state->root, "outside", json_array());
  for (int i = 0; i < summary->outside_ops.count; i++) {
    const kiln_op_summary *op = &summary->outside_ops.items[i];
    json_t *object = kiln_add_object(outside);
    describe_op(state, object, op);
    kiln_set_text(&state->arena, object, "reason", op->reason);
  }
  describe_replicas(state);
  json_t *graphs = kiln_set_json(state->root, "graphs", json_array());
  describe_flow(&state->arena, graphs, &summary->graphs);
}

/* The profile */

static json_t *seconds_from(int64_t nanoseconds) {
  return json_real((double)nanoseconds / 1e9);
}

static const char *kind_of(const kiln_step *step) {
  if (step->kind == KILN_STEP_PIPELINE) return "kernel";
  if (step->kind == KILN_STEP_ONEDNN) return "onednn";
  return step->region_count > 0 || step->kind == KILN_STEP_SWITCH ? "control" : "primitive";
}

static void name_step(kiln_arena *arena, json_t *object, const kiln_step *step) {
  if (step->kind == KILN_STEP_PIPELINE) {
    kiln_name_pipeline(arena, object, step->pipeline);
    kiln_set_text(arena, object, "node",
                  kiln_flow_pipeline_id(arena, step->node_id, step->pipeline->number));
    return;
  }
  bool is_check = step->subject != NULL;
  kiln_set_text(arena, object, "name", is_check ? "check" : kiln_op_name(step->operation.op));
  kiln_set_origins(arena, object, step->origins);
  kiln_set_text(arena, object, "node", kiln_flow_op_id(arena, step->node_id));
}

static const kiln_type *result_type(const kiln_program *program, const kiln_step *step) {
  if (step->results.count > 0) {
    return program->slots.items[step->results.items[step->results.count - 1]].type;
  }
  return step->bindings.count > 0 ? step->bindings.items[0].type : NULL;
}

static void describe_simulation(json_t *object, const kiln_step_profile *totals) {
  kiln_set_count(object, "ranges", totals->ranges);
  kiln_set_json(object, "serial_seconds", seconds_from(totals->serial_nanoseconds));
  kiln_set_json(object, "parallel_seconds", seconds_from(totals->parallel_nanoseconds));
  kiln_set_json(object, "longest_seconds", seconds_from(totals->longest_nanoseconds));
  kiln_set_json(object, "barrier_seconds", seconds_from(totals->barrier_nanoseconds));
}

static void describe_steps(report *state, json_t *list, const kiln_entry_point *entry_point) {
  for (int i = 0; i < entry_point->program->steps.count; i++) {
    const kiln_step *step = entry_point->program->steps.items[i];
    const kiln_step_profile *totals = &entry_point->profile[i];
    if (totals->calls == 0 || step->operation.op == KILN_NO_OP) continue;
    json_t *object = kiln_add_object(list);
    kiln_set_text(&state->arena, object, "kind", kind_of(step));
    name_step(&state->arena, object, step);
    kiln_set_type(&state->arena, object, result_type(entry_point->program, step));
    kiln_set_count(object, "calls", totals->calls);
    kiln_set_json(object, "seconds", seconds_from(totals->nanoseconds));
    kiln_set_count(object, "bytes", totals->bytes);
    kiln_set_count(object, "flops", totals->flops);
    if (state->model->settings.flags.simulate_threads) describe_simulation(object, totals);
  }
}

static void describe_profile(report *state) {
  json_t *list = kiln_set_json(state->root, "profile", json_array());
  for (int i = 0; i < state->tier->entry_count; i++) {
    describe_steps(state, list, &state->tier->entry_points[i]);
  }
}

typedef struct cache_usage {
  int signatures;
  size_t bytes;
} cache_usage;

static void add_usage(void *context, const kiln_executable *executable) {
  cache_usage *usage = context;
  usage->signatures++;
  usage->bytes += kiln_executable_bytes(executable);
}

static void describe_stats(report *state) {
  const kiln_model *model = state->model;
  const kiln_tier *tier = state->tier;
  cache_usage usage = {0};
  kiln_visit_executables(model, add_usage, &usage);
  json_t *stats = kiln_set_json(state->root, "stats", json_object());
  kiln_set_count(stats, "clusters", tier->summary.clusters.count);
  kiln_set_count(stats, "kernels", tier->kernel_count);
  kiln_set_count(stats, "onednn_ops", tier->summary.onednn_ops.count);
  kiln_set_count(stats, "outside_ops", tier->summary.outside_ops.count);
  kiln_set_count(stats, "compilations", model->counters.compilations);
  kiln_set_count(stats, "cache_loads", model->counters.cache_loads);
  kiln_set_count(stats, "failed_compilations", model->counters.failed_compilations);
  kiln_set_count(stats, "signatures", usage.signatures);
  kiln_set_count(stats, "compiled_signatures", model->counters.compiled_signatures);
  kiln_set_count(stats, "evictions", model->counters.evictions);
  kiln_set_count(stats, "cache_bytes", (int64_t)usage.bytes);
  kiln_set_count(stats, "runs", model->counters.runs);
  kiln_set_count(stats, "fallbacks", model->counters.fallbacks);
  kiln_set_count(stats, "replicated_runs", model->counters.replicated_runs);
  kiln_set_count(stats, "threads", model->settings.threads.count);
  kiln_set_count(stats, "arena_bytes", (int64_t)kiln_tier_arena_bytes(tier));
  kiln_set_json(stats, "load_seconds", json_real(model->load_seconds));
  kiln_set_json(stats, "compile_seconds", seconds_from(model->counters.compile_nanoseconds));
}

static void describe_weights(report *state) {
  static const char *const formats[] = {[KILN_WEIGHTS_ORIGINAL] = "original",
                                        [KILN_WEIGHTS_F16] = "f16",
                                        [KILN_WEIGHTS_INT8] = "int8",
                                        [KILN_WEIGHTS_INT4] = "int4"};
  const char *format = formats[state->model->settings.flags.weights];
  kiln_set_text(&state->arena, state->root, "weights", format);
  kiln_set_json(state->root, "f16_cache", json_boolean(state->model->settings.flags.f16_cache));
}

static void describe(void *context) {
  report *state = context;
  describe_stats(state);
  describe_weights(state);
  kiln_cpu_name processor = kiln_cpu_identify();
  kiln_set_text(&state->arena, state->root, "processor", processor.text);
  if (state->parts & KILN_REPORT_CODE) {
    state->code = kiln_set_json(state->root, "code", json_array());
    state->code_positions.arena = &state->arena;
  }
  if (state->parts & (KILN_REPORT_GRAPH | KILN_REPORT_CODE)) describe_graph(state);
  if (state->parts & KILN_REPORT_PROFILE) describe_profile(state);
}

kiln_status *kiln_session_report(kiln_session *session, unsigned parts, char **out_json) {
  static const kiln_tier nothing = {0};
  kiln_supplier *supplier = session->model->supplier;
  const kiln_executable *executable = supplier->latest(supplier);
  report state = {.model = session->model, .parts = parts, .tier = &nothing, .root = json_object()};
  if (executable != NULL) state.tier = atomic_load(&executable->tier);
  kiln_status *status = kiln_attempt(describe, &state);
  supplier->release(supplier, executable);
  *out_json = status == NULL ? json_dumps(state.root, JSON_COMPACT) : NULL;
  if (status == NULL && *out_json == NULL) status = kiln_out_of_memory();
  json_decref(state.root);
  kiln_arena_release(&state.arena);
  return status;
}
