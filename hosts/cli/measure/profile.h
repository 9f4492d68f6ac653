/* Where the time of a run goes. */
#ifndef KILN_HOSTS_CLI_MEASURE_PROFILE_H
#define KILN_HOSTS_CLI_MEASURE_PROFILE_H

#include <jansson.h>

#include "hosts/cli/job/job.h"

/* An average run. */
typedef struct run_profile {
  json_t *steps;  /* In their order. The caller releases them with json_decref. */
  double seconds; /* Of the steps and all between them. */
} run_profile;

/* Runs the job once to warm it up, and then for about `seconds`. */
run_profile profile_warm_runs(const model_job *job, double seconds);

double total_seconds(const json_t *steps);

/* The step in another profile of the same session, or NULL. */
const json_t *find_step(const json_t *steps, const json_t *wanted, size_t likely_position);

/* A new list, with the highest rank first. */
json_t *sort_steps(const json_t *steps, double (*rank)(const json_t *step));

/* Its kind, name, type and source ops, which end the line. */
void print_step_name(const json_t *step);

/* An average run's "steps", the job's "inputs" and the machine's "limits", released likewise. */
json_t *measure_profile(const model_job *job, double seconds);

void print_profile(const json_t *profile);

/* In the Trace Event format, which Perfetto opens. */
void write_trace(const json_t *profile, const char *path);

#endif
