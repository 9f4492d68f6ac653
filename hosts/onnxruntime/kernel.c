#include "hosts/onnxruntime/kernel.h"

#include <stdlib.h>
#include <string.h>

/* Kiln takes no tensor of more axes. */
enum { MAX_RANK = 12 };

/* It never changes, so any number of runs share it. */
typedef struct kernel {
  OrtNodeComputeInfo base;
  const OrtApi *api;
  kiln_session *session;
  const kiln_signature *signature;
  size_t *input_positions;   /* Among the node's, for each of the session's. */
  const char **output_names; /* For each of the node's. */
  size_t output_count;
} kernel;

/* Running */

typedef struct call {
  const kernel *self;
  OrtKernelContext *context;
  int64_t (*shapes)[MAX_RANK];
  kiln_array *inputs;
  kiln_array **outputs;
} call;

/* ONNX Runtime has checked the element type. Kiln checks the shape. */
static OrtStatus *view_input(const call *run, size_t index) {
  const OrtApi *api = run->self->api;
  const OrtValue *value;
  RETURN_IF_ERROR(
      api->KernelContext_GetInput(run->context, run->self->input_positions[index], &value));
  kiln_array *input = &run->inputs[index];
  *input = (kiln_array){NULL, run->self->signature->inputs[index].dtype, 0, run->shapes[index]};
  RETURN_IF_ERROR(api->GetTensorData(value, &input->data));

  OrtTensorTypeAndShapeInfo *type;
  RETURN_IF_ERROR(api->GetTensorTypeAndShape(value, &type));
  size_t rank = 0;
  OrtStatus *status = api->GetDimensionsCount(type, &rank);
  if (status == NULL && rank <= MAX_RANK) {
    status = api->GetDimensions(type, run->shapes[index], rank);
  }
  api->ReleaseTensorTypeAndShapeInfo(type);
  input->rank = (int32_t)rank;
  return status;
}

/* The first call for an output allocates it. */
static OrtStatus *find_output(const call *run, size_t index, const kiln_array *output,
                              void **out_data) {
  const OrtApi *api = run->self->api;
  OrtValue *value;
  RETURN_IF_ERROR(
      api->KernelContext_GetOutput(run->context, index, output->shape, output->rank, &value));
  return api->GetTensorMutableData(value, out_data);
}

/* A failure here happens again in give_output, which reports it. */
static void *place_output(void *context, size_t index, const kiln_array *output) {
  const call *run = context;
  void *data = NULL;
  run->self->api->ReleaseStatus(find_output(run, index, output, &data));
  return data;
}

static OrtStatus *give_output(const call *run, size_t index) {
  const kiln_array *output = run->outputs[index];
  void *data;
  RETURN_IF_ERROR(find_output(run, index, output, &data));
  size_t bytes = kiln_dtype_bytes(output->dtype);
  for (int axis = 0; axis < output->rank; axis++) {
    bytes *= output->shape[axis];
  }
  if (data != output->data && bytes > 0) memcpy(data, output->data, bytes);
  return NULL;
}

/* Kiln does the work of any task that is not run, so a failure costs only time. */
static void lend_threads(void *context, size_t count, void (*task)(void *argument, size_t index),
                         void *argument) {
  const call *run = context;
  const OrtApi *api = run->self->api;
  api->ReleaseStatus(api->KernelContext_ParallelFor(run->context, task, count, 0, argument));
}

static OrtStatus *run_session(call *run) {
  const kernel *self = run->self;
  size_t input_count = self->signature->input_count;
  for (size_t i = 0; i < input_count; i++) {
    RETURN_IF_ERROR(view_input(run, i));
  }
  kiln_run_options options = {.struct_size = sizeof options,
                              .outputs = self->output_names,
                              .output_count = self->output_count,
                              .parallel_loop = lend_threads,
                              .parallel_loop_context = run,
                              .place_output = place_output,
                              .place_output_context = run};
  RETURN_IF_ERROR(host_status(self->api, kiln_session_run(self->session, &options, run->inputs,
                                                          input_count, run->outputs)));
  OrtStatus *status = NULL;
  for (size_t i = 0; i < self->output_count; i++) {
    if (status == NULL) status = give_output(run, i);
    kiln_array_destroy(run->outputs[i]);
  }
  return status;
}

static OrtStatus *compute(OrtNodeComputeInfo *base, void *state, OrtKernelContext *context) {
  const kernel *self = (const kernel *)base;
  size_t input_count = self->signature->input_count;
  call run = {self, context};
  run.shapes = malloc(input_count * (sizeof *run.shapes + sizeof *run.inputs) +
                      self->output_count * sizeof *run.outputs);
  if (run.shapes == NULL) return host_out_of_memory(self->api);
  run.inputs = (kiln_array *)(run.shapes + input_count);
  run.outputs = (kiln_array **)(run.inputs + input_count);
  OrtStatus *status = run_session(&run);
  free(run.shapes);
  return status;
}

static OrtStatus *create_state(OrtNodeComputeInfo *base, OrtNodeComputeContext *context,
                               void **out_state) {
  *out_state = NULL;
  return NULL;
}

static void release_state(OrtNodeComputeInfo *base, void *state) {}

/* Matching the session with the node */

static OrtStatus *disagreement(const OrtApi *api) {
  return api->CreateStatus(ORT_FAIL, "Kiln and ONNX Runtime disagree on the values of a group");
}

static OrtStatus *match_inputs(kernel *self, const OrtValueInfo **values, size_t count) {
  size_t matched = 0;
  for (size_t position = 0; position < count; position++) {
    const char *name;
    RETURN_IF_ERROR(self->api->GetValueInfoName(values[position], &name));
    for (size_t i = 0; i < self->signature->input_count; i++) {
      if (strcmp(self->signature->inputs[i].name, name) != 0) continue;
      self->input_positions[i] = position;
      matched++;
    }
  }
  return matched == self->signature->input_count ? NULL : disagreement(self->api);
}

static OrtStatus *match_outputs(kernel *self, const OrtValueInfo **values) {
  for (size_t position = 0; position < self->output_count; position++) {
    const char *name;
    RETURN_IF_ERROR(self->api->GetValueInfoName(values[position], &name));
    for (size_t i = 0; i < self->signature->output_count; i++) {
      const char *own_name = self->signature->outputs[i].name;
      if (strcmp(own_name, name) == 0) self->output_names[position] = own_name;
    }
    if (self->output_names[position] == NULL) return disagreement(self->api);
  }
  return NULL;
}

static OrtStatus *match_with(kernel *self, const OrtNode *node, const OrtValueInfo **values,
                             size_t input_count) {
  RETURN_IF_ERROR(self->api->Node_GetInputs(node, values, input_count));
  RETURN_IF_ERROR(match_inputs(self, values, input_count));
  RETURN_IF_ERROR(self->api->Node_GetOutputs(node, values, self->output_count));
  return match_outputs(self, values);
}

static OrtStatus *match(kernel *self, const OrtNode *node) {
  size_t input_count;
  RETURN_IF_ERROR(self->api->Node_GetNumInputs(node, &input_count));
  RETURN_IF_ERROR(self->api->Node_GetNumOutputs(node, &self->output_count));
  if (self->output_count == 0) return disagreement(self->api);
  self->input_positions = calloc(self->signature->input_count + 1, sizeof *self->input_positions);
  self->output_names = calloc(self->output_count, sizeof *self->output_names);
  const OrtValueInfo **values = calloc(input_count + self->output_count, sizeof *values);
  bool has_room = self->input_positions != NULL && self->output_names != NULL && values != NULL;
  OrtStatus *status =
      has_room ? match_with(self, node, values, input_count) : host_out_of_memory(self->api);
  free(values);
  return status;
}

OrtStatus *kernel_create(const OrtApi *api, kiln_session *session, const OrtNode *fused_node,
                         OrtNodeComputeInfo **out_kernel) {
  kernel *self = malloc(sizeof *self);
  if (self == NULL) {
    kiln_session_destroy(session);
    return host_out_of_memory(api);
  }
  *self = (kernel){{HOST_API_VERSION, create_state, compute, release_state},
                   api,
                   session,
                   kiln_session_signature(session, 0)};
  OrtStatus *status = match(self, fused_node);
  if (status != NULL) kernel_destroy(&self->base);
  *out_kernel = status == NULL ? &self->base : NULL;
  return status;
}

void kernel_destroy(OrtNodeComputeInfo *base) {
  kernel *self = (kernel *)base;
  if (self == NULL) return;
  kiln_session_destroy(self->session);
  free(self->input_positions);
  free(self->output_names);
  free(self);
}
