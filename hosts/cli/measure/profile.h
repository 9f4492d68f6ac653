/* Where the time of a run goes. */
#ifndef KILN_HOSTS_CLI_MEASURE_PROFILE_H
#define KILN_HOSTS_CLI_MEASURE_PROFILE_H

#include <jansson.h>

#include "hosts/cli/job/job.h"

/* The steps of an average run, in their order. The caller releases them with json_decref. */
json_t *profile_steps(const model_job *job, double seconds);
double total_seconds(const json_t *steps);

/* Those "steps", the job's "inputs" and the machine's "limits", released likewise. */
json_t *measure_profile(const model_job *job, double seconds);

void print_profile(const json_t *profile);

/* In the Trace Event format, which Perfetto opens. */
void write_trace(const json_t *profile, const char *path);

#endif
