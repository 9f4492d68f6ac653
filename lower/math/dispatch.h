/* Elementary functions. All are inline for f32, and the common ones for f64; the others call the C
   library. */
#ifndef KILN_LOWER_MATH_DISPATCH_H
#define KILN_LOWER_MATH_DISPATCH_H

#include "lower/ir/loop.h"

kiln_instruction *kiln_emit_function(kiln_loop_builder *loops, kiln_op op, kiln_instruction *x);

/* `op` is a power, an atan2 or a remainder of floats. */
kiln_instruction *kiln_emit_binary_function(kiln_loop_builder *loops, kiln_op op,
                                            kiln_instruction *left, kiln_instruction *right);

#endif
