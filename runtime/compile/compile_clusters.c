#include "runtime/compile/compile_clusters.h"

#include <stdlib.h>

#include "base/system/cpu.h"
#include "lower/lower.h"
#include "lower/pack/weights.h"
#include "runtime/compile/link_pipeline.h"
#include "runtime/jit/dump.h"
#include "runtime/jit/kernel_table.h"

/* What the executable keeps of a kernel. */
typedef struct kept_kernel {
  kiln_acquisition code;
  kiln_kernel_source source;
} kept_kernel;

typedef struct kernel_job {
  const kiln_loop_kernel *kernel;
  kept_kernel *kept;
  kiln_status *failure;
} kernel_job;

typedef struct compilation {
  kiln_compiler *compiler;
  kiln_executable *executable;
  const kiln_flags *flags;
  kiln_threads threads;
  int64_t start_nanoseconds;
  kiln_node_code *code;
  const kiln_schedule **schedules; /* By cluster; NULL if it failed. */
  kiln_map jobs_by_text;
  KILN_LIST(kernel_job *) jobs;
  atomic_int next_job;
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
  kiln_status_destroy(job->failure);
}

static kernel_job *job_for(compilation *state, const kiln_loop_kernel *kernel) {
  kiln_arena *arena = &state->compiler->module->arena;
  void **place = kiln_map_name_slot(&state->jobs_by_text, kiln_loop_kernel_text(kernel));
  if (*place != NULL) return *place;
  kernel_job *job = KILN_NEW(arena, kernel_job);
  *job = (kernel_job){kernel, keep_kernel(&state->executable->arena, kernel)};
  kiln_arena_defer(arena, destroy_failure, job);
  KILN_APPEND(arena, &state->jobs, job);
  return *place = job;
}

static const kiln_node *current_cluster(const compilation *state) {
  return state->compiler->clusters.items[state->cluster];
}

static void lower_cluster(void *context) {
  compilation *state = context;
  const kiln_schedule *schedule = kiln_lower(current_cluster(state)->regions.items[0],
                                             state->executable->settings->target, state->flags);
  for (int i = 0; i < schedule->pipelines.count; i++) {
    const kiln_pipeline *pipeline = &schedule->pipelines.items[i];
    for (int j = 0; j < pipeline->calls.count; j++) {
      job_for(state, pipeline->calls.items[j].kernel);
    }
  }
  state->schedules[state->cluster] = schedule;
}

/* Jobs go out in order, not by task number, so that the longest start first. */
static void compile_jobs(void *context, int worker, int64_t begin, int64_t end) {
  compilation *state = context;
  kiln_acquirer acquirer = {state->flags};
  for (int i = state->next_job++; i < state->jobs.count; i = state->next_job++) {
    kernel_job *job = state->jobs.items[i];
    job->failure = kiln_kernel_acquire(&acquirer, job->kernel, &job->kept->code);
  }
  kiln_acquirer_finish(&acquirer);
}

static int compare_lengths(const void *left, const void *right) {
  size_t left_length = strlen(kiln_loop_kernel_text((*(kernel_job *const *)left)->kernel));
  size_t right_length = strlen(kiln_loop_kernel_text((*(kernel_job *const *)right)->kernel));
  return (left_length < right_length) - (left_length > right_length);
}

static void compile_kernels(compilation *state) {
  if (state->jobs.count == 0) return;
  for (int i = 0; i < state->jobs.count; i++) {
    kiln_dump_kernel(state->compiler->module, state->flags, state->jobs.items[i]->kernel, i);
  }
  qsort((void *)state->jobs.items, state->jobs.count, sizeof(kernel_job *), compare_lengths);
  kiln_parallel_for(state->threads, state->jobs.count, 1, compile_jobs, state);
}

static const kiln_logger *logger_of(const compilation *state) {
  return &state->executable->settings->logger;
}

/* One message serves all, since a full disk fails every kernel alike. */
static void warn_of_cache_failures(const compilation *state) {
  const kiln_status *example = NULL;
  int count = 0;
  for (int i = 0; i < state->jobs.count; i++) {
    const kiln_status *failure = state->jobs.items[i]->kept->code.cache_failure;
    if (failure == NULL) continue;
    example = failure;
    count++;
  }
  if (count == 0) return;
  kiln_write_log(logger_of(state), KILN_LOG_WARNING,
                 "the persistent cache failed for %d of %d kernels: %s", count, state->jobs.count,
                 kiln_status_message(example));
}

static void count_kernels(const compilation *state, kiln_tier *tier) {
  int compiled_count = 0;
  int loaded_count = 0;
  for (int i = 0; i < state->jobs.count; i++) {
    const kiln_acquisition *code = &state->jobs.items[i]->kept->code;
    if (code->shared == NULL) continue;
    compiled_count += code->source == KILN_CODE_COMPILED;
    loaded_count += code->source == KILN_CODE_LOADED;
    tier->kernel_count++;
    tier->code_bytes += kiln_kernel_bytes(code->shared);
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
    if (job->failure != NULL) {
      kiln_raise(kiln_status_code(job->failure), "%s", kiln_status_message(job->failure));
    }
    linked->calls.items[i].entry = kiln_kernel_code(job->kept->code.shared);
    linked->calls.items[i].source = &job->kept->source;
  }
}

static void link_cluster(void *context) {
  compilation *state = context;
  const kiln_schedule *schedule = state->schedules[state->cluster];
  if (schedule == NULL) return;
  kiln_arena *work = &state->compiler->module->arena;
  kiln_arena *lasting = &state->executable->arena;
  int count = schedule->pipelines.count;
  kiln_linked_pipeline *pipelines = KILN_NEW_ARRAY(lasting, kiln_linked_pipeline, count);
  kiln_index_list *operands = KILN_NEW_ARRAY(work, kiln_index_list, count);
  for (int i = 0; i < count; i++) {
    pipelines[i] = kiln_link_pipeline(state->compiler, schedule, i, &operands[i]);
    add_machine_code(state, &schedule->pipelines.items[i], &pipelines[i]);
  }
  void **weights = KILN_NEW_ARRAY(work, void *, schedule->buffers.count);
  kiln_weights_prepare(lasting, schedule, state->threads, weights);
  kiln_compiled_cluster cluster = {schedule, pipelines, operands, weights};
  state->code[current_cluster(state)->id].cluster =
      kiln_arena_copy(work, &cluster, 1, sizeof cluster);
}

static void for_each_cluster(compilation *state, void (*work)(void *context)) {
  kiln_executable *executable = state->executable;
  for (state->cluster = 0; state->cluster < state->compiler->clusters.count; state->cluster++) {
    kiln_status *failure = kiln_attempt(work, state);
    kiln_arena_release(&state->compiler->module->scratch);
    if (failure == NULL) continue;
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
      .threads = threads,
      .start_nanoseconds = kiln_cpu_nanoseconds(),
      .code = kiln_arena_copy(arena, compiler->uncompiled, compiler->node_count,
                              sizeof(kiln_node_code)),
      .schedules = KILN_NEW_ARRAY(arena, const kiln_schedule *, compiler->clusters.count),
      .jobs_by_text = {arena},
  };
  for_each_cluster(&state, lower_cluster);
  compile_kernels(&state);
  warn_of_cache_failures(&state);
  for_each_cluster(&state, link_cluster);
  count_kernels(&state, tier);
  return state.code;
}
