/* Predicts how much faster a model would run on more cores than this machine may have. */
#ifndef KILN_HOSTS_CLI_MEASURE_SCALING_H
#define KILN_HOSTS_CLI_MEASURE_SCALING_H

#include <jansson.h>

#include "hosts/cli/job/job.h"

/* Loads the model for one thread and for `threads`, and times both for about `seconds` in all.
   docs/command-line.md lists the result's fields. The caller releases it with json_decref. */
json_t *predict_scaling(const model_job *job, const model_arguments *model, size_t threads,
                        double seconds);

void print_scaling(const json_t *prediction);

#endif
