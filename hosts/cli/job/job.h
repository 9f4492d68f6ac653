/* A loaded model with inputs to run it on. */
#ifndef KILN_HOSTS_CLI_JOB_JOB_H
#define KILN_HOSTS_CLI_JOB_JOB_H

#include "hosts/cli/job/input_arguments.h"
#include "hosts/cli/job/model_arguments.h"

typedef struct job_arguments {
  model_arguments model;
  input_arguments inputs;
  double timeout_seconds;
} job_arguments;

/* A child parser, whose input is a zeroed job_arguments. */
const struct argp *job_parser(void);
void free_job_arguments(const job_arguments *arguments);

typedef struct model_job {
  kiln_session *session;
  kiln_run_options options;
  array_list inputs;
  size_t output_count;
} model_job;

model_job start_job(const job_arguments *arguments);
void finish_job(const model_job *job);

/* `out_outputs` has room for `output_count` arrays. */
kiln_status *try_job(const model_job *job, kiln_array **out_outputs);

/* Gives `output_count` arrays, for free_outputs. */
kiln_array **run_job(const model_job *job);
void free_outputs(const model_job *job, kiln_array **outputs);

#endif
