#include "runtime/execute/launch.h"

#include <inttypes.h>
#include <math.h>

#include "base/integer.h"
#include "runtime/execute/line_buffer.h"

enum {
  /* Waking a second thread takes about half of this, so less work stays on one. */
  FEWEST_SHARED_CYCLES = 8000,
  FEWEST_SHARE_CYCLES = 2000,
  /* What each further thread must save to pay for its part of the barrier. That costs twice as
     much, but the estimates of small steps are about half of their real time. */
  CYCLES_PER_EXTRA_THREAD = 150,
  TRIED_LENGTHS = 4,
  RANGES_PER_THREAD = 32,
  STRIP_CACHE_DIVISOR = 4,
  FEWEST_RANGE_CYCLES = 3000,
  LINE_BUFFER_CACHE_DIVISOR = 2,
  /* Neighbouring threads compute the same rows of a line buffer. That pays for one row in this
     many. */
  ROWS_PER_REPEATED_ROW = 6,
  GUESSED_TRIPS = 8, /* A loop's cost is known for one trip only. */
};

static const double WORTHWHILE_FRACTION = 0.95;

typedef struct strip_buffer {
  int64_t task_bytes;
  int64_t offset; /* In a thread's scratch memory. */
} strip_buffer;

struct kiln_launch {
  const kiln_linked_pipeline *pipeline;
  strip_buffer *strips;
  int64_t *sizes; /* Of all calls, one after another. */

  kiln_threads threads;
  int64_t task_count;
  int64_t range_tasks;
  int64_t strip_tasks;
  bool runs_shards; /* Threads share each stage of an If or While, and a range is of shards. */
  /* A thread's scratch has the range of rows in its line buffer, the pointers that it passes, and
     then its strips. */
  int64_t thread_bytes;
  int line_strip; /* The strip that is the line buffer, or -1. */
  /* In rows. If it is 0, all source rows are computed first, and lie after all threads' scratch. */
  int64_t line_capacity;
};

static bool has_line_buffer(const kiln_launch *launch) {
  return launch->line_strip >= 0;
}

kiln_launch *kiln_launch_create(kiln_arena *arena, const kiln_linked_pipeline *pipeline) {
  int size_count = 0;
  for (int i = 0; i < pipeline->calls.count; i++) {
    size_count += pipeline->calls.items[i].sizes.count;
  }
  kiln_launch *launch = KILN_NEW(arena, kiln_launch);
  launch->pipeline = pipeline;
  launch->strips = KILN_NEW_ARRAY(arena, strip_buffer, pipeline->strips.count);
  launch->sizes = KILN_NEW_ARRAY(arena, int64_t, size_count);
  launch->line_strip = pipeline->line_buffer.height > 0 ? pipeline->line_buffer.buffer : -1;
  return launch;
}

static bool evaluate_sizes(kiln_launch *launch, const int64_t *symbols) {
  int64_t *size = launch->sizes;
  for (int i = 0; i < launch->pipeline->calls.count; i++) {
    const kiln_size_list *sizes = &launch->pipeline->calls.items[i].sizes;
    for (int j = 0; j < sizes->count; j++) {
      if (!kiln_size_evaluate(sizes->items[j], symbols, size++)) return false;
    }
  }
  for (int i = 0; i < launch->pipeline->strips.count; i++) {
    strip_buffer *strip = &launch->strips[i];
    const kiln_size *bytes = launch->pipeline->strips.items[i].task_bytes;
    if (!kiln_size_evaluate(bytes, symbols, &strip->task_bytes)) return false;
    if (strip->task_bytes > KILN_MAX_TENSOR_BYTES) return false;
  }
  return kiln_size_evaluate(launch->pipeline->task_count, symbols, &launch->task_count);
}

/* Each further thread makes the barrier dearer, and saves less than the one before. */
static int count_threads_worth_waking(int64_t cycles, int most) {
  if (cycles < FEWEST_SHARED_CYCLES) return 1;
  int64_t best = (int64_t)sqrt((double)cycles / CYCLES_PER_EXTRA_THREAD);
  return (int)kiln_larger(kiln_smaller(kiln_smaller(best, cycles / FEWEST_SHARE_CYCLES), most), 1);
}

static int64_t longest_share(int64_t grains, int64_t range_grains, int thread_count) {
  return kiln_ceil_divide(kiln_ceil_divide(grains, range_grains), thread_count) * range_grains;
}

/* A range that is a little shorter may spare the busiest thread a whole one. */
static int64_t choose_range_grains(int64_t grains, int64_t cycles, int thread_count) {
  if (thread_count == 1) return grains;
  int64_t each = kiln_smaller(cycles / FEWEST_RANGE_CYCLES / thread_count, RANGES_PER_THREAD);
  int64_t longest = kiln_ceil_divide(grains, thread_count * kiln_larger(each, 1));
  int64_t best = longest;
  for (int64_t length = longest - 1; length > 0 && length > longest - TRIED_LENGTHS; length--) {
    if ((double)longest_share(grains, length, thread_count) <
        WORTHWHILE_FRACTION * (double)longest_share(grains, best, thread_count)) {
      best = length;
    }
  }
  return best;
}

/* Shards cost a barrier for each stage of each trip, and must keep more threads busy than running
   the calls side by side does. */
static bool divide_into_shards(kiln_launch *launch, int64_t cycles, kiln_threads threads) {
  const kiln_linked_pipeline *pipeline = launch->pipeline;
  int64_t stage_count = 0;
  for (int i = 0; i < pipeline->calls.count; i++) {
    if (pipeline->calls.items[i].sharded_stages == 0) return false;
    stage_count += pipeline->calls.items[i].sharded_stages;
  }
  int64_t stage_cycles = cycles / stage_count;
  threads.count = count_threads_worth_waking(stage_cycles, threads.count);
  if (threads.count <= pipeline->calls.count) return false;
  launch->range_tasks = choose_range_grains(KILN_SHARDS_PER_STAGE, stage_cycles, threads.count);
  launch->threads = threads;
  return true;
}

static void divide_among_threads(kiln_launch *launch, int64_t cycles, kiln_threads threads) {
  launch->runs_shards = divide_into_shards(launch, cycles, threads);
  if (launch->runs_shards) return;
  if (launch->pipeline->is_control) {
    cycles = kiln_smaller(cycles, INT64_MAX / GUESSED_TRIPS) * GUESSED_TRIPS;
  }
  int64_t grain = launch->pipeline->grain;
  int64_t grains = kiln_larger(kiln_ceil_divide(launch->task_count, grain), 1);
  threads.count = count_threads_worth_waking(cycles, threads.count);
  launch->range_tasks = grain * choose_range_grains(grains, cycles, threads.count);
  launch->threads = threads;
}

/* Strips are sized to share the first-level cache with the data that streams past them. Those that
 have a best length of their own settle for the second level. */
static void size_strips(kiln_launch *launch, const kiln_target *target) {
  const kiln_linked_pipeline *pipeline = launch->pipeline;
  int64_t task_bytes = sizeof(float);
  for (int i = 0; i < launch->pipeline->strips.count; i++) {
    task_bytes += launch->strips[i].task_bytes;
  }
  int64_t tasks = launch->range_tasks;
  if (pipeline->strip_tasks > 0) {
    int64_t fitting = target->level2_bytes / STRIP_CACHE_DIVISOR / task_bytes;
    tasks = kiln_smaller(
        tasks, kiln_smaller(kiln_larger(fitting, 2 * pipeline->grain), pipeline->strip_tasks));
  } else if (pipeline->calls.count > 1) {
    int64_t fitting = target->level1_bytes / STRIP_CACHE_DIVISOR / task_bytes;
    tasks = kiln_smaller(tasks, kiln_larger(fitting, 1));
  }
  launch->strip_tasks = kiln_round_up(tasks, pipeline->grain);
}

static int64_t count_source_rows(const kiln_launch *launch) {
  const kiln_line_buffer *lines = &launch->pipeline->line_buffer;
  return launch->task_count / lines->height * lines->source_height;
}

static int64_t choose_line_capacity(const kiln_launch *launch, const kiln_target *target) {
  const kiln_line_buffer *lines = &launch->pipeline->line_buffer;
  int64_t repeated_rows = (launch->threads.count - 1) * (lines->reach - lines->stride);
  if (repeated_rows * ROWS_PER_REPEATED_ROW > count_source_rows(launch)) return 0;
  int64_t row_bytes = launch->strips[launch->line_strip].task_bytes;
  return kiln_larger(target->level2_bytes / LINE_BUFFER_CACHE_DIVISOR / row_bytes,
                     kiln_line_buffer_span(lines, 2 * launch->strip_tasks));
}

/* Returns the bytes of all threads' scratch. */
static int64_t lay_out_scratch(kiln_launch *launch, const kiln_target *target) {
  launch->line_capacity = has_line_buffer(launch) ? choose_line_capacity(launch, target) : 0;
  int64_t offset =
      (int64_t)(sizeof(kiln_rows) + launch->pipeline->arguments.count * sizeof(void *));
  for (int i = 0; i < launch->pipeline->strips.count; i++) {
    strip_buffer *strip = &launch->strips[i];
    strip->offset = kiln_round_up(offset, KILN_ALIGNMENT);
    int64_t rows = i == launch->line_strip ? launch->line_capacity : launch->strip_tasks;
    offset =
        strip->offset + strip->task_bytes * rows + launch->pipeline->strips.items[i].fixed_bytes;
  }
  launch->thread_bytes = kiln_round_up(offset, KILN_ALIGNMENT);
  int64_t bytes = launch->thread_bytes * launch->threads.count;
  if (!has_line_buffer(launch) || launch->line_capacity > 0) return bytes;
  return bytes + count_source_rows(launch) * launch->strips[launch->line_strip].task_bytes;
}

kiln_status *kiln_launch_plan(kiln_launch *launch, const int64_t *symbols, kiln_threads threads,
                              const kiln_target *target, size_t *out_scratch_bytes) {
  int64_t cycles;
  if (!evaluate_sizes(launch, symbols) ||
      !kiln_size_evaluate(launch->pipeline->cycles, symbols, &cycles)) {
    return kiln_error(KILN_INVALID_ARGUMENT, "the inputs make a tensor too large");
  }
  divide_among_threads(launch, cycles, threads);
  size_strips(launch, target);
  *out_scratch_bytes = lay_out_scratch(launch, target);
  return NULL;
}

typedef struct job {
  const kiln_launch *launch;
  void *const *buffers;
  char *scratch;
  int64_t first_shard; /* Of the stage in hand. */
  atomic_bool is_paused;
  /* The first bad index. Only the thread that sets `exit_code` writes the rest. */
  atomic_int exit_code;
  const kiln_linked_call *exit_call;
  int64_t details[KILN_EXIT_DETAILS];
} job;

static void note_exit(job *work, int code, const kiln_linked_call *call, const int64_t *details) {
  if (code == KILN_EXIT_PAUSED) {
    work->is_paused = true;
    return;
  }
  int none = 0;
  if (!atomic_compare_exchange_strong(&work->exit_code, &none, code)) return;
  work->exit_call = call;
  memcpy(work->details, details, sizeof work->details);
}

static char *scratch_of(const job *work, int worker) {
  return work->scratch + worker * work->launch->thread_bytes;
}

static kiln_rows *held_rows(char *scratch) {
  return (kiln_rows *)scratch;
}

static uintptr_t *pointers_in(char *scratch) {
  return (uintptr_t *)(scratch + sizeof(kiln_rows));
}

/* Kernels address a strip as if it were the whole tensor, so its pointer is moved back by the tasks
   that come before it. */
static uintptr_t strip_pointer(const job *work, char *scratch, int position, int64_t first_task) {
  const kiln_launch *launch = work->launch;
  const strip_buffer *strip = &launch->strips[position];
  if (position == launch->line_strip) {
    if (launch->line_capacity == 0) return (uintptr_t)scratch_of(work, launch->threads.count);
    first_task = held_rows(scratch)->first;
  }
  return (uintptr_t)scratch + strip->offset - (uintptr_t)first_task * strip->task_bytes;
}

static void point_at_buffers(const job *work, char *scratch, int64_t first_task) {
  const kiln_launch *launch = work->launch;
  for (int i = 0; i < launch->pipeline->arguments.count; i++) {
    kiln_kernel_argument argument = launch->pipeline->arguments.items[i];
    pointers_in(scratch)[i] = argument.is_strip
                                  ? strip_pointer(work, scratch, argument.position, first_task)
                                  : (uintptr_t)work->buffers[argument.position];
  }
}

/* With a line buffer, the first call takes `source_rows` in place of the tasks. With shards, the
   tasks are those of all calls, one after another. */
static kiln_rows tasks_of_call(const kiln_launch *launch, int position, kiln_rows tasks,
                               kiln_rows source_rows) {
  const kiln_linked_call *calls = launch->pipeline->calls.items;
  if (!launch->pipeline->is_control) {
    return position == 0 && has_line_buffer(launch) ? source_rows : tasks;
  }
  int64_t shard_count = (int64_t)calls[position].sharded_stages * KILN_SHARDS_PER_STAGE;
  if (!launch->runs_shards) {
    bool is_in_range = tasks.first <= position && position < tasks.end;
    return (kiln_rows){0, is_in_range ? kiln_larger(shard_count, 1) : 0};
  }
  int64_t earlier = 0;
  for (int i = 0; i < position; i++) {
    earlier += (int64_t)calls[i].sharded_stages * KILN_SHARDS_PER_STAGE;
  }
  return (kiln_rows){kiln_larger(tasks.first - earlier, 0),
                     kiln_smaller(tasks.end - earlier, shard_count)};
}

/* Returns false after an early exit. */
static bool run_calls(job *work, char *scratch, kiln_rows tasks, kiln_rows source_rows) {
  const kiln_launch *launch = work->launch;
  point_at_buffers(work, scratch, tasks.first);
  void *const *pointers = (void **)pointers_in(scratch);
  const int64_t *sizes = launch->sizes;
  for (int i = 0; i < launch->pipeline->calls.count; i++) {
    const kiln_linked_call *call = &launch->pipeline->calls.items[i];
    kiln_rows own = tasks_of_call(launch, i, tasks, source_rows);
    int64_t details[KILN_EXIT_DETAILS] = {0};
    int code = own.first < own.end ? call->entry(pointers, sizes, own.first, own.end, details) : 0;
    if (code != 0) {
      note_exit(work, code, call, details);
      return false;
    }
    pointers += call->argument_count;
    sizes += call->sizes.count;
  }
  return true;
}

static void run_range(void *context, int worker, int64_t begin, int64_t end) {
  job *work = context;
  const kiln_launch *launch = work->launch;
  const kiln_line_buffer *lines = &launch->pipeline->line_buffer;
  char *scratch = scratch_of(work, worker);
  for (kiln_rows tasks = {begin}; tasks.first < end; tasks.first = tasks.end) {
    tasks.end = kiln_smaller(tasks.first + launch->strip_tasks, end);
    kiln_rows source_rows = {0};
    if (launch->line_capacity > 0) {
      const strip_buffer *strip = &launch->strips[launch->line_strip];
      tasks.end = kiln_smaller(tasks.end, kiln_round_up(tasks.first + 1, lines->height));
      source_rows =
          kiln_line_buffer_advance(lines, tasks, held_rows(scratch), scratch + strip->offset,
                                   strip->task_bytes, launch->line_capacity);
    }
    if (!run_calls(work, scratch, tasks, source_rows)) return;
  }
}

static void run_source_range(void *context, int worker, int64_t begin, int64_t end) {
  run_calls(context, scratch_of(context, worker), (kiln_rows){0}, (kiln_rows){begin, end});
}

static void start_line_buffers(job *work) {
  const kiln_launch *launch = work->launch;
  if (launch->line_capacity == 0) {
    kiln_parallel_for(launch->threads, count_source_rows(launch), 1, run_source_range, work);
  }
  for (int worker = 0; worker < launch->threads.count; worker++) {
    *held_rows(scratch_of(work, worker)) = (kiln_rows){0};
  }
}

static void run_shard_range(void *context, int worker, int64_t begin, int64_t end) {
  job *work = context;
  kiln_rows shards = {work->first_shard + begin, work->first_shard + end};
  run_calls(work, scratch_of(work, worker), shards, (kiln_rows){0});
}

/* Makes one trip of each call. */
static void run_shards(job *work) {
  const kiln_launch *launch = work->launch;
  for (int i = 0; i < launch->pipeline->calls.count; i++) {
    int stage_count = launch->pipeline->calls.items[i].sharded_stages;
    for (int stage = 0; stage < stage_count && work->exit_code == 0; stage++) {
      kiln_parallel_for(launch->threads, KILN_SHARDS_PER_STAGE, launch->range_tasks,
                        run_shard_range, work);
      work->first_shard += KILN_SHARDS_PER_STAGE;
    }
  }
}

static kiln_status *index_error(const job *work) {
  const kiln_checked_op *checked = &work->exit_call->checked.items[work->exit_code - 1];
  kiln_status *status =
      kiln_error(KILN_INVALID_ARGUMENT, "index %" PRId64 " is out of range for size %" PRId64,
                 work->details[0], work->details[1]);
  return kiln_error_at_op(status, checked->op, checked->origins);
}

kiln_status *kiln_launch_run(const kiln_launch *launch, void *const *buffers, void *scratch,
                             bool *out_paused) {
  job work = {launch, buffers, scratch};
  if (has_line_buffer(launch)) start_line_buffers(&work);
  if (launch->runs_shards) {
    run_shards(&work);
  } else {
    kiln_parallel_for(launch->threads, launch->task_count, launch->range_tasks, run_range, &work);
  }
  *out_paused = work.is_paused;
  return work.exit_code > 0 ? index_error(&work) : NULL;
}
