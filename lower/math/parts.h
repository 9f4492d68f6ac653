/* What the maths functions are built from. Each part takes f32 or f64.

   Coefficients in this folder are minimax fits of the relative error, lowest degree first.
   docs/numerics.md has the error bounds that the tests hold them to.

   No multiplication or division in this folder reads or makes a denormal number, which is slow on
   many processors. Additions, comparisons and casts may. */
#ifndef KILN_LOWER_MATH_PARTS_H
#define KILN_LOWER_MATH_PARTS_H

#include "lower/math/functions.h"

typedef struct kiln_float_format {
  kiln_dtype bits_dtype;
  int mantissa_bits;
  int exponent_bias;
  double least_normal;
  /* ln 2 in two parts. The first is short, so its product with an exponent is exact. */
  double ln2_high;
  double ln2_low;
} kiln_float_format;

const kiln_float_format *kiln_float_format_of(const kiln_instruction *x);

#define KILN_POLYNOMIAL(loops, x, coefficients) \
  kiln_emit_polynomial(loops, x, coefficients, KILN_COUNT_OF(coefficients))

kiln_instruction *kiln_emit_polynomial(kiln_loop_builder *loops, kiln_instruction *x,
                                       const double *coefficients, int count);

/* x + x^3 * tail(x^2). The largest term comes last and is exact, so it hides the others' errors. */
kiln_instruction *kiln_emit_odd_series(kiln_loop_builder *loops, kiln_instruction *x,
                                       const double *tail, int count);

/* sum + x * factor */
kiln_instruction *kiln_add_multiple(kiln_loop_builder *loops, kiln_instruction *sum,
                                    kiln_instruction *x, double factor);

/* A binary op whose left operand is a number. */
kiln_instruction *kiln_emit_from(kiln_loop_builder *loops, kiln_op op, double left,
                                 kiln_instruction *right);

/* `number` where the condition holds, and `x` elsewhere. */
kiln_instruction *kiln_replace_where(kiln_loop_builder *loops, kiln_instruction *condition,
                                     double number, kiln_instruction *x);

/* NaN passes through these two. */
kiln_instruction *kiln_at_most(kiln_loop_builder *loops, kiln_instruction *x, double high);
kiln_instruction *kiln_emit_clamp(kiln_loop_builder *loops, kiln_instruction *x, double low,
                                  double high);

/* Bitcasts between a float and the signed integer of its width. */
kiln_instruction *kiln_bits_of(kiln_loop_builder *loops, kiln_instruction *x);
kiln_instruction *kiln_float_of(kiln_loop_builder *loops, kiln_instruction *bits);

/* `x`, negated where the sign bit of `sign` is set. */
kiln_instruction *kiln_apply_sign(kiln_loop_builder *loops, kiln_instruction *x,
                                  kiln_instruction *sign);

/* A function that is 0 at 0, with slope 1. A tiny `x` is its own result, which keeps denormal
   numbers and the sign of a zero; the function is given 0 in its place. */
kiln_instruction *kiln_itself_if_tiny(kiln_loop_builder *loops, kiln_unary_math *function,
                                      kiln_instruction *x);

/* `x`, moved by so little that a function which is about 1 at 0 does not notice. Its square is then
   0 or normal. Where denormal numbers are quick, it stays as it is. */
kiln_instruction *kiln_nudge(kiln_loop_builder *loops, kiln_instruction *x);

/* Adding this to a number like `x` rounds it, and leaves the whole number plus `bias` in the sum's
   low bits. */
double kiln_rounder_for(const kiln_instruction *x, int bias);

/* Only the low bits of `biased_exponent` count. */
kiln_instruction *kiln_power_of_two(kiln_loop_builder *loops, kiln_instruction *biased_exponent);

/* x = 2^exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2). */
typedef struct kiln_float_parts {
  kiln_instruction *exponent; /* A float. */
  kiln_instruction *mantissa;
} kiln_float_parts;

/* Unless x is positive and finite, the parts are in range but mean nothing. */
kiln_float_parts kiln_split_float(kiln_loop_builder *loops, kiln_instruction *x);

/* `common_result` where `is_common` holds, and the C library's `op` elsewhere, on a rare branch.
   Each lane chooses for itself, so its bits do not depend on its neighbours. `right` is NULL for a
   unary function. */
kiln_instruction *kiln_call_unless_common(kiln_loop_builder *loops, kiln_instruction *is_common,
                                          kiln_instruction *common_result, kiln_op op,
                                          kiln_instruction *left, kiln_instruction *right);

#endif
