/* The error that --weights brings. */
#ifndef KILN_HOSTS_CLI_MEASURE_WEIGHT_ERROR_H
#define KILN_HOSTS_CLI_MEASURE_WEIGHT_ERROR_H

#include <jansson.h>

#include "hosts/cli/job/job.h"

/* For each output, how far it lies from what the original weights give on the job's inputs. The
   caller releases the list with json_decref. */
json_t *measure_weight_errors(const model_job *job, const model_arguments *model);

void print_weight_errors(const json_t *errors, const char *format);

#endif
