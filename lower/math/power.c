/* x^y in f32, as 2^(y * log2|x|). That product needs 8 bits more than the result, so it is computed
   in f64. There is no rare branch: zeros and negative bases are common in models. */
#include <float.h>
#include <math.h>

#include "lower/math/functions.h"
#include "lower/math/parts.h"

/* Takes an f32 that is not negative, and gives an f64. */
static kiln_instruction *wide_log2(kiln_loop_builder *loops, kiln_instruction *x) {
  /* log2((1 + s) / (1 - s)) = s * this(s^2) */
  static const double series[] = {2.88539008179, 0.9617966732772, 0.5770835957738, 0.4116721385026,
                                  0.3407398605422};
  kiln_float_parts parts = kiln_split_float(loops, x);
  kiln_instruction *is_finite = kiln_emit_immediate(loops, KILN_OP_LESS, x, INFINITY);
  kiln_instruction *n = kiln_emit_select(loops, is_finite, parts.exponent, x);
  n = kiln_replace_where(loops, kiln_emit_immediate(loops, KILN_OP_EQUAL, x, 0), -INFINITY, n);

  kiln_instruction *mantissa = kiln_emit_convert(loops, KILN_OP_CAST, parts.mantissa, KILN_F64);
  kiln_instruction *s =
      kiln_emit(loops, KILN_OP_DIV, kiln_emit_immediate(loops, KILN_OP_SUB, mantissa, 1),
                kiln_emit_immediate(loops, KILN_OP_ADD, mantissa, 1));
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, s, s);
  return kiln_emit_fma(loops, s, KILN_POLYNOMIAL(loops, square, series),
                       kiln_emit_convert(loops, KILN_OP_CAST, n, KILN_F64));
}

/* Takes an f64, and gives an f32. The last cast overflows and underflows as it should. */
static kiln_instruction *narrow_exp2(kiln_loop_builder *loops, kiln_instruction *x) {
  /* 2^r, for |r| <= 1/2 */
  static const double series[] = {1,
                                  0.6931471880284,
                                  0.2402265108355,
                                  0.05550357109512,
                                  0.00961803090859,
                                  0.001339086455926,
                                  0.0001546968066001};
  const double beyond_f32 = 2 * FLT_MAX_EXP;
  x = kiln_emit_clamp(loops, x, -beyond_f32, beyond_f32);
  double rounder = kiln_rounder_for(x, kiln_float_format_of(x)->exponent_bias);
  kiln_instruction *shifted = kiln_emit_immediate(loops, KILN_OP_ADD, x, rounder);
  kiln_instruction *r =
      kiln_emit(loops, KILN_OP_SUB, x, kiln_emit_immediate(loops, KILN_OP_SUB, shifted, rounder));
  kiln_instruction *scale = kiln_power_of_two(loops, kiln_bits_of(loops, shifted));
  kiln_instruction *result =
      kiln_emit(loops, KILN_OP_MUL, KILN_POLYNOMIAL(loops, r, series), scale);
  return kiln_emit_convert(loops, KILN_OP_CAST, result, KILN_F32);
}

static kiln_instruction *is_fractional(kiln_loop_builder *loops, kiln_instruction *x) {
  return kiln_emit(loops, KILN_OP_LESS, kiln_emit_unary(loops, KILN_OP_FLOOR, x), x);
}

/* Turns |x|^y into x^y. An odd power keeps the sign, and a fractional one of a negative number is
   NaN, except that of -infinity. */
static kiln_instruction *restore_sign(kiln_loop_builder *loops, kiln_instruction *power,
                                      kiln_instruction *x, kiln_instruction *y) {
  kiln_instruction *is_root = is_fractional(loops, y);
  kiln_instruction *whole = kiln_replace_where(loops, is_root, 0, y);
  kiln_instruction *is_odd =
      is_fractional(loops, kiln_emit_immediate(loops, KILN_OP_MUL, whole, 0.5));
  power = kiln_emit_select(loops, is_odd, kiln_apply_sign(loops, power, x), power);
  kiln_instruction *is_negative =
      kiln_emit(loops, KILN_OP_AND, kiln_emit_immediate(loops, KILN_OP_LESS, x, 0),
                kiln_emit_from(loops, KILN_OP_LESS, -INFINITY, x));
  return kiln_replace_where(loops, kiln_emit(loops, KILN_OP_AND, is_negative, is_root), NAN, power);
}

kiln_instruction *kiln_emit_pow(kiln_loop_builder *loops, kiln_instruction *left,
                                kiln_instruction *right) {
  /* The greatest f32 gives the same powers as infinity, but its product with log2(1) is not NaN. */
  kiln_instruction *exponent = kiln_emit_clamp(loops, right, -FLT_MAX, FLT_MAX);
  kiln_instruction *logarithm = wide_log2(loops, kiln_emit_unary(loops, KILN_OP_ABS, left));
  kiln_instruction *product = kiln_emit(loops, KILN_OP_MUL, logarithm,
                                        kiln_emit_convert(loops, KILN_OP_CAST, exponent, KILN_F64));
  kiln_instruction *power = restore_sign(loops, narrow_exp2(loops, product), left, right);
  /* These two hold even if the other operand is NaN. */
  kiln_instruction *is_one =
      kiln_emit(loops, KILN_OP_OR, kiln_emit_immediate(loops, KILN_OP_EQUAL, left, 1),
                kiln_emit_immediate(loops, KILN_OP_EQUAL, right, 0));
  return kiln_replace_where(loops, is_one, 1, power);
}
