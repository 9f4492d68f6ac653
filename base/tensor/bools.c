#include "base/tensor/bools.h"

void kiln_normalize_bools(kiln_arena *arena, kiln_tensor *tensor) {
  if (tensor->dtype != KILN_BOOL) return;
  const uint8_t *stored = tensor->data;
  kiln_tensor_allocate_within(arena, tensor);
  int64_t count = kiln_tensor_count(tensor);
  for (int64_t i = 0; i < count; i++) {
    ((uint8_t *)tensor->data)[i] = stored[i] != 0;
  }
}
