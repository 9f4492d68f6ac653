#include "runtime/execute/launch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/integer.h"
#include "runtime/execute/line_buffer.h"

enum {
  /* Less work than this is done before another thread could have started on it. */
  CYCLES_PER_THREAD = 4000,
  RANGES_PER_THREAD = 32,
  STRIP_CACHE_DIVISOR = 4,
  FEWEST_RANGE_CYCLES = 3000,
  FEED_CACHE_DIVISOR = 2,
  /* Neighbouring threads compute the same rows of a feed. That pays for one row in this many. */
  ROWS_PER_REPEATED_ROW = 6,
};

/* A buffer argument of one stage. */
typedef struct binding {
  int buffer;
  int strip; /* Its place among the launch's strips, or -1. */
} binding;

typedef struct strip_buffer {
  int buffer;
  int64_t task_bytes;
  int64_t offset; /* In a thread's scratch memory. */
} strip_buffer;

struct kiln_launch {
  kiln_arena arena;
  const kiln_schedule *schedule;
  const kiln_pipeline *pipeline;
  kiln_kernel_entry *const *entries;
  KILN_LIST(binding) bindings; /* Of all stages, one after another; `sizes` likewise. */
  KILN_LIST(strip_buffer) strips;
  int64_t *sizes;

  kiln_threads threads;
  int64_t task_count;
  int64_t range_tasks;
  int64_t strip_tasks;
  /* A thread's scratch: the rows of the feed that it holds, the pointers that it passes, and then
     its strips. */
  int64_t thread_bytes;
  int feed_strip;
  int64_t
      feed_capacity; /* In rows. If 0, the feed is computed first, after all threads' scratch. */
};

static bool has_feed(const kiln_launch *launch) {
  return launch->pipeline->line_buffer.height > 0;
}

static int find_strip(kiln_launch *launch, int buffer) {
  if (launch->schedule->buffers.items[buffer].kind != KILN_STORAGE_STRIP) return -1;
  for (int i = 0; i < launch->strips.count; i++) {
    if (launch->strips.items[i].buffer == buffer) return i;
  }
  KILN_APPEND(&launch->arena, &launch->strips, (strip_buffer){buffer});
  return launch->strips.count - 1;
}

static void list_arguments(void *context) {
  kiln_launch *launch = context;
  int size_count = 0;
  for (int i = 0; i < launch->pipeline->calls.count; i++) {
    const kiln_kernel_call *stage = &launch->pipeline->calls.items[i];
    size_count += stage->sizes.count;
    for (int j = 0; j < stage->buffers.count; j++) {
      int buffer = stage->buffers.items[j];
      KILN_APPEND(&launch->arena, &launch->bindings, (binding){buffer, find_strip(launch, buffer)});
    }
  }
  launch->feed_strip =
      has_feed(launch) ? find_strip(launch, launch->pipeline->line_buffer.buffer) : -1;
  launch->sizes = KILN_NEW_ARRAY(&launch->arena, int64_t, size_count);
}

kiln_status *kiln_launch_create(const kiln_schedule *schedule, const kiln_pipeline *pipeline,
                                kiln_kernel_entry *const *entries, kiln_launch **out_launch) {
  kiln_launch *launch = malloc(sizeof *launch);
  if (launch == NULL) return kiln_out_of_memory();
  *launch = (kiln_launch){.schedule = schedule, .pipeline = pipeline, .entries = entries};
  kiln_status *status = kiln_attempt(list_arguments, launch);
  if (status != NULL) {
    kiln_launch_destroy(launch);
    return status;
  }
  *out_launch = launch;
  return NULL;
}

void kiln_launch_destroy(kiln_launch *launch) {
  if (launch == NULL) return;
  kiln_arena_release(&launch->arena);
  free(launch);
}

static bool evaluate_sizes(kiln_launch *launch, const int64_t *symbols) {
  int64_t *size = launch->sizes;
  for (int i = 0; i < launch->pipeline->calls.count; i++) {
    const kiln_size_list *sizes = &launch->pipeline->calls.items[i].sizes;
    for (int j = 0; j < sizes->count; j++) {
      if (!kiln_size_evaluate(sizes->items[j], symbols, size++)) return false;
    }
  }
  for (int i = 0; i < launch->strips.count; i++) {
    strip_buffer *strip = &launch->strips.items[i];
    const kiln_size *bytes = launch->schedule->buffers.items[strip->buffer].task_bytes;
    if (!kiln_size_evaluate(bytes, symbols, &strip->task_bytes)) return false;
    if (strip->task_bytes > KILN_MAX_TENSOR_BYTES) return false;
  }
  return kiln_size_evaluate(launch->pipeline->task_count, symbols, &launch->task_count);
}

static void divide_among_threads(kiln_launch *launch, int64_t cycles, kiln_threads threads) {
  threads.count = (int)kiln_larger(kiln_smaller(threads.count, cycles / CYCLES_PER_THREAD), 1);
  int64_t ranges = 1;
  if (threads.count > 1) {
    int64_t each = kiln_smaller(cycles / FEWEST_RANGE_CYCLES / threads.count, RANGES_PER_THREAD);
    ranges = threads.count * each;
  }
  int64_t tasks = kiln_larger(kiln_ceil_divide(launch->task_count, ranges), 1);
  launch->range_tasks = kiln_round_up(tasks, launch->pipeline->grain);
  launch->threads = threads;
}

/* Strips are sized to share the first-level cache with the data that streams past them. Those that
 have a best length of their own settle for the second level. */
static void size_strips(kiln_launch *launch, const kiln_target *target) {
  const kiln_pipeline *pipeline = launch->pipeline;
  int64_t task_bytes = sizeof(float);
  for (int i = 0; i < launch->strips.count; i++) {
    task_bytes += launch->strips.items[i].task_bytes;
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

static int64_t count_fed_rows(const kiln_launch *launch) {
  const kiln_line_buffer *feed = &launch->pipeline->line_buffer;
  return launch->task_count / feed->height * feed->source_height;
}

static int64_t choose_feed_capacity(const kiln_launch *launch, const kiln_target *target) {
  const kiln_line_buffer *feed = &launch->pipeline->line_buffer;
  int64_t repeated_rows = (launch->threads.count - 1) * (feed->reach - feed->stride);
  if (repeated_rows * ROWS_PER_REPEATED_ROW > count_fed_rows(launch)) return 0;
  int64_t row_bytes = launch->strips.items[launch->feed_strip].task_bytes;
  return kiln_larger(target->level2_bytes / FEED_CACHE_DIVISOR / row_bytes,
                     kiln_feed_span(feed, 2 * launch->strip_tasks));
}

/* Returns the bytes of all threads' scratch. */
static int64_t lay_out_scratch(kiln_launch *launch, const kiln_target *target) {
  launch->feed_capacity = has_feed(launch) ? choose_feed_capacity(launch, target) : 0;
  int64_t offset = (int64_t)(sizeof(kiln_rows) + launch->bindings.count * sizeof(void *));
  for (int i = 0; i < launch->strips.count; i++) {
    strip_buffer *strip = &launch->strips.items[i];
    strip->offset = kiln_round_up(offset, KILN_ALIGNMENT);
    int64_t rows = i == launch->feed_strip ? launch->feed_capacity : launch->strip_tasks;
    offset = strip->offset + strip->task_bytes * rows +
             launch->schedule->buffers.items[strip->buffer].fixed_bytes;
  }
  launch->thread_bytes = kiln_round_up(offset, KILN_ALIGNMENT);
  int64_t bytes = launch->thread_bytes * launch->threads.count;
  if (!has_feed(launch) || launch->feed_capacity > 0) return bytes;
  return bytes + count_fed_rows(launch) * launch->strips.items[launch->feed_strip].task_bytes;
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
  /* The first early exit. Only the thread that sets `exit_code` writes the rest. */
  atomic_int exit_code;
  const kiln_kernel_call *exit_stage;
  int64_t details[KILN_EXIT_DETAILS];
} job;

static void note_exit(job *work, int code, const kiln_kernel_call *stage, const int64_t *details) {
  int none = 0;
  if (!atomic_compare_exchange_strong(&work->exit_code, &none, code)) return;
  work->exit_stage = stage;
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
  const strip_buffer *strip = &launch->strips.items[position];
  if (position == launch->feed_strip) {
    if (launch->feed_capacity == 0) return (uintptr_t)scratch_of(work, launch->threads.count);
    first_task = held_rows(scratch)->first;
  }
  return (uintptr_t)scratch + strip->offset - (uintptr_t)first_task * strip->task_bytes;
}

static void point_at_buffers(const job *work, char *scratch, int64_t first_task) {
  const kiln_launch *launch = work->launch;
  for (int i = 0; i < launch->bindings.count; i++) {
    binding bound = launch->bindings.items[i];
    pointers_in(scratch)[i] = bound.strip < 0
                                  ? (uintptr_t)work->buffers[bound.buffer]
                                  : strip_pointer(work, scratch, bound.strip, first_task);
  }
}

/* The first stage of a fed pipeline takes `fed_rows` in place of the tasks. Returns false after an
   early exit. */
static bool run_stages(job *work, char *scratch, kiln_rows tasks, kiln_rows fed_rows) {
  const kiln_launch *launch = work->launch;
  point_at_buffers(work, scratch, tasks.first);
  void *const *pointers = (void **)pointers_in(scratch);
  const int64_t *sizes = launch->sizes;
  for (int i = 0; i < launch->pipeline->calls.count; i++) {
    const kiln_kernel_call *stage = &launch->pipeline->calls.items[i];
    kiln_rows own = i == 0 && has_feed(launch) ? fed_rows : tasks;
    if (launch->pipeline->is_side_by_side) own = (kiln_rows){0, tasks.first <= i && i < tasks.end};
    int64_t details[KILN_EXIT_DETAILS] = {0};
    int code =
        own.first < own.end ? launch->entries[i](pointers, sizes, own.first, own.end, details) : 0;
    if (code != 0) {
      note_exit(work, code, stage, details);
      return false;
    }
    pointers += stage->buffers.count;
    sizes += stage->sizes.count;
  }
  return true;
}

static void run_range(void *context, int worker, int64_t begin, int64_t end) {
  job *work = context;
  const kiln_launch *launch = work->launch;
  const kiln_line_buffer *feed = &launch->pipeline->line_buffer;
  char *scratch = scratch_of(work, worker);
  for (kiln_rows tasks = {begin}; tasks.first < end; tasks.first = tasks.end) {
    tasks.end = kiln_smaller(tasks.first + launch->strip_tasks, end);
    kiln_rows fed_rows = {0};
    if (launch->feed_capacity > 0) {
      const strip_buffer *strip = &launch->strips.items[launch->feed_strip];
      tasks.end = kiln_smaller(tasks.end, kiln_round_up(tasks.first + 1, feed->height));
      fed_rows = kiln_feed_advance(feed, tasks, held_rows(scratch), scratch + strip->offset,
                                   strip->task_bytes, launch->feed_capacity);
    }
    if (!run_stages(work, scratch, tasks, fed_rows)) return;
  }
}

static void run_feed_range(void *context, int worker, int64_t begin, int64_t end) {
  run_stages(context, scratch_of(context, worker), (kiln_rows){0}, (kiln_rows){begin, end});
}

static void start_feed(job *work) {
  const kiln_launch *launch = work->launch;
  if (launch->feed_capacity == 0) {
    kiln_parallel_for(launch->threads, count_fed_rows(launch), 1, run_feed_range, work);
  }
  for (int worker = 0; worker < launch->threads.count; worker++) {
    *held_rows(scratch_of(work, worker)) = (kiln_rows){0};
  }
}

static kiln_status *index_error(const job *work) {
  const kiln_node *node = work->exit_stage->checked.items[work->exit_code - 1];
  kiln_status *status =
      kiln_error(KILN_INVALID_ARGUMENT, "index %" PRId64 " is out of range for size %" PRId64,
                 work->details[0], work->details[1]);
  return kiln_error_at(status, node);
}

kiln_status *kiln_launch_run(const kiln_launch *launch, void *const *buffers, void *scratch,
                             bool *out_paused) {
  job work = {launch, buffers, scratch};
  if (has_feed(launch)) start_feed(&work);
  kiln_parallel_for(launch->threads, launch->task_count, launch->range_tasks, run_range, &work);
  *out_paused = work.exit_code == KILN_EXIT_PAUSED;
  return work.exit_code > 0 ? index_error(&work) : NULL;
}
