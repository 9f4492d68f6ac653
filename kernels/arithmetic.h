/* What each elementwise op means, on widened elements.

   Floats compute in f64 and round when they are stored. For the ops that IEEE 754 rounds exactly,
   that gives the same bits as computing in f32. Integers compute in 64 bits and wrap when stored.
 */
#ifndef KILN_KERNELS_ARITHMETIC_H
#define KILN_KERNELS_ARITHMETIC_H

#include "ops/op.h"

/* results[i] = op(left[i], right[i]), for operands of `dtype`. A unary op ignores `right`. Each
   result is stored before the next operands are read, so the three may overlap in any way. */
void kiln_apply(kiln_op op, kiln_dtype dtype, int64_t count, const kiln_scalar *left,
                const kiln_scalar *right, kiln_scalar *results);

/* Readies elements that were loaded as `from` to be stored as `to`. */
void kiln_convert(kiln_dtype from, kiln_dtype to, int64_t count, kiln_scalar *scalars);

#endif
