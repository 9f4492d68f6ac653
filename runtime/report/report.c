/* kiln_session_report. docs/c-api.md lists the fields. */
#include "base/system/fork_guard.h"
#include "runtime/api/replicas.h"
#include "runtime/api/session.h"
#include "runtime/jit/perf_map.h"
#include "runtime/report/graphs.h"
#include "runtime/report/json.h"

typedef struct report {
  kiln_arena arena;
  const kiln_model *model;
  unsigned parts;
  const kiln_executable *executable; /* Empty until a specialized model has run. */
  const kiln_tier *edition;
  json_t *root;
  json_t *code;            /* NULL unless it was asked for. */
  kiln_map code_positions; /* By a kernel's text. */
} report;

/* The code */

static void release_buffer(void *buffer) {
  kiln_buffer_release(buffer);
}

static void describe_code(report *state, json_t *object, const kiln_loop_kernel *kernel) {
  kiln_buffer *assembly = NULL;
  kiln_hold_forks();
  kiln_status *status = kiln_codegen_assembly(kernel, &assembly);
  kiln_allow_forks();
  kiln_raise_if_error(status);
  kiln_arena_defer(&state->arena, release_buffer, assembly);
  kiln_set_text(&state->arena, object, "symbol", kiln_perf_name_of(kernel).text);
  kiln_set_text(&state->arena, object, "loop_ir", kiln_loop_kernel_text(kernel));
  kiln_set_json(object, "assembly", json_stringn(assembly->data, assembly->bytes));
}

/* Equal kernels share one item of the list. */
static int64_t position_of_code(report *state, const kiln_loop_kernel *kernel) {
  void **known = kiln_map_name_slot(&state->code_positions, kiln_loop_kernel_text(kernel));
  if (*known == NULL) {
    int64_t position = (int64_t)json_array_size(state->code);
    describe_code(state, kiln_add_object(state->code), kernel);
    *known = kiln_arena_copy(&state->arena, &position, 1, sizeof position);
  }
  return *(const int64_t *)*known;
}

/* The graph */

/* Returns the number of primitives that do work. */
static int add_body_origins(kiln_origin_set *origins, const kiln_function *body) {
  int count = 0;
  for (int i = 0; i < body->nodes.count; i++) {
    const kiln_node *node = body->nodes.items[i];
    if (node->op == KILN_OP_INPUT || node->op == KILN_OP_CONSTANT) continue;
    count++;
    kiln_add_origins(origins, node->provenance.origins);
    for (int j = 0; j < node->regions.count; j++) {
      count += add_body_origins(origins, node->regions.items[j]);
    }
  }
  return count;
}

static void describe_kernels(report *state, json_t *list, const kiln_schedule *schedule) {
  kiln_arena *arena = &state->arena;
  for (int i = 0; i < schedule->pipelines.count; i++) {
    const kiln_pipeline *pipeline = &schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->calls.count; j++) {
      const kiln_kernel_call *stage = &pipeline->calls.items[j];
      json_t *kernel = kiln_add_object(list);
      kiln_set_text(arena, kernel, "name", kiln_loop_kernel_name(stage->kernel));
      kiln_set_count(kernel, "pipeline", i);
      kiln_set_type(arena, kernel, kiln_stage_result_type(schedule, stage));
      kiln_set_origins(arena, kernel, stage->origins);
      if (state->code != NULL) {
        kiln_set_count(kernel, "code", position_of_code(state, stage->kernel));
      }
    }
  }
}

static void describe_cluster(report *state, json_t *object, const kiln_node *node) {
  const kiln_node_code *code = &state->edition->code[node->id];
  kiln_set_text(&state->arena, object, "name", code->cluster_name);
  kiln_origin_set ops = kiln_begin_origins(&state->arena, object);
  kiln_set_count(object, "primitives", add_body_origins(&ops, node->regions.items[0]));
  json_t *kernels = kiln_set_json(object, "kernels", json_array());
  if (code->cluster != NULL) describe_kernels(state, kernels, code->cluster->schedule);
  if (code->failure != NULL) kiln_set_text(&state->arena, object, "failure", code->failure);
}

static void describe_op(report *state, json_t *object, const kiln_node *node) {
  kiln_set_text(&state->arena, object, "primitive", kiln_op_name(node->op));
  kiln_set_type(&state->arena, object, node->result_count == 0 ? NULL : &node->results[0].type);
  kiln_set_origins(&state->arena, object, node->provenance.origins);
}

static void describe_replicas(report *state) {
  const kiln_executable *executable = state->executable;
  json_t *list = kiln_set_json(state->root, "replicas", json_array());
  for (int i = 0; executable->batch_proofs != NULL && i < executable->module->entries.count; i++) {
    const kiln_batch_proof *proof = &executable->batch_proofs[i];
    int count = kiln_most_replicas(executable->settings);
    const char *reason = proof->refusal;
    json_t *object = kiln_add_object(list);
    kiln_set_text(&state->arena, object, "signature", executable->module->entries.items[i]->name);
    kiln_set_count(object, "count", reason == NULL ? count : 1);
    if (reason == NULL) {
      kiln_set_text(&state->arena, object, "batch", proof->name);
    } else {
      kiln_set_text(&state->arena, object, "reason", reason);
    }
  }
}

static void describe_graph(report *state) {
  const kiln_executable *executable = state->executable;
  json_t *clusters = kiln_set_json(state->root, "clusters", json_array());
  for (int i = 0; i < executable->clusters.count; i++) {
    describe_cluster(state, kiln_add_object(clusters), executable->clusters.items[i]);
  }
  json_t *onednn = kiln_set_json(state->root, "onednn", json_array());
  for (int i = 0; i < executable->onednn_ops.count; i++) {
    describe_op(state, kiln_add_object(onednn), executable->onednn_ops.items[i]);
  }
  json_t *outside = kiln_set_json(state->root, "outside", json_array());
  for (int i = 0; i < executable->outside_ops.count; i++) {
    const kiln_node *node = executable->outside_ops.items[i];
    json_t *object = kiln_add_object(outside);
    describe_op(state, object, node);
    kiln_set_text(&state->arena, object, "reason", kiln_outside_reason(node));
  }
  describe_replicas(state);
  json_t *graphs = kiln_set_json(state->root, "graphs", json_array());
  if (state->edition != NULL) {
    kiln_describe_flow(&state->arena, graphs, executable->module, state->edition->code);
  }
}

/* The profile */

static json_t *seconds_from(int64_t nanoseconds) {
  return json_real((double)nanoseconds / 1e9);
}

static const char *kind_of(const kiln_step *step) {
  if (step->kind == KILN_STEP_PIPELINE) return "kernel";
  if (step->kind == KILN_STEP_ONEDNN) return "onednn";
  return step->regions != NULL || step->kind == KILN_STEP_SWITCH ? "control" : "primitive";
}

static void name_step(kiln_arena *arena, json_t *object, const kiln_step *step) {
  if (step->kind == KILN_STEP_PIPELINE) {
    kiln_name_pipeline(arena, object, &step->cluster->schedule->pipelines.items[step->pipeline]);
    kiln_set_text(arena, object, "node", kiln_pipeline_id(arena, step->node, step->pipeline));
    return;
  }
  bool is_check = step->subject != NULL;
  kiln_set_text(arena, object, "name", is_check ? "check" : kiln_op_name(step->node->op));
  kiln_set_origins(arena, object, step->node->provenance.origins);
  kiln_set_text(arena, object, "node", kiln_node_id(arena, step->node));
}

static const kiln_type *result_type(const kiln_program *program, const kiln_step *step) {
  if (step->results.count > 0) {
    return program->slots.items[step->results.items[step->results.count - 1]].type;
  }
  return step->receivers.count > 0 ? step->receivers.items[0].type : NULL;
}

static void describe_routine(report *state, json_t *list, const kiln_entry_point *routine) {
  for (int i = 0; i < routine->program->steps.count; i++) {
    const kiln_step *step = routine->program->steps.items[i];
    const kiln_step_profile *totals = &routine->profile[i];
    if (totals->calls == 0 || step->node == NULL) continue;
    json_t *object = kiln_add_object(list);
    kiln_set_text(&state->arena, object, "kind", kind_of(step));
    name_step(&state->arena, object, step);
    kiln_set_type(&state->arena, object, result_type(routine->program, step));
    kiln_set_count(object, "calls", totals->calls);
    kiln_set_json(object, "seconds", seconds_from(totals->nanoseconds));
    kiln_set_count(object, "bytes", totals->bytes);
    kiln_set_count(object, "flops", totals->flops);
  }
}

static void describe_profile(report *state) {
  json_t *list = kiln_set_json(state->root, "profile", json_array());
  for (int i = 0; state->edition != NULL && i < state->model->interface.entry_count; i++) {
    describe_routine(state, list, &state->edition->routines[i]);
  }
}

static void describe_stats(report *state) {
  const kiln_model *model = state->model;
  const kiln_executable *executable = state->executable;
  const kiln_tier *edition = state->edition;
  kiln_cache_usage usage = kiln_compile_cache_usage(model->cache);
  json_t *stats = kiln_set_json(state->root, "stats", json_object());
  kiln_set_count(stats, "clusters", executable->clusters.count);
  kiln_set_count(stats, "kernels", edition == NULL ? 0 : edition->kernel_count);
  kiln_set_count(stats, "onednn_ops", executable->onednn_ops.count);
  kiln_set_count(stats, "outside_ops", executable->outside_ops.count);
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
  kiln_set_count(stats, "arena_bytes",
                 edition == NULL ? 0 : (int64_t)kiln_executable_arena_bytes(executable));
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
}

static void describe(void *context) {
  report *state = context;
  describe_stats(state);
  describe_weights(state);
  if (state->parts & KILN_REPORT_CODE) {
    state->code = kiln_set_json(state->root, "code", json_array());
    state->code_positions.arena = &state->arena;
  }
  if (state->parts & (KILN_REPORT_GRAPH | KILN_REPORT_CODE)) describe_graph(state);
  if (state->parts & KILN_REPORT_PROFILE) describe_profile(state);
}

kiln_status *kiln_session_report(kiln_session *session, unsigned parts, char **out_json) {
  static const kiln_executable nothing = {0};
  kiln_cache_entry *entry = kiln_compile_cache_latest(session->model->cache);
  report state = {.model = session->model, .parts = parts, .root = json_object()};
  state.executable = entry == NULL ? &nothing : kiln_cache_entry_executable(entry);
  state.edition = atomic_load(&state.executable->edition);
  kiln_status *status = kiln_attempt(describe, &state);
  kiln_compile_cache_release(session->model->cache, entry);
  *out_json = status == NULL ? json_dumps(state.root, JSON_COMPACT) : NULL;
  if (status == NULL && *out_json == NULL) status = kiln_out_of_memory();
  json_decref(state.root);
  kiln_arena_release(&state.arena);
  return status;
}
