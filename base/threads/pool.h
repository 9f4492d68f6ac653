/* Parallel loops, on Kiln's own workers or on threads that the host lends. */
#ifndef KILN_BASE_THREADS_POOL_H
#define KILN_BASE_THREADS_POOL_H

#include <stdint.h>

enum { KILN_MAX_THREADS = 256 };

/* A caller's share of the pool. Zeroed, it means the calling thread alone. */
typedef struct kiln_threads {
  int count;             /* The caller is one of them. */
  int spin_microseconds; /* How long a worker waits for more work before it sleeps. */
  int core_count;        /* If not 0, no more than this many threads share the caller's cores. */
} kiln_threads;

/* Runs the tasks from `begin` up to `end`. No two calls that overlap in time get the same
   `worker`, which is below the thread count, so it can pick scratch memory. */
typedef void kiln_task_range(void *context, int worker, int64_t begin, int64_t end);

/* Runs `task_count` tasks, in ranges that start at multiples of `grain` and hold at most that
   many. Ranges never wait for each other, and may run one after another in any order: a nested
   call or a busy pool runs them all on the caller. Workers use the caller's floating-point mode. */
void kiln_parallel_for(kiln_threads threads, int64_t task_count, int64_t grain,
                       kiln_task_range *run, void *context);

#endif
