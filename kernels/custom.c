/* Calls an op that the host implements. */
#include "graph/host_function.h"
#include "kernels/families.h"

static void describe_all(const kiln_tensor *tensors, int count, kiln_array *out_arrays) {
  for (int i = 0; i < count; i++) {
    const kiln_tensor *tensor = &tensors[i];
    out_arrays[i] = (kiln_array){NULL, tensor->dtype, tensor->rank, tensor->extents, tensor->data};
  }
}

kiln_status *kiln_run_custom(const kiln_call *call) {
  const kiln_node *node = call->node;
  const kiln_host_function *function = node->attributes->host_function;
  kiln_array inputs[KILN_MAX_CUSTOM_ARRAYS];
  kiln_array outputs[KILN_MAX_CUSTOM_ARRAYS];
  describe_all(call->operands, node->operands.count, inputs);
  describe_all(call->results, node->result_count, outputs);
  kiln_custom_call described = {.inputs = inputs,
                                .input_count = node->operands.count,
                                .outputs = outputs,
                                .output_count = node->result_count,
                                .attributes = function->attributes,
                                .attribute_count = function->attribute_count};
  const char *failure = function->run(function->context, &described);
  return failure == NULL ? NULL : kiln_error(KILN_INVALID_ARGUMENT, "%s", failure);
}
