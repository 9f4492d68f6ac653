/* The maths functions that have a vector form. lower/math/dispatch.c says for which types. */
#ifndef KILN_LOWER_MATH_FUNCTIONS_H
#define KILN_LOWER_MATH_FUNCTIONS_H

#include "lower/ir/loop.h"

typedef kiln_instruction *kiln_unary_math(kiln_loop_builder *loops, kiln_instruction *x);
typedef kiln_instruction *kiln_binary_math(kiln_loop_builder *loops, kiln_instruction *left,
                                           kiln_instruction *right);

/* exponential.c */
kiln_unary_math kiln_emit_exp, kiln_emit_expm1, kiln_emit_sinh, kiln_emit_cosh;
kiln_unary_math kiln_emit_logistic, kiln_emit_wide_logistic, kiln_emit_wide_tanh, kiln_emit_erfc;

/* sigmoid.c */
kiln_unary_math kiln_emit_tanh, kiln_emit_erf;

/* logarithm.c */
kiln_unary_math kiln_emit_log, kiln_emit_log1p, kiln_emit_asinh, kiln_emit_acosh, kiln_emit_atanh;

/* periodic.c */
kiln_unary_math kiln_emit_sin, kiln_emit_cos, kiln_emit_tan;
kiln_binary_math kiln_emit_remainder;

/* angle.c */
kiln_unary_math kiln_emit_asin, kiln_emit_acos, kiln_emit_atan;
kiln_binary_math kiln_emit_atan2;

/* power.c */
kiln_binary_math kiln_emit_pow;

#endif
