#include "ops/reliance.h"

#include <string.h>

static bool agrees(const kiln_relied_input *fixed, const kiln_array *input) {
  const kiln_tensor *tensor = &fixed->tensor;
  if (input->rank != tensor->rank) return false;
  if (fixed->reliance == KILN_RELIES_ON_RANK) return true;
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (input->shape[axis] != tensor->extents[axis]) return false;
  }
  return tensor->data == NULL || memcmp(tensor->data, input->data, kiln_tensor_bytes(tensor)) == 0;
}

int kiln_first_misfit(const kiln_relied_inputs *fixed, const kiln_array *inputs) {
  for (int i = 0; i < fixed->count; i++) {
    if (!agrees(&fixed->items[i], &inputs[i])) return i;
  }
  return -1;
}
