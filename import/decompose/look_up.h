/* Looking values up among constant keys, of any type. */
#ifndef KILN_IMPORT_DECOMPOSE_LOOK_UP_H
#define KILN_IMPORT_DECOMPOSE_LOOK_UP_H

#include "import/decompose/elementwise.h"

/* What can be compared for equality: a string's fingerprint as an i64, or else `x` itself. */
kiln_value *kiln_comparable(kiln_builder *builder, kiln_value *x);

/* A binary primitive of u64, with a constant on its right that a double could not hold. */
kiln_value *kiln_with_word(kiln_builder *builder, kiln_op op, kiln_value *x, uint64_t word);

/* Each element's i64 position among `keys`, or the count of keys if it is none of them. NaN finds
   NaN, and of equal keys the last counts. The keys are a vector of the same kind as `x`. */
kiln_value *kiln_find_keys(kiln_builder *builder, kiln_value *x, const kiln_tensor *keys);

#endif
