/* Periodic functions in f32. Whole periods are removed in f64; where there are too many for that,
   the C library takes over. */
#include <math.h>

#include "lower/math/functions.h"
#include "lower/math/parts.h"

enum { SIGN_BIT = 31 };

static const double LARGEST_COMMON_ANGLE = 0x1p22;

/* x = (n - phase) * step * pi + r, with n whole and |r| <= step * pi/2. */
typedef struct reduced_angle {
  kiln_instruction *parity; /* The lowest bit of n, as the sign bit of an i32. */
  kiln_instruction *r;
} reduced_angle;

static kiln_instruction *widen(kiln_loop_builder *loops, kiln_instruction *x) {
  return kiln_emit_convert(loops, KILN_OP_CAST, x, KILN_F64);
}

static reduced_angle reduce_angle(kiln_loop_builder *loops, kiln_instruction *x, double step,
                                  double phase) {
  const double pi_high = 0x1.921fb54p1;
  const double pi_low = 0x1.10b4611a62633p-29;
  kiln_instruction *wide = widen(loops, x);
  kiln_instruction *steps =
      kiln_add_multiple(loops, kiln_emit_like(loops, wide, phase), wide, M_1_PI / step);
  kiln_instruction *n = kiln_emit_unary(loops, KILN_OP_ROUND, steps);
  kiln_instruction *removed = kiln_emit_immediate(loops, KILN_OP_SUB, n, phase);
  wide = kiln_add_multiple(loops, wide, removed, -step * pi_high);
  wide = kiln_add_multiple(loops, wide, removed, -step * pi_low);
  kiln_instruction *whole = kiln_emit_convert(loops, KILN_OP_CAST, n, KILN_I32);
  return (reduced_angle){kiln_emit_immediate(loops, KILN_OP_SHIFT_LEFT, whole, SIGN_BIT),
                         kiln_emit_convert(loops, KILN_OP_CAST, wide, KILN_F32)};
}

static kiln_instruction *call_if_large(kiln_loop_builder *loops, kiln_op op, kiln_instruction *x,
                                       kiln_instruction *result) {
  kiln_instruction *magnitude = kiln_emit_unary(loops, KILN_OP_ABS, x);
  kiln_instruction *is_common =
      kiln_emit_immediate(loops, KILN_OP_LESS, magnitude, LARGEST_COMMON_ANGLE);
  return kiln_call_unless_common(loops, is_common, result, op, x, NULL);
}

/* sin(x + phase * pi) = (-1)^n * sin(r) */
static kiln_instruction *shifted_sine(kiln_loop_builder *loops, kiln_instruction *x, double phase) {
  /* sin(r) = r * this(r^2) */
  static const double sine[] = {1, -0.166666592, 0.00833305655, -0.000198088475, 2.60402379e-06};
  reduced_angle angle = reduce_angle(loops, x, 1, phase);
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, angle.r, angle.r);
  kiln_instruction *result =
      kiln_emit(loops, KILN_OP_MUL, angle.r, KILN_POLYNOMIAL(loops, square, sine));
  return kiln_apply_sign(loops, result, angle.parity);
}

kiln_instruction *kiln_emit_sin(kiln_loop_builder *loops, kiln_instruction *x) {
  return call_if_large(loops, KILN_OP_SIN, x, shifted_sine(loops, x, 0));
}

kiln_instruction *kiln_emit_cos(kiln_loop_builder *loops, kiln_instruction *x) {
  return call_if_large(loops, KILN_OP_COS, x, shifted_sine(loops, x, 0.5));
}

/* An odd number of right angles turns tan(r) into -1 / tan(r). */
kiln_instruction *kiln_emit_tan(kiln_loop_builder *loops, kiln_instruction *x) {
  static const double tail[] = {0.333331565,  0.133388093,   0.053410452,
                                0.0244331315, 0.00311506249, 0.0093883071};
  reduced_angle angle = reduce_angle(loops, x, 0.5, 0);
  kiln_instruction *result = kiln_emit_odd_series(loops, angle.r, tail, KILN_COUNT_OF(tail));
  kiln_instruction *is_odd = kiln_emit_immediate(loops, KILN_OP_LESS, angle.parity, 0);
  result = kiln_emit_select(loops, is_odd, kiln_emit_from(loops, KILN_OP_DIV, -1, result), result);
  return call_if_large(loops, KILN_OP_TAN, x, result);
}

/* This is exact. A quotient of two f32 that is not whole is over 2^-24 short of the next whole
   number, so below 2^29 its rounding to f64 cannot get there. The product of those 29 bits and the
   divisor's 24 fits f64 too. */
kiln_instruction *kiln_emit_remainder(kiln_loop_builder *loops, kiln_instruction *left,
                                      kiln_instruction *right) {
  const double largest_quotient = 0x1p29;
  kiln_instruction *dividend = widen(loops, kiln_emit_unary(loops, KILN_OP_ABS, left));
  kiln_instruction *divisor = widen(loops, kiln_emit_unary(loops, KILN_OP_ABS, right));
  kiln_instruction *limit = kiln_emit_immediate(loops, KILN_OP_MUL, divisor, largest_quotient);
  kiln_instruction *is_common =
      kiln_emit(loops, KILN_OP_AND, kiln_emit(loops, KILN_OP_LESS, dividend, limit),
                kiln_emit_immediate(loops, KILN_OP_LESS, divisor, INFINITY));
  kiln_instruction *quotient =
      kiln_emit_unary(loops, KILN_OP_FLOOR, kiln_emit(loops, KILN_OP_DIV, dividend, divisor));
  kiln_instruction *rest =
      kiln_emit(loops, KILN_OP_SUB, dividend, kiln_emit(loops, KILN_OP_MUL, quotient, divisor));
  rest = kiln_emit_convert(loops, KILN_OP_CAST, rest, KILN_F32);
  return kiln_call_unless_common(loops, is_common, kiln_apply_sign(loops, rest, left), KILN_OP_REM,
                                 left, right);
}
