#include "runtime/compile/compile_clusters.h"

#include "base/system/cpu.h"
#include "lower/lower.h"
#include "runtime/compile/backlog.h"
#include "runtime/compile/link_pipeline.h"
#include "runtime/jit/disk_cache.h"
#include "runtime/jit/dump.h"

/* What the executable keeps of a kernel. */
typedef struct kept_kernel {
  kiln_acquisition code;
  kiln_kernel_source source;
} kept_kernel;

typedef struct kernel_job {
  kiln_kernel_job work;
  kiln_kernel_source *source;
} kernel_job;

typedef struct lowered_cluster {
  kiln_schedule *schedule;
  kiln_weights *weights;
  bool has_failed;
} lowered_cluster;

typedef struct compilation {
  kiln_compiler *compiler;
  kiln_executable *executable;
  const kiln_flags *flags;
  int64_t start_nanoseconds;
  kiln_node_code *code;
  kiln_lowering *lowering;
  lowered_cluster *lowered; /* By cluster. */
  kiln_map jobs;            /* By kernel. */
  kiln_backlog backlog;
  int cluster; /* The one that is being lowered or linked. */
} compilation;

static void release_kernel(void *resource) {
  kept_kernel *kept = resource;
  kiln_kernel_release(kept->code.shared);
  kiln_status_destroy(kept->code.cache_failure);
}

static kept_kernel *keep_kernel(kiln_arena *arena, const kiln_loop_kernel *kernel) {
  kept_kernel *kept = KILN_NEW(arena, kept_kernel);
  kept->source.name = kiln_copy_string(arena, kiln_loop_kernel_name(kernel));
  kept->source.text = kiln_copy_string(arena, kiln_loop_kernel_text(kernel));
  kiln_arena_defer(arena, release_kernel, kept);
  return kept;
}

static void destroy_failure(void *resource) {
  kernel_job *job = resource;
  kiln_status_destroy(job->work.failure);
}

static kernel_job *job_for(compilation *state, const kiln_loop_kernel *kernel) {
  kiln_arena *arena = &state->compiler->module->arena;
  void **place = kiln_map_slot(&state->jobs, (const void *)&kernel, sizeof(void *));
  if (*place != NULL) return *place;
  kept_kernel *kept = keep_kernel(&state->executable->arena, kernel);
  kernel_job *job = KILN_NEW(arena, kernel_job);
  *job = (kernel_job){{kernel, &kept->code}, &kept->source};
  kiln_arena_defer(arena, destroy_failure, job);
  KILN_APPEND(arena, &state->backlog.kernels, &job->work);
  return *place = job;
}

static const kiln_node *current_cluster(const compilation *state) {
  return state->compiler->clusters.items[state->cluster];
}

static void emit_kernels(void *lowering) {
  kiln_lower_to_kernels(lowering);
}

/* The weights' layouts are known before the kernels, so other threads start on them. */
static void lower_cluster(void *context) {
  compilation *state = context;
  lowered_cluster *lowered = &state->lowered[state->cluster];
  const kiln_function *body = current_cluster(state)->regions.items[0];
  lowered->schedule = kiln_lower_to_stages(state->lowering, body);
  lowered->weights =
      kiln_weights_reserve(&state->executable->arena, &state->compiler->module->arena,
                           lowered->schedule, &state->backlog.weights);
  kiln_backlog_reduce_during(&state->backlog, emit_kernels, state->lowering);
}

static void add_jobs(void *context) {
  compilation *state = context;
  kiln_schedule *schedule = state->lowered[state->cluster].schedule;
  kiln_complete_schedule(state->lowering, schedule);
  for (int i = 0; i < schedule->pipelines.count; i++) {
    const kiln_pipeline *pipeline = &schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->calls.count; j++) {
      job_for(state, pipeline->calls.items[j].kernel);
    }
  }
}

static void dump_kernels(const compilation *state) {
  for (int i = 0; i < state->backlog.kernels.count; i++) {
    const kiln_loop_kernel *kernel = state->backlog.kernels.items[i]->kernel;
    kiln_dump_kernel(state->compiler->module, state->flags, state->backlog.processor, kernel, i);
  }
}

static const kiln_logger *logger_of(const compilation *state) {
  return &state->executable->settings->logger;
}

/* One message serves all, since a full disk fails every kernel alike. */
static void warn_of_cache_failures(const compilation *state) {
  const kiln_status *example = NULL;
  int count = 0;
  for (int i = 0; i < state->backlog.kernels.count; i++) {
    const kiln_status *failure = state->backlog.kernels.items[i]->code->cache_failure;
    if (failure == NULL) continue;
    example = failure;
    count++;
  }
  if (count == 0) return;
  kiln_write_log(logger_of(state), KILN_LOG_WARNING,
                 "the persistent cache failed for %d of %d kernels: %s", count,
                 state->backlog.kernels.count, kiln_status_message(example));
}

static void count_kernels(const compilation *state, kiln_tier *tier) {
  int compiled_count = 0;
  int loaded_count = 0;
  for (int i = 0; i < state->backlog.kernels.count; i++) {
    const kiln_acquisition *code = state->backlog.kernels.items[i]->code;
    if (code->shared == NULL) continue;
    compiled_count += code->source == KILN_CODE_COMPILED;
    loaded_count += code->source == KILN_CODE_LOADED;
    tier->kernel_count++;
    tier->code_bytes += kiln_kernel_code(code->shared)->bytes;
  }
  state->executable->counters->compilations += compiled_count;
  state->executable->counters->cache_loads += loaded_count;
  double seconds = (double)(kiln_cpu_nanoseconds() - state->start_nanoseconds) / 1e9;
  kiln_write_log(
      logger_of(state), KILN_LOG_INFO,
      "kernels ready in %.3f s: %d compiled, %d from the persistent cache, %d in the process",
      seconds, compiled_count, loaded_count, tier->kernel_count - compiled_count - loaded_count);
}

static void add_machine_code(compilation *state, const kiln_pipeline *pipeline,
                             kiln_linked_pipeline *linked) {
  for (int i = 0; i < pipeline->calls.count; i++) {
    const kernel_job *job = job_for(state, pipeline->calls.items[i].kernel);
    const kiln_status *failure = job->work.failure;
    if (failure != NULL) kiln_raise(kiln_status_code(failure), "%s", kiln_status_message(failure));
    const kiln_shared_kernel *shared = job->work.code->shared;
    job->source->code = kiln_kernel_code(shared)->data;
    job->source->code_bytes = kiln_kernel_code(shared)->bytes;
    linked->calls.items[i].entry = kiln_kernel_entry_of(shared);
    linked->calls.items[i].source = job->source;
  }
}

static void link_cluster(void *context) {
  compilation *state = context;
  const lowered_cluster *lowered = &state->lowered[state->cluster];
  const kiln_schedule *schedule = lowered->schedule;
  kiln_arena *work = &state->compiler->module->arena;
  kiln_arena *lasting = &state->executable->arena;
  int count = schedule->pipelines.count;
  kiln_linked_pipeline *pipelines = KILN_NEW_ARRAY(lasting, kiln_linked_pipeline, count);
  kiln_index_list *operands = KILN_NEW_ARRAY(work, kiln_index_list, count);
  for (int i = 0; i < count; i++) {
    pipelines[i] = kiln_link_pipeline(state->compiler, schedule, i, &operands[i]);
    add_machine_code(state, &schedule->pipelines.items[i], &pipelines[i]);
  }
  kiln_weights_make_lists(lasting, schedule, state->backlog.threads, lowered->weights);
  kiln_compiled_cluster cluster = {schedule, pipelines, operands, lowered->weights};
  state->code[current_cluster(state)->id].cluster =
      kiln_arena_copy(work, &cluster, 1, sizeof cluster);
}

static void for_each_cluster(compilation *state, void (*work)(void *context)) {
  kiln_executable *executable = state->executable;
  for (state->cluster = 0; state->cluster < state->compiler->clusters.count; state->cluster++) {
    if (state->lowered[state->cluster].has_failed) continue;
    kiln_status *failure = kiln_attempt(work, state);
    kiln_arena_release(&state->compiler->module->scratch);
    if (failure == NULL) continue;
    state->lowered[state->cluster].has_failed = true;
    executable->counters->failed_compilations++;
    kiln_node_code *code = &state->code[current_cluster(state)->id];
    if (!kiln_may_fall_back(state->flags, failure)) {
      kiln_raise_status(kiln_error_in(failure, "cannot compile %s", code->cluster_name));
    }
    kiln_status_destroy_with(&executable->arena, failure);
    code->failure = kiln_status_message(failure);
    kiln_write_log(logger_of(state), KILN_LOG_WARNING,
                   "cannot compile %s, which will run op by op: %s", code->cluster_name,
                   code->failure);
  }
}

const kiln_node_code *kiln_compile_clusters(kiln_compiler *compiler, kiln_threads threads,
                                            kiln_tier *tier) {
  kiln_executable *executable = compiler->executable;
  kiln_arena *arena = &compiler->module->arena;
  compilation state = {
      .compiler = compiler,
      .executable = executable,
      .flags = &executable->settings->flags,
      .start_nanoseconds = kiln_cpu_nanoseconds(),
      .code = kiln_arena_copy(arena, compiler->uncompiled, compiler->node_count,
                              sizeof(kiln_node_code)),
      .lowered = KILN_NEW_ARRAY(arena, lowered_cluster, compiler->clusters.count),
      .jobs = {arena},
      .backlog = {threads, &executable->settings->flags, executable->settings->processor},
  };
  kiln_arena *lowering_arena = kiln_arena_within(arena);
  state.lowering = kiln_lowering_start(lowering_arena, compiler->module,
                                       executable->settings->target, state.flags);
  for_each_cluster(&state, lower_cluster);
  for_each_cluster(&state, add_jobs);
  kiln_arena_release(lowering_arena);
  dump_kernels(&state);
  kiln_backlog_clear(&state.backlog);
  warn_of_cache_failures(&state);
  kiln_cache_trim(state.flags);
  for_each_cluster(&state, link_cluster);
  count_kernels(&state, tier);
  return state.code;
}
