/* Which thread takes which range of a parallel loop. Each thread is dealt one contiguous share, so
   that it meets the same data from loop to loop, and goes through it in order. When that is used
   up, it takes over the second half of what another has left. Both then go on in order, which their
   prefetching and their line buffers rely on. */
#ifndef KILN_BASE_THREADS_SHARES_H
#define KILN_BASE_THREADS_SHARES_H

#include <stdalign.h>
#include <stdatomic.h>

#include "base/integer.h"
#include "base/tensor/buffer.h"
#include "base/threads/pool.h"

enum { KILN_NO_RANGE = -1, KILN_MAX_RANGES = INT32_MAX };

/* The arguments of kiln_parallel_for. */
typedef struct kiln_job {
  kiln_threads threads;
  int64_t task_count;
  int64_t grain;
  kiln_task_range *run;
  void *context;
} kiln_job;

/* The numbers of the ranges that a thread has yet to start. Its first and its end are the halves of
   one word, so that both change at once. */
typedef struct kiln_share {
  alignas(KILN_ALIGNMENT) _Atomic uint64_t ranges;
} kiln_share;

static inline int64_t kiln_count_ranges(const kiln_job *job) {
  return kiln_ceil_divide(job->task_count, job->grain);
}

static inline void kiln_run_range(const kiln_job *job, int worker, int64_t range) {
  int64_t begin = range * job->grain;
  job->run(job->context, worker, begin, kiln_smaller(begin + job->grain, job->task_count));
}

/* The first range that a thread is dealt. Its share ends where the next thread's starts. */
static inline int64_t kiln_share_start(const kiln_job *job, int thread) {
  return kiln_count_ranges(job) * thread / job->threads.count;
}

/* `shares` has one for each of the job's threads. */
void kiln_deal_shares(const kiln_job *job, kiln_share *shares);

/* The thread's next range, or KILN_NO_RANGE. All threads may call it at once. */
int64_t kiln_take_next_range(const kiln_job *job, kiln_share *shares, int thread);

#endif
