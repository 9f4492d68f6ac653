/* Predicts how long parallel loops would take if each of their threads had a core. The ranges run
   one after another on the calling thread, and are timed. Threads with clocks of their own then
   take those times as real ones would take the ranges. */
#ifndef KILN_BASE_THREADS_SIMULATION_H
#define KILN_BASE_THREADS_SIMULATION_H

#include "base/threads/shares.h"

/* Totals over the loops that were simulated. The times are in nanoseconds. */
typedef struct kiln_simulation {
  int64_t ranges;
  int64_t elapsed;  /* What simulating took. */
  int64_t work;     /* The sum of the ranges' times. */
  int64_t longest;  /* From the start of a loop until its last thread ends. */
  int64_t barriers; /* Assumed, for starting the threads and waiting for them. */
} kiln_simulation;

/* From now on the calling thread's loops add to `totals`, or really run if that is NULL. Returns
   what they did before. */
kiln_simulation *kiln_simulate_loops(kiln_simulation *totals);

/* Runs a job of several threads, if this thread's loops are simulated. Else it returns false. */
bool kiln_try_simulating(const kiln_job *job);

/* When the last thread ends, if each range takes its entry of `nanoseconds`. */
int64_t kiln_replay_job(const kiln_job *job, const int64_t *nanoseconds);

#endif
