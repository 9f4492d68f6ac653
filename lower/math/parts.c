#include "lower/math/parts.h"

#include <float.h>
#include <math.h>

const kiln_float_format *kiln_float_format_of(const kiln_instruction *x) {
  static const kiln_float_format narrow = {KILN_I32, FLT_MANT_DIG - 1, FLT_MAX_EXP - 1,
                                           FLT_MIN,  0x1.62e4p-1,      M_LN2 - 0x1.62e4p-1};
  static const kiln_float_format wide = {KILN_I64, DBL_MANT_DIG - 1, DBL_MAX_EXP - 1,
                                         DBL_MIN,  0x1.62e42ffp-1,   -0x1.718432a1b0e26p-35};
  return x->dtype == KILN_F32 || x->dtype == KILN_I32 ? &narrow : &wide;
}

kiln_instruction *kiln_emit_polynomial(kiln_loop_builder *loops, kiln_instruction *x,
                                       const double *coefficients, int count) {
  kiln_instruction *sum = kiln_emit_like(loops, x, coefficients[count - 1]);
  for (int i = count - 2; i >= 0; i--) {
    sum = kiln_emit_fma(loops, sum, x, kiln_emit_like(loops, x, coefficients[i]));
  }
  return sum;
}

kiln_instruction *kiln_emit_odd_series(kiln_loop_builder *loops, kiln_instruction *x,
                                       const double *tail, int count) {
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, x, x);
  kiln_instruction *cube = kiln_emit(loops, KILN_OP_MUL, square, x);
  return kiln_emit_fma(loops, cube, kiln_emit_polynomial(loops, square, tail, count), x);
}

kiln_instruction *kiln_add_multiple(kiln_loop_builder *loops, kiln_instruction *sum,
                                    kiln_instruction *x, double factor) {
  return kiln_emit_fma(loops, x, kiln_emit_like(loops, x, factor), sum);
}

kiln_instruction *kiln_emit_from(kiln_loop_builder *loops, kiln_op op, double left,
                                 kiln_instruction *right) {
  return kiln_emit(loops, op, kiln_emit_like(loops, right, left), right);
}

kiln_instruction *kiln_replace_where(kiln_loop_builder *loops, kiln_instruction *condition,
                                     double number, kiln_instruction *x) {
  return kiln_emit_select(loops, condition, kiln_emit_like(loops, x, number), x);
}

kiln_instruction *kiln_at_most(kiln_loop_builder *loops, kiln_instruction *x, double high) {
  return kiln_emit_machine_min_max(loops, KILN_OP_MIN, x, kiln_emit_like(loops, x, high));
}

kiln_instruction *kiln_emit_clamp(kiln_loop_builder *loops, kiln_instruction *x, double low,
                                  double high) {
  x = kiln_emit_machine_min_max(loops, KILN_OP_MAX, x, kiln_emit_like(loops, x, low));
  return kiln_at_most(loops, x, high);
}

kiln_instruction *kiln_bits_of(kiln_loop_builder *loops, kiln_instruction *x) {
  return kiln_emit_convert(loops, KILN_OP_BITCAST, x, kiln_float_format_of(x)->bits_dtype);
}

kiln_instruction *kiln_float_of(kiln_loop_builder *loops, kiln_instruction *bits) {
  kiln_dtype dtype = bits->dtype == KILN_I32 ? KILN_F32 : KILN_F64;
  return kiln_emit_convert(loops, KILN_OP_BITCAST, bits, dtype);
}

kiln_instruction *kiln_apply_sign(kiln_loop_builder *loops, kiln_instruction *x,
                                  kiln_instruction *sign) {
  kiln_instruction *bits = kiln_bits_of(loops, x);
  kiln_instruction *mask = kiln_emit_constant(loops, bits->dtype, kiln_scalar_lowest(bits->dtype));
  kiln_instruction *sign_bit = kiln_emit(loops, KILN_OP_AND, kiln_bits_of(loops, sign), mask);
  return kiln_float_of(loops, kiln_emit(loops, KILN_OP_XOR, bits, sign_bit));
}

kiln_instruction *kiln_itself_if_tiny(kiln_loop_builder *loops, kiln_unary_math *function,
                                      kiln_instruction *x) {
  double half_epsilon = ldexp(0.5, -kiln_float_format_of(x)->mantissa_bits);
  kiln_instruction *magnitude = kiln_emit_unary(loops, KILN_OP_ABS, x);
  kiln_instruction *is_tiny = kiln_emit_immediate(loops, KILN_OP_LESS, magnitude, half_epsilon);
  kiln_instruction *result = function(loops, kiln_replace_where(loops, is_tiny, 0, x));
  return kiln_emit_select(loops, is_tiny, x, result);
}

/* Adds a step that is too small to change an ordinary number. A tiny one becomes 0 or at least the
   root of the least normal number, so its square cannot underflow. */
kiln_instruction *kiln_nudge(kiln_loop_builder *loops, kiln_instruction *x) {
  if (loops->target->has_quick_denormals) return x;
  const kiln_float_format *format = kiln_float_format_of(x);
  double step = ldexp(sqrt(format->least_normal), format->mantissa_bits + 1);
  return kiln_emit_immediate(loops, KILN_OP_ADD, x, step);
}

double kiln_rounder_for(const kiln_instruction *x, int bias) {
  return ldexp(1.5, kiln_float_format_of(x)->mantissa_bits) + bias;
}

kiln_instruction *kiln_power_of_two(kiln_loop_builder *loops, kiln_instruction *biased_exponent) {
  int shift = kiln_float_format_of(biased_exponent)->mantissa_bits;
  return kiln_float_of(loops,
                       kiln_emit_immediate(loops, KILN_OP_SHIFT_LEFT, biased_exponent, shift));
}

/* A denormal number gets a leading 1, and an exponent below the format's least. Its bits are put
   under the exponent of 1, and subtracting that 1 again normalizes them. */
static kiln_instruction *normalized_bits(kiln_loop_builder *loops, kiln_instruction *x) {
  const kiln_float_format *format = kiln_float_format_of(x);
  kiln_instruction *bits = kiln_bits_of(loops, x);
  kiln_instruction *one = kiln_emit_like(loops, x, 1);
  kiln_instruction *above_one =
      kiln_float_of(loops, kiln_emit(loops, KILN_OP_OR, bits, kiln_bits_of(loops, one)));
  kiln_instruction *enlarged = kiln_bits_of(loops, kiln_emit(loops, KILN_OP_SUB, above_one, one));
  kiln_instruction *restored = kiln_emit_immediate(
      loops, KILN_OP_SUB, enlarged, ldexp(format->exponent_bias - 1, format->mantissa_bits));
  kiln_instruction *is_denormal = kiln_emit_immediate(loops, KILN_OP_LESS, x, format->least_normal);
  return kiln_emit_select(loops, is_denormal, restored, bits);
}

kiln_float_parts kiln_split_float(kiln_loop_builder *loops, kiln_instruction *x) {
  int shift = kiln_float_format_of(x)->mantissa_bits;
  kiln_instruction *bits = normalized_bits(loops, x);
  kiln_instruction *least_mantissa = kiln_bits_of(loops, kiln_emit_like(loops, x, M_SQRT1_2));
  kiln_instruction *above = kiln_emit(loops, KILN_OP_SUB, bits, least_mantissa);
  kiln_instruction *exponent = kiln_emit_immediate(loops, KILN_OP_SHIFT_RIGHT, above, shift);
  kiln_instruction *scale = kiln_emit_immediate(loops, KILN_OP_SHIFT_LEFT, exponent, shift);
  /* Few machines convert vectors of i64 to floats. */
  exponent = kiln_emit_convert(loops, KILN_OP_CAST, exponent, KILN_I32);
  return (kiln_float_parts){kiln_emit_convert(loops, KILN_OP_CAST, exponent, x->dtype),
                            kiln_float_of(loops, kiln_emit(loops, KILN_OP_SUB, bits, scale))};
}

kiln_instruction *kiln_call_unless_common(kiln_loop_builder *loops, kiln_instruction *is_common,
                                          kiln_instruction *common_result, kiln_op op,
                                          kiln_instruction *left, kiln_instruction *right) {
  kiln_open_if(loops, kiln_emit_unary(loops, KILN_OP_NOT, kiln_emit_all(loops, is_common)), 0);
  left = kiln_emit_pinned(loops, left);
  if (right != NULL) right = kiln_emit_pinned(loops, right);
  kiln_instruction *called = kiln_emit_call(loops, op, left, right);
  kiln_open_else(loops, kiln_emit_select(loops, is_common, common_result, called));
  return kiln_close_if(loops, common_result);
}
