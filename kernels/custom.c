/* Calls an op that the host implements. */
#include "kernels/families.h"
#include "ops/host_function.h"

static void describe_all(const kiln_tensor *tensors, int count, kiln_array *out_arrays) {
  for (int i = 0; i < count; i++) {
    const kiln_tensor *tensor = &tensors[i];
    out_arrays[i] = (kiln_array){NULL, tensor->dtype, tensor->rank, tensor->extents, tensor->data};
  }
}

kiln_status *kiln_run_custom(const kiln_call *call) {
  const kiln_operation *operation = &call->operation;
  const kiln_host_function *function = operation->attributes->host_function;
  kiln_array inputs[KILN_MAX_CUSTOM_ARRAYS];
  kiln_array outputs[KILN_MAX_CUSTOM_ARRAYS];
  describe_all(call->operands, operation->operand_count, inputs);
  describe_all(call->results, operation->result_count, outputs);
  kiln_custom_call described = {.inputs = inputs,
                                .input_count = operation->operand_count,
                                .outputs = outputs,
                                .output_count = operation->result_count,
                                .attributes = function->attributes,
                                .attribute_count = function->attribute_count};
  const char *failure = function->run(function->context, &described);
  return failure == NULL ? NULL : kiln_error(KILN_INVALID_ARGUMENT, "%s", failure);
}
