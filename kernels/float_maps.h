/* The elementwise ops that take most of a model's time, on f32 as it lies in memory. Their loops
   are vectorized, and the ops that IEEE 754 rounds exactly give the same bits as in arithmetic.h.
 */
#ifndef KILN_KERNELS_FLOAT_MAPS_H
#define KILN_KERNELS_FLOAT_MAPS_H

#include "ops/op.h"

/* Each operand, and the results, are `count` elements side by side. */
typedef void kiln_float_map(int64_t count, const void *const *operands, void *results);

/* NULL if there is none. `dtype` is that of the op's last operand. */
kiln_float_map *kiln_find_float_map(kiln_op op, kiln_dtype dtype);

#endif
