#include "runtime/compile/compile_clusters.h"

#include <stdlib.h>

#include "base/system/cpu.h"
#include "lower/lower.h"
#include "lower/pack/weights.h"
#include "runtime/jit/dump.h"
#include "runtime/jit/kernel_table.h"

typedef struct kernel_job {
  const kiln_loop_kernel *kernel;
  kiln_acquisition code;
  kiln_status *failure;
} kernel_job;

typedef struct compiler {
  kiln_executable *executable;
  const kiln_flags *flags;
  kiln_threads threads;
  int64_t start_nanoseconds;
  kiln_node_code *code;
  const kiln_schedule **schedules; /* By cluster; NULL if it failed. */
  kiln_map jobs_by_text;
  KILN_LIST(kernel_job *) jobs;
  atomic_int next_job;
  int cluster; /* The one in hand. */
} compiler;

static void drop_job(void *resource) {
  kernel_job *job = resource;
  kiln_kernel_release(job->code.shared);
  kiln_status_destroy(job->code.cache_failure);
  kiln_status_destroy(job->failure);
}

static kernel_job *job_for(compiler *state, const kiln_loop_kernel *kernel) {
  kiln_arena *arena = &state->executable->arena;
  void **place = kiln_map_name_slot(&state->jobs_by_text, kiln_loop_kernel_text(kernel));
  if (*place != NULL) return *place;
  kernel_job *job = KILN_NEW(arena, kernel_job);
  job->kernel = kernel;
  kiln_arena_defer(arena, drop_job, job);
  KILN_APPEND(arena, &state->jobs, job);
  return *place = job;
}

static const kiln_node *cluster_in_hand(const compiler *state) {
  return state->executable->clusters.items[state->cluster];
}

static void lower_cluster(void *context) {
  compiler *state = context;
  const kiln_schedule *schedule = kiln_lower(cluster_in_hand(state)->regions.items[0],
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
static void compile_next(void *context, int worker, int64_t begin, int64_t end) {
  compiler *state = context;
  kernel_job *job = state->jobs.items[atomic_fetch_add(&state->next_job, 1)];
  job->failure = kiln_kernel_acquire(job->kernel, state->flags, &job->code);
}

static int compare_lengths(const void *left, const void *right) {
  size_t left_length = strlen(kiln_loop_kernel_text((*(kernel_job *const *)left)->kernel));
  size_t right_length = strlen(kiln_loop_kernel_text((*(kernel_job *const *)right)->kernel));
  return (left_length < right_length) - (left_length > right_length);
}

static void compile_kernels(compiler *state) {
  if (state->jobs.count == 0) return;
  for (int i = 0; i < state->jobs.count; i++) {
    kiln_dump_kernel(state->executable->module, state->flags, state->jobs.items[i]->kernel, i);
  }
  qsort((void *)state->jobs.items, state->jobs.count, sizeof(kernel_job *), compare_lengths);
  kiln_parallel_for(state->threads, state->jobs.count, 1, compile_next, state);
}

static const kiln_logger *logger_of(const compiler *state) {
  return &state->executable->settings->logger;
}

/* One message serves all, since a full disk fails every kernel alike. */
static void warn_of_cache_failures(const compiler *state) {
  const kiln_status *example = NULL;
  int count = 0;
  for (int i = 0; i < state->jobs.count; i++) {
    const kiln_status *failure = state->jobs.items[i]->code.cache_failure;
    if (failure == NULL) continue;
    example = failure;
    count++;
  }
  if (count == 0) return;
  kiln_write_log(logger_of(state), KILN_LOG_WARNING,
                 "the persistent cache failed for %d of %d kernels: %s", count, state->jobs.count,
                 kiln_status_message(example));
}

static void count_kernels(const compiler *state, kiln_tier *edition) {
  int compiled_count = 0;
  int loaded_count = 0;
  for (int i = 0; i < state->jobs.count; i++) {
    const kiln_acquisition *code = &state->jobs.items[i]->code;
    if (code->shared == NULL) continue;
    compiled_count += code->source == KILN_CODE_COMPILED;
    loaded_count += code->source == KILN_CODE_LOADED;
    edition->kernel_count++;
    edition->code_bytes += kiln_kernel_bytes(code->shared);
  }
  state->executable->counters->compilations += compiled_count;
  state->executable->counters->cache_loads += loaded_count;
  double seconds = (double)(kiln_cpu_nanoseconds() - state->start_nanoseconds) / 1e9;
  kiln_write_log(
      logger_of(state), KILN_LOG_INFO,
      "kernels ready in %.3f s: %d compiled, %d from the persistent cache, %d in the process",
      seconds, compiled_count, loaded_count, edition->kernel_count - compiled_count - loaded_count);
}

static kiln_kernel_entry **entries_of(compiler *state, const kiln_pipeline *pipeline) {
  kiln_kernel_entry **entries =
      KILN_NEW_ARRAY(&state->executable->arena, kiln_kernel_entry *, pipeline->calls.count);
  for (int i = 0; i < pipeline->calls.count; i++) {
    const kernel_job *job = job_for(state, pipeline->calls.items[i].kernel);
    if (job->failure != NULL) {
      kiln_raise(kiln_status_code(job->failure), "%s", kiln_status_message(job->failure));
    }
    entries[i] = kiln_kernel_code(job->code.shared);
  }
  return entries;
}

static void link_cluster(void *context) {
  compiler *state = context;
  kiln_arena *arena = &state->executable->arena;
  const kiln_schedule *schedule = state->schedules[state->cluster];
  if (schedule == NULL) return;
  kiln_compiled_cluster *cluster = KILN_NEW(arena, kiln_compiled_cluster);
  cluster->schedule = schedule;
  cluster->entries = KILN_NEW_ARRAY(arena, kiln_kernel_entry **, schedule->pipelines.count);
  for (int i = 0; i < schedule->pipelines.count; i++) {
    cluster->entries[i] = entries_of(state, &schedule->pipelines.items[i]);
  }
  cluster->weights = KILN_NEW_ARRAY(arena, void *, schedule->buffers.count);
  kiln_weights_prepare(arena, schedule, state->threads, cluster->weights);
  state->code[cluster_in_hand(state)->id].cluster = cluster;
}

static void for_each_cluster(compiler *state, void (*work)(void *context)) {
  kiln_executable *executable = state->executable;
  for (state->cluster = 0; state->cluster < executable->clusters.count; state->cluster++) {
    kiln_status *failure = kiln_attempt(work, state);
    kiln_arena_release(&executable->module->scratch);
    if (failure == NULL) continue;
    executable->counters->failed_compilations++;
    kiln_node_code *code = &state->code[cluster_in_hand(state)->id];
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

kiln_tier *kiln_compile_clusters(kiln_executable *executable, kiln_threads threads) {
  kiln_arena *arena = &executable->arena;
  compiler state = {
      .executable = executable,
      .flags = &executable->settings->flags,
      .threads = threads,
      .start_nanoseconds = kiln_cpu_nanoseconds(),
      .code = kiln_arena_copy(arena, executable->uncompiled, executable->node_count,
                              sizeof(kiln_node_code)),
      .schedules = KILN_NEW_ARRAY(arena, const kiln_schedule *, executable->clusters.count),
      .jobs_by_text = {arena},
  };
  kiln_tier *edition = KILN_NEW(arena, kiln_tier);
  edition->code = state.code;
  for_each_cluster(&state, lower_cluster);
  compile_kernels(&state);
  warn_of_cache_failures(&state);
  for_each_cluster(&state, link_cluster);
  count_kernels(&state, edition);
  return edition;
}
