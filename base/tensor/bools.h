/* Kernels rely on a bool being 0 or 1, and a file may hold any byte. */
#ifndef KILN_BASE_TENSOR_BOOLS_H
#define KILN_BASE_TENSOR_BOOLS_H

#include "base/tensor/tensor.h"

/* Points a dense tensor of bools at a copy that holds only those two, and lasts as long as the
   arena. Leaves other types alone. Raises. */
void kiln_normalize_bools(kiln_arena *arena, kiln_tensor *tensor);

#endif
