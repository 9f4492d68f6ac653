/* The meaning of the elementwise primitives, in loop IR. In a register, a value of type T has the
   type kiln_dtype_computed(T). */
#ifndef KILN_LOWER_MATH_ELEMENTWISE_H
#define KILN_LOWER_MATH_ELEMENTWISE_H

#include "lower/ir/loop.h"

/* The type that loads and stores of `dtype` use, and the conversions to and from it. */
kiln_dtype kiln_memory_dtype(kiln_dtype dtype);
kiln_instruction *kiln_emit_from_memory(kiln_loop_builder *loops, kiln_instruction *stored,
                                        kiln_dtype dtype);
kiln_instruction *kiln_emit_to_memory(kiln_loop_builder *loops, kiln_instruction *value,
                                      kiln_dtype dtype);

kiln_instruction *kiln_emit_cast(kiln_loop_builder *loops, kiln_instruction *value,
                                 kiln_dtype dtype);

/* Any binary primitive, such as a reduction's combiner. */
kiln_instruction *kiln_emit_combine(kiln_loop_builder *loops, kiln_op op, kiln_instruction *left,
                                    kiln_instruction *right);

/* Folds the halves of a vector together until it has no more than `lanes`. */
kiln_instruction *kiln_emit_fold_lanes(kiln_loop_builder *loops, kiln_op combiner,
                                       kiln_instruction *vector, int lanes);

kiln_instruction *kiln_emit_elementwise(kiln_loop_builder *loops, const kiln_node *node,
                                        kiln_instruction *const *operands);

#endif
