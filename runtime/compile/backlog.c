/* Threads take jobs in the order of the lists, not by task number, so none is idle while a job is
   left, and none waits for another. */
#include "runtime/compile/backlog.h"

#include <stdlib.h>

#include "base/integer.h"

/* The next position below `count`, or -1. The list may grow later, so `next` never passes it. */
static int take_next(atomic_int *next, int count) {
  int position = atomic_load(next);
  while (position < count) {
    if (atomic_compare_exchange_weak(next, &position, position + 1)) return position;
  }
  return -1;
}

static bool write_some_weights(kiln_backlog *backlog) {
  int position = take_next(&backlog->next_weights, backlog->weights.count);
  if (position >= 0) kiln_weights_write(&backlog->weights.items[position]);
  return position >= 0;
}

static bool compile_one_kernel(kiln_backlog *backlog, kiln_acquirer *acquirer) {
  int position = take_next(&backlog->next_kernel, backlog->kernels.count);
  if (position < 0) return false;
  kiln_kernel_job *job = backlog->kernels.items[position];
  job->failure = kiln_kernel_acquire(acquirer, job->kernel, job->code);
  return true;
}

static int count_weights_left(const kiln_backlog *backlog) {
  return backlog->weights.count - atomic_load(&backlog->next_weights);
}

/* Calls `work` once for each thread that there is a job for. */
static void employ_threads(const kiln_backlog *backlog, int64_t job_count, kiln_task_range *work,
                           void *context) {
  int64_t thread_count = kiln_smaller(kiln_larger(backlog->threads.count, 1), job_count);
  kiln_parallel_for(backlog->threads, thread_count, 1, work, context);
}

typedef struct foreground {
  kiln_backlog *backlog;
  void (*work)(void *context);
  void *context;
  atomic_bool has_started;
  atomic_bool has_ended;
  kiln_status *failure;
} foreground;

static void work_or_help(void *context, int worker, int64_t begin, int64_t end) {
  foreground *main_job = context;
  if (!atomic_exchange(&main_job->has_started, true)) {
    main_job->failure = kiln_attempt(main_job->work, main_job->context);
    atomic_store(&main_job->has_ended, true);
  }
  while (!atomic_load(&main_job->has_ended) && write_some_weights(main_job->backlog)) {
  }
}

void kiln_backlog_reduce_during(kiln_backlog *backlog, void (*work)(void *context), void *context) {
  foreground main_job = {backlog, work, context};
  employ_threads(backlog, 1 + (int64_t)count_weights_left(backlog), work_or_help, &main_job);
  kiln_raise_if_error(main_job.failure);
}

/* Weights come in small parts, which even out the threads' times at the end. */
static void take_jobs(void *context, int worker, int64_t begin, int64_t end) {
  kiln_backlog *backlog = context;
  kiln_acquirer acquirer = {backlog->flags, backlog->processor};
  while (compile_one_kernel(backlog, &acquirer)) {
  }
  kiln_acquirer_finish(&acquirer);
  while (write_some_weights(backlog)) {
  }
}

static int longest_first(const void *left, const void *right) {
  size_t left_length = strlen(kiln_loop_kernel_text((*(kiln_kernel_job *const *)left)->kernel));
  size_t right_length = strlen(kiln_loop_kernel_text((*(kiln_kernel_job *const *)right)->kernel));
  return (left_length < right_length) - (left_length > right_length);
}

void kiln_backlog_clear(kiln_backlog *backlog) {
  int kernel_count = backlog->kernels.count;
  if (kernel_count > 0) {
    qsort((void *)backlog->kernels.items, kernel_count, sizeof(kiln_kernel_job *), longest_first);
  }
  employ_threads(backlog, (int64_t)kernel_count + count_weights_left(backlog), take_jobs, backlog);
}
