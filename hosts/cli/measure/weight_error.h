/* The error that --weights and --f16_cache bring. */
#ifndef KILN_HOSTS_CLI_MEASURE_WEIGHT_ERROR_H
#define KILN_HOSTS_CLI_MEASURE_WEIGHT_ERROR_H

#include <jansson.h>

#include "hosts/cli/job/job.h"

/* Whether a session's report shows either flag. */
bool converts_numbers(const json_t *report);

/* For each output, how far it lies from what the model gives without them, on the job's inputs. The
   caller releases the list with json_decref. */
json_t *measure_weight_errors(const model_job *job, const model_arguments *model);

void print_weight_errors(const json_t *errors, const json_t *report);

#endif
