#include "base/threads/simulation.h"

#include <stdlib.h>

#include "base/system/costs.h"
#include "base/system/cpu.h"

/* The table of costs is in cycles, and a simulation is in the time of a 3 GHz core. */
static int64_t nanoseconds_of(double cycles) {
  enum { CYCLES_PER_NANOSECOND = 3 };
  return (int64_t)(cycles / CYCLES_PER_NANOSECOND);
}

static _Thread_local kiln_simulation *current;
static _Thread_local bool is_in_range;

kiln_simulation *kiln_simulate_loops(kiln_simulation *totals) {
  kiln_simulation *before = current;
  current = totals;
  return before;
}

typedef struct simulated_thread {
  int64_t clock;
  int64_t next_range; /* The one that follows its last. */
  bool has_ended;
} simulated_thread;

/* -1 if all have ended. */
static int first_to_be_free(const simulated_thread *threads, int count) {
  int first = -1;
  for (int i = 0; i < count; i++) {
    if (!threads[i].has_ended && (first < 0 || threads[i].clock < threads[first].clock)) first = i;
  }
  return first;
}

int64_t kiln_replay_job(const kiln_job *job, const int64_t *nanoseconds) {
  kiln_share shares[KILN_MAX_THREADS];
  simulated_thread threads[KILN_MAX_THREADS];
  kiln_deal_shares(job, shares);
  for (int i = 0; i < job->threads.count; i++) {
    threads[i] = (simulated_thread){.next_range = kiln_share_start(job, i)};
  }
  int64_t end = 0;
  for (;;) {
    int taker = first_to_be_free(threads, job->threads.count);
    if (taker < 0) return end;
    simulated_thread *thread = &threads[taker];
    int64_t range = kiln_take_next_range(job, shares, taker);
    thread->has_ended = range == KILN_NO_RANGE;
    if (thread->has_ended) continue;
    if (range != thread->next_range)
      thread->clock += nanoseconds_of(kiln_avx2_costs.thread.takeover);
    thread->clock += nanoseconds[range];
    thread->next_range = range + 1;
    end = kiln_larger(end, thread->clock);
  }
}

/* The last share goes first, so that none finds its data prefetched by the share before it. */
static void time_ranges(const kiln_job *job, int64_t *out_nanoseconds) {
  for (int thread = job->threads.count - 1; thread >= 0; thread--) {
    int64_t end = kiln_share_start(job, thread + 1);
    int64_t before = kiln_cpu_nanoseconds();
    for (int64_t range = kiln_share_start(job, thread); range < end; range++) {
      kiln_run_range(job, thread, range);
      int64_t after = kiln_cpu_nanoseconds();
      out_nanoseconds[range] = after - before;
      before = after;
    }
  }
}

/* A real team would be busy with the outer loop, and leave this one to its caller. */
static void run_nested(const kiln_job *job) {
  for (int64_t range = 0; range < kiln_count_ranges(job); range++) {
    kiln_run_range(job, 0, range);
  }
}

bool kiln_try_simulating(const kiln_job *job) {
  kiln_simulation *totals = current;
  if (totals == NULL) return false;
  if (is_in_range) {
    run_nested(job);
    return true;
  }
  int64_t start = kiln_cpu_nanoseconds();
  int64_t range_count = kiln_count_ranges(job);
  int64_t *nanoseconds = calloc(range_count, sizeof *nanoseconds);
  if (nanoseconds == NULL) return false;
  is_in_range = true;
  time_ranges(job, nanoseconds);
  is_in_range = false;
  totals->ranges += range_count;
  for (int64_t range = 0; range < range_count; range++) {
    totals->work += nanoseconds[range];
  }
  totals->longest += kiln_replay_job(job, nanoseconds);
  const kiln_thread_costs *costs = &kiln_avx2_costs.thread;
  totals->barriers +=
      nanoseconds_of(costs->barrier + costs->barrier_per_thread * job->threads.count);
  free(nanoseconds);
  totals->elapsed += kiln_cpu_nanoseconds() - start;
  return true;
}
