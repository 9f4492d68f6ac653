/* Elementary functions. The common ones are inline for f32; the others call the C library. */
#ifndef KILN_LOWER_VECTOR_MATH_H
#define KILN_LOWER_VECTOR_MATH_H

#include "lower/loop.h"

kiln_instruction *kiln_emit_function(kiln_loop_builder *loops, kiln_op op, kiln_instruction *x);

#endif
