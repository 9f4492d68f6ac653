#include "hosts/cli/job/job.h"

#include <stdlib.h>

enum { TIMEOUT = 0x100 };

static error_t parse_option(int key, char *value, struct argp_state *state) {
  job_arguments *arguments = state->input;
  if (key == ARGP_KEY_INIT) {
    state->child_inputs[0] = &arguments->model;
    state->child_inputs[1] = &arguments->inputs;
  } else if (key == TIMEOUT) {
    arguments->timeout_seconds = parse_seconds("--timeout", value);
  } else {
    return ARGP_ERR_UNKNOWN;
  }
  return 0;
}

const struct argp *job_parser(void) {
  static const struct argp_option options[] = {
      {"timeout", TIMEOUT, "SECONDS", 0, "Fail if one run takes longer"}, {0}};
  static struct argp_child children[] = {{NULL}, {&INPUT_PARSER}, {NULL}};
  static const struct argp parser = {options, parse_option, .children = children};
  children[0].argp = model_parser();
  return &parser;
}

void free_job_arguments(const job_arguments *arguments) {
  free_model_arguments(&arguments->model);
  free_input_arguments(&arguments->inputs);
}

model_job start_job(const job_arguments *arguments) {
  model_job job = {.options = {.struct_size = sizeof job.options,
                               .signature = arguments->model.signature,
                               .timeout_seconds = arguments->timeout_seconds}};
  check(open_model(&arguments->model, "", &job.session));
  const kiln_signature *signature = find_signature(job.session, arguments->model.signature);
  job.inputs = make_inputs(&arguments->inputs, signature, kiln_session_metadata(job.session));
  job.output_count = signature->output_count;
  return job;
}

void finish_job(const model_job *job) {
  free_arrays(&job->inputs);
  kiln_session_destroy(job->session);
}

kiln_status *try_job(const model_job *job, kiln_array **out_outputs) {
  return kiln_session_run(job->session, &job->options, job->inputs.arrays, job->inputs.count,
                          out_outputs);
}

kiln_array **run_job(const model_job *job) {
  kiln_array **outputs = allocate(job->output_count, sizeof *outputs);
  check(try_job(job, outputs));
  return outputs;
}

void free_outputs(const model_job *job, kiln_array **outputs) {
  for (size_t i = 0; i < job->output_count; i++) {
    kiln_array_destroy(outputs[i]);
  }
  free(outputs);
}
