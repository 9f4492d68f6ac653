/* kiln_session_report. docs/c-api.md lists the fields. */
#include <ctype.h>
#include <jansson.h>

#include "runtime/session.h"

typedef struct report {
  kiln_arena arena;
  const kiln_model *model;
  unsigned parts;
  const kiln_executable *executable; /* Empty until a specialized model has run. */
  const kiln_edition *edition;
  json_t *root;
} report;

/* Each value joins its parent as soon as it is made, so that a raise leaks nothing. */

static json_t *set(json_t *object, const char *key, json_t *value) {
  if (json_object_set_new(object, key, value) != 0) kiln_raise_status(kiln_out_of_memory());
  return value;
}

static json_t *add_object(json_t *array) {
  json_t *object = json_object();
  if (json_array_append_new(array, object) != 0) kiln_raise_status(kiln_out_of_memory());
  return object;
}

static void set_count(json_t *object, const char *key, int64_t count) {
  set(object, key, json_integer(count));
}

/* A model's names may hold any bytes, and JSON only UTF-8. */
static void set_text(report *state, json_t *object, const char *key, const char *text) {
  json_t *value = json_string(text);
  if (value == NULL) {
    kiln_text escaped = {&state->arena};
    for (const unsigned char *byte = (const unsigned char *)text; *byte != '\0'; byte++) {
      kiln_text_print(&escaped, isascii(*byte) ? "%c" : "\\x%02x", *byte);
    }
    value = json_string(kiln_text_string(&escaped));
  }
  set(object, key, value);
}

/* Origins */

typedef struct origin_set {
  report *state;
  json_t *list;
  kiln_map seen;
} origin_set;

static origin_set begin_origins(report *state, json_t *object) {
  return (origin_set){state, set(object, "ops", json_array()), {&state->arena}};
}

static void add_origins(origin_set *origins, kiln_origins more) {
  for (int i = 0; i < more.count; i++) {
    void **seen = kiln_map_slot(&origins->seen, (const void *)&more.items[i], sizeof(void *));
    if (*seen != NULL) continue;
    *seen = add_object(origins->list);
    set_text(origins->state, *seen, "op", more.items[i]->op);
    set_text(origins->state, *seen, "name", more.items[i]->name);
  }
}

/* Returns the number of primitives that do work. */
static int add_body_origins(origin_set *origins, const kiln_function *body) {
  int count = 0;
  for (int i = 0; i < body->nodes.count; i++) {
    const kiln_node *node = body->nodes.items[i];
    if (node->op == KILN_OP_INPUT || node->op == KILN_OP_CONSTANT) continue;
    count++;
    add_origins(origins, node->provenance.origins);
    for (int j = 0; j < node->regions.count; j++) {
      count += add_body_origins(origins, node->regions.items[j]);
    }
  }
  return count;
}

static void set_origins(report *state, json_t *object, kiln_origins origins) {
  origin_set ops = begin_origins(state, object);
  add_origins(&ops, origins);
}

/* The graph */

static void describe_kernels(report *state, json_t *list, const kiln_schedule *schedule) {
  for (int i = 0; i < schedule->pipelines.count; i++) {
    const kiln_pipeline *pipeline = &schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->stages.count; j++) {
      json_t *kernel = add_object(list);
      set_text(state, kernel, "name", kiln_loop_kernel_name(pipeline->stages.items[j].kernel));
      set_count(kernel, "pipeline", i);
      set_origins(state, kernel, pipeline->stages.items[j].origins);
    }
  }
}

static void describe_cluster(report *state, json_t *object, const kiln_node *node) {
  const kiln_node_code *code = &state->edition->code[node->id];
  set_text(state, object, "name", code->cluster_name);
  origin_set ops = begin_origins(state, object);
  set_count(object, "primitives", add_body_origins(&ops, node->regions.items[0]));
  json_t *kernels = set(object, "kernels", json_array());
  if (code->cluster != NULL) describe_kernels(state, kernels, code->cluster->schedule);
  if (code->failure != NULL) set_text(state, object, "failure", code->failure);
}

static void set_type(report *state, json_t *object, const kiln_type *type) {
  set_text(state, object, "type", type == NULL ? "" : kiln_type_text(&state->arena, type));
}

static void describe_op(report *state, json_t *object, const kiln_node *node) {
  set_text(state, object, "primitive", kiln_op_name(node->op));
  set_type(state, object, node->result_count == 0 ? NULL : &node->results[0].type);
  set_origins(state, object, node->provenance.origins);
}

static void describe_graph(report *state) {
  const kiln_executable *executable = state->executable;
  json_t *clusters = set(state->root, "clusters", json_array());
  for (int i = 0; i < executable->clusters.count; i++) {
    describe_cluster(state, add_object(clusters), executable->clusters.items[i]);
  }
  json_t *onednn = set(state->root, "onednn", json_array());
  for (int i = 0; i < executable->onednn_ops.count; i++) {
    describe_op(state, add_object(onednn), executable->onednn_ops.items[i]);
  }
  json_t *outside = set(state->root, "outside", json_array());
  for (int i = 0; i < executable->outside_ops.count; i++) {
    const kiln_node *node = executable->outside_ops.items[i];
    json_t *object = add_object(outside);
    describe_op(state, object, node);
    set_text(state, object, "reason", node->outside == NULL ? "not clustered" : node->outside);
  }
}

/* The profile */

static const char *kind_of(const kiln_step *step) {
  if (step->kind == KILN_STEP_PIPELINE) return "kernel";
  if (step->kind == KILN_STEP_ONEDNN) return "onednn";
  return step->regions != NULL || step->kind == KILN_STEP_SWITCH ? "control" : "primitive";
}

static void name_step(report *state, json_t *object, const kiln_step *step) {
  origin_set ops = begin_origins(state, object);
  if (step->kind != KILN_STEP_PIPELINE) {
    set_text(state, object, "name", step->subject != NULL ? "check" : kiln_op_name(step->node->op));
    add_origins(&ops, step->node->provenance.origins);
    return;
  }
  const kiln_pipeline *pipeline = &step->cluster->schedule->pipelines.items[step->pipeline];
  kiln_text name = {&state->arena};
  for (int i = 0; i < pipeline->stages.count; i++) {
    const kiln_stage *stage = &pipeline->stages.items[i];
    kiln_text_print(&name, i == 0 ? "%s" : "+%s", kiln_loop_kernel_name(stage->kernel));
    add_origins(&ops, stage->origins);
  }
  set_text(state, object, "name", kiln_text_string(&name));
}

static const kiln_type *result_type(const kiln_program *program, const kiln_step *step) {
  if (step->results.count > 0) {
    return program->slots.items[step->results.items[step->results.count - 1]].type;
  }
  return step->receivers.count > 0 ? step->receivers.items[0].type : NULL;
}

static void describe_routine(report *state, json_t *list, const kiln_routine *routine) {
  for (int i = 0; i < routine->program->steps.count; i++) {
    const kiln_step *step = routine->program->steps.items[i];
    const kiln_step_profile *totals = &routine->profile[i];
    if (totals->calls == 0 || step->node == NULL) continue;
    json_t *object = add_object(list);
    set_text(state, object, "kind", kind_of(step));
    name_step(state, object, step);
    set_type(state, object, result_type(routine->program, step));
    set_count(object, "calls", totals->calls);
    set(object, "seconds", json_real((double)totals->nanoseconds / 1e9));
    set_count(object, "bytes", totals->bytes);
    set_count(object, "flops", totals->flops);
  }
}

static void describe_profile(report *state) {
  json_t *list = set(state->root, "profile", json_array());
  for (int i = 0; state->edition != NULL && i < state->model->interface.entry_count; i++) {
    describe_routine(state, list, &state->edition->routines[i]);
  }
}

static void describe_stats(report *state) {
  const kiln_model *model = state->model;
  const kiln_executable *executable = state->executable;
  const kiln_edition *edition = state->edition;
  kiln_cache_usage usage = kiln_compile_cache_usage(model->cache);
  json_t *stats = set(state->root, "stats", json_object());
  set_count(stats, "clusters", executable->clusters.count);
  set_count(stats, "kernels", edition == NULL ? 0 : edition->kernel_count);
  set_count(stats, "onednn_ops", executable->onednn_ops.count);
  set_count(stats, "outside_ops", executable->outside_ops.count);
  set_count(stats, "compilations", model->counters.compilations);
  set_count(stats, "cache_loads", model->counters.cache_loads);
  set_count(stats, "failed_compilations", model->counters.failed_compilations);
  set_count(stats, "signatures", usage.signatures);
  set_count(stats, "compiled_signatures", model->counters.compiled_signatures);
  set_count(stats, "evictions", model->counters.evictions);
  set_count(stats, "cache_bytes", (int64_t)usage.bytes);
  set_count(stats, "runs", model->counters.runs);
  set_count(stats, "fallbacks", model->counters.fallbacks);
  set_count(stats, "threads", model->settings.threads.count);
  set_count(stats, "arena_bytes",
            edition == NULL ? 0 : (int64_t)kiln_executable_arena_bytes(executable));
  set(stats, "load_seconds", json_real(model->load_seconds));
}

static void describe(void *context) {
  report *state = context;
  describe_stats(state);
  if (state->parts & KILN_REPORT_GRAPH) describe_graph(state);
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
