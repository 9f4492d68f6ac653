/* The logarithm, and the functions that are made from it. */
#include <math.h>

#include "lower/math/functions.h"
#include "lower/math/parts.h"

/* n * ln(2) + log(1 + r) in f32. */
static kiln_instruction *narrow_log(kiln_loop_builder *loops, kiln_instruction *n,
                                    kiln_instruction *r) {
  /* log(1 + r) = r + r^2 * this */
  static const double tail[] = {-0.499999916, 0.333339502, -0.250017552, 0.199620721,
                                -0.165705085, 0.149179746, -0.143075193, 0.0873483714};
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, r, r);
  kiln_instruction *result = kiln_emit_fma(loops, square, KILN_POLYNOMIAL(loops, r, tail), r);
  return kiln_add_multiple(loops, result, n, M_LN2);
}

/* Likewise in f64, where a division pays: log(1 + r) = 2 * atanh(s) with s = r / (2 + r). The first
   term, 2 * s, is taken as r - s * r, since r is exact. */
static kiln_instruction *wide_log(kiln_loop_builder *loops, kiln_instruction *n,
                                  kiln_instruction *r) {
  /* 2 * atanh(s) = 2 * s + s^3 * this(s^2) */
  static const double tail[] = {0.6666666666666734,  0.3999999999941451,  0.2857142874242871,
                                0.22222198568571516, 0.18183564586072368, 0.15314043389099452,
                                0.147960264918883};
  const kiln_float_format *format = kiln_float_format_of(r);
  kiln_instruction *s =
      kiln_emit(loops, KILN_OP_DIV, r, kiln_emit_immediate(loops, KILN_OP_ADD, r, 2));
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, s, s);
  kiln_instruction *factor = kiln_emit_fma(loops, square, KILN_POLYNOMIAL(loops, square, tail),
                                           kiln_emit_unary(loops, KILN_OP_NEG, r));
  kiln_instruction *small_terms =
      kiln_emit_fma(loops, s, factor, kiln_emit_immediate(loops, KILN_OP_MUL, n, format->ln2_low));
  kiln_instruction *result = kiln_emit(loops, KILN_OP_ADD, r, small_terms);
  return kiln_add_multiple(loops, result, n, format->ln2_high);
}

kiln_instruction *kiln_emit_log(kiln_loop_builder *loops, kiln_instruction *x) {
  kiln_float_parts parts = kiln_split_float(loops, x);
  kiln_instruction *r = kiln_emit_immediate(loops, KILN_OP_SUB, parts.mantissa, 1);
  kiln_instruction *result = x->dtype == KILN_F32 ? narrow_log(loops, parts.exponent, r)
                                                  : wide_log(loops, parts.exponent, r);
  result =
      kiln_emit_select(loops, kiln_emit_immediate(loops, KILN_OP_LESS, x, INFINITY), result, x);
  result =
      kiln_replace_where(loops, kiln_emit_immediate(loops, KILN_OP_LESS_EQUAL, x, 0), NAN, result);
  return kiln_replace_where(loops, kiln_emit_immediate(loops, KILN_OP_EQUAL, x, 0), -INFINITY,
                            result);
}

/* log(1 + x), plus the slope there times what the rounding of 1 + x lost. */
kiln_instruction *kiln_emit_log1p(kiln_loop_builder *loops, kiln_instruction *x) {
  kiln_instruction *sum = kiln_emit_immediate(loops, KILN_OP_ADD, x, 1);
  kiln_instruction *lost =
      kiln_emit(loops, KILN_OP_SUB, x, kiln_emit_immediate(loops, KILN_OP_SUB, sum, 1));
  kiln_instruction *correction = kiln_emit(loops, KILN_OP_DIV, lost, sum);
  /* It is NaN where the logarithm is infinite. */
  kiln_instruction *is_number = kiln_emit(loops, KILN_OP_EQUAL, correction, correction);
  correction = kiln_emit_select(loops, is_number, correction, kiln_emit_like(loops, x, 0));
  return kiln_emit(loops, KILN_OP_ADD, kiln_emit_log(loops, sum), correction);
}

/* log(1 + rise), where 1 + rise tends to 2 * x. A large x would overflow on the way to `rise`, so
   it gives log(x) + ln(2). */
static kiln_instruction *log_of_nearly_double(kiln_loop_builder *loops, kiln_instruction *x,
                                              kiln_instruction *rise) {
  const double absorbs_one = 0x1p24;
  kiln_instruction *is_large = kiln_emit_from(loops, KILN_OP_LESS, absorbs_one, x);
  kiln_instruction *result = kiln_emit_log1p(loops, kiln_emit_select(loops, is_large, x, rise));
  return kiln_emit_select(loops, is_large, kiln_emit_immediate(loops, KILN_OP_ADD, result, M_LN2),
                          result);
}

/* log(|x| + sqrt(x^2 + 1)), where the root is 1 + x^2 / (1 + the root). */
kiln_instruction *kiln_emit_asinh(kiln_loop_builder *loops, kiln_instruction *x) {
  kiln_instruction *magnitude = kiln_emit_unary(loops, KILN_OP_ABS, x);
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, x, x);
  kiln_instruction *root =
      kiln_emit_unary(loops, KILN_OP_SQRT, kiln_emit_immediate(loops, KILN_OP_ADD, square, 1));
  kiln_instruction *root_less_one =
      kiln_emit(loops, KILN_OP_DIV, square, kiln_emit_immediate(loops, KILN_OP_ADD, root, 1));
  kiln_instruction *rise = kiln_emit(loops, KILN_OP_ADD, magnitude, root_less_one);
  return kiln_apply_sign(loops, log_of_nearly_double(loops, magnitude, rise), x);
}

/* log(x + sqrt(x^2 - 1)), where x^2 - 1 = d^2 + 2 * d with d = x - 1. */
kiln_instruction *kiln_emit_acosh(kiln_loop_builder *loops, kiln_instruction *x) {
  kiln_instruction *d = kiln_emit_immediate(loops, KILN_OP_SUB, x, 1);
  kiln_instruction *radicand = kiln_emit_fma(loops, d, d, kiln_emit(loops, KILN_OP_ADD, d, d));
  kiln_instruction *rise =
      kiln_emit(loops, KILN_OP_ADD, d, kiln_emit_unary(loops, KILN_OP_SQRT, radicand));
  return kiln_replace_where(loops, kiln_emit_immediate(loops, KILN_OP_LESS, x, 1), NAN,
                            log_of_nearly_double(loops, x, rise));
}

/* log(1 + 2 * |x| / (1 - |x|)) / 2 */
kiln_instruction *kiln_emit_atanh(kiln_loop_builder *loops, kiln_instruction *x) {
  kiln_instruction *magnitude = kiln_emit_unary(loops, KILN_OP_ABS, x);
  kiln_instruction *rise =
      kiln_emit(loops, KILN_OP_DIV, kiln_emit_immediate(loops, KILN_OP_MUL, magnitude, 2),
                kiln_emit_from(loops, KILN_OP_SUB, 1, magnitude));
  kiln_instruction *result =
      kiln_emit_immediate(loops, KILN_OP_MUL, kiln_emit_log1p(loops, rise), 0.5);
  return kiln_apply_sign(loops, result, x);
}
