/* Times runs of a model. */
#ifndef KILN_HOSTS_CLI_MEASURE_TIMING_H
#define KILN_HOSTS_CLI_MEASURE_TIMING_H

#include "hosts/cli/job/job.h"

double now_seconds(void);

/* Calls `work` on each item at once, each on a thread of its own, and gives the time for all. */
double time_on_threads(void *(*work)(void *item), void *items, size_t count, size_t item_bytes);

/* The least value that this fraction of the values do not exceed. It sorts them. */
double quantile(double *values, size_t count, double fraction);

typedef struct run_times {
  size_t runs;
  double runs_per_second;
  double median, p90, p99; /* Of one run, in seconds. */
} run_times;

/* Each caller runs the job over and over, and at least once. */
run_times time_job(const model_job *job, size_t caller_count, double seconds);

#endif
