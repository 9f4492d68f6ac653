/* The exponential, and the functions that are made from it. */
#include <math.h>

#include "lower/math/functions.h"
#include "lower/math/parts.h"

/* e^r in f64, for |r| <= ln(2)/2. */
static const double wide_series[] = {1,
                                     1,
                                     0.5,
                                     0.1666666666666667,
                                     0.041666666666666685,
                                     0.00833333333332612,
                                     0.001388888888887445,
                                     0.00019841269874870335,
                                     2.4801587347362737e-05,
                                     2.75572553370737e-06,
                                     2.755725280914414e-07,
                                     2.5105243276191057e-08,
                                     2.0921639657166558e-09};

/* sign * x = n * ln(2) + sign * r, with |r| <= ln(2)/2. */
typedef struct exponent_parts {
  kiln_instruction *biased_n; /* In its low bits. */
  kiln_instruction *r;
} exponent_parts;

static exponent_parts split_exponent(kiln_loop_builder *loops, kiln_instruction *x, double sign,
                                     int bias) {
  const kiln_float_format *format = kiln_float_format_of(x);
  double rounder = kiln_rounder_for(x, bias);
  kiln_instruction *shifted =
      kiln_add_multiple(loops, kiln_emit_like(loops, x, rounder), x, sign * M_LOG2E);
  kiln_instruction *n = kiln_emit_immediate(loops, KILN_OP_SUB, shifted, rounder);
  kiln_instruction *nearly = kiln_add_multiple(loops, x, n, -sign * format->ln2_high);
  return (exponent_parts){kiln_bits_of(loops, shifted),
                          kiln_add_multiple(loops, nearly, n, -sign * format->ln2_low)};
}

/* Where e^x is a normal number. Each bound is the last x that is inside. */
typedef struct exponent_range {
  double low;
  double high;
} exponent_range;

static exponent_range normal_range_of(const kiln_instruction *x) {
  if (x->dtype == KILN_F32) return (exponent_range){-0x1.5d589ep6, 0x1.62e42ep6};
  return (exponent_range){-0x1.6232bdd7abcd2p9, 0x1.62e42fefa39efp9};
}

/* e^x, for parts that were split without a bias. It adds n to the exponent's bits, so the result
   means nothing outside the normal range; but neither does it underflow there. */
static kiln_instruction *join_exponent(kiln_loop_builder *loops, exponent_parts parts) {
  static const double series[] = {
      1, 1, 0.499999934, 0.166665205, 0.0416683899, 0.00836873558, 0.00138145597};
  kiln_instruction *near_one = parts.r->dtype == KILN_F32
                                   ? KILN_POLYNOMIAL(loops, parts.r, series)
                                   : KILN_POLYNOMIAL(loops, parts.r, wide_series);
  kiln_instruction *doublings = kiln_emit_immediate(loops, KILN_OP_SHIFT_LEFT, parts.biased_n,
                                                    kiln_float_format_of(parts.r)->mantissa_bits);
  return kiln_float_of(loops,
                       kiln_emit(loops, KILN_OP_ADD, kiln_bits_of(loops, near_one), doublings));
}

/* The ends of the range are mended last, which keeps them off the chain of dependent steps. */
kiln_instruction *kiln_emit_exp(kiln_loop_builder *loops, kiln_instruction *x) {
  exponent_range normal = normal_range_of(x);
  kiln_instruction *result =
      join_exponent(loops, split_exponent(loops, kiln_nudge(loops, x), 1, 0));
  result =
      kiln_replace_where(loops, kiln_emit_immediate(loops, KILN_OP_LESS, x, normal.low), 0, result);
  kiln_instruction *infinity_or_nan = kiln_emit_immediate(loops, KILN_OP_ADD, x, INFINITY);
  kiln_instruction *is_finite = kiln_emit_immediate(loops, KILN_OP_LESS_EQUAL, x, normal.high);
  return kiln_emit_select(loops, is_finite, result, infinity_or_nan);
}

/* e^-(x^2) in f32, for x from 0 to a little over 9. Rounding the square would cost up to 64 ULPs,
   so x is cut to 12 bits, whose square is exact, and the rest joins the reduced exponent. */
static kiln_instruction *gaussian(kiln_loop_builder *loops, kiln_instruction *x) {
  const double leading_bits = -0x1000;
  const kiln_float_format *format = kiln_float_format_of(x);
  kiln_instruction *cut = kiln_float_of(
      loops, kiln_emit_immediate(loops, KILN_OP_AND, kiln_bits_of(loops, x), leading_bits));
  kiln_instruction *rest = kiln_emit(loops, KILN_OP_MUL, kiln_emit(loops, KILN_OP_SUB, x, cut),
                                     kiln_emit(loops, KILN_OP_ADD, x, cut));
  double rounder = kiln_rounder_for(x, 0);
  kiln_instruction *shifted = kiln_add_multiple(loops, kiln_emit_like(loops, x, rounder),
                                                kiln_emit(loops, KILN_OP_MUL, x, x), -M_LOG2E);
  kiln_instruction *n = kiln_emit_immediate(loops, KILN_OP_SUB, shifted, rounder);
  kiln_instruction *nearly =
      kiln_add_multiple(loops, kiln_emit(loops, KILN_OP_MUL, cut, cut), n, format->ln2_high);
  kiln_instruction *small = kiln_add_multiple(loops, rest, n, format->ln2_low);
  kiln_instruction *r =
      kiln_emit_unary(loops, KILN_OP_NEG, kiln_emit(loops, KILN_OP_ADD, nearly, small));
  return join_exponent(loops, (exponent_parts){kiln_bits_of(loops, shifted), r});
}

/* In f32, erfc|x| = e^-(x^2) * P(|x|) / Q(|x|), and erfc(-x) = 2 - erfc(x). */
kiln_instruction *kiln_emit_erfc(kiln_loop_builder *loops, kiln_instruction *x) {
  static const double numerator[] = {1, 1.23645824, 0.729456249, 0.228152588, 0.0325548857};
  static const double denominator[] = {1,          2.3648378,   2.3978823,
                                       1.32134012, 0.404416868, 0.0577013177};
  const double last_normal = 0x1.2639bep3;
  kiln_instruction *unbounded = kiln_nudge(loops, kiln_emit_unary(loops, KILN_OP_ABS, x));
  kiln_instruction *magnitude = kiln_at_most(loops, unbounded, last_normal);
  kiln_instruction *ratio =
      kiln_emit(loops, KILN_OP_DIV, KILN_POLYNOMIAL(loops, magnitude, numerator),
                KILN_POLYNOMIAL(loops, magnitude, denominator));
  kiln_instruction *tail = kiln_emit(loops, KILN_OP_MUL, gaussian(loops, magnitude), ratio);
  tail = kiln_replace_where(loops, kiln_emit_from(loops, KILN_OP_LESS, last_normal, unbounded), 0,
                            tail);
  return kiln_emit_select(loops, kiln_emit_immediate(loops, KILN_OP_LESS, x, 0),
                          kiln_emit_from(loops, KILN_OP_SUB, 2, tail), tail);
}

/* (e^r - 1 - r) / r^2 */
static kiln_instruction *exponential_tail(kiln_loop_builder *loops, kiln_instruction *r) {
  static const double taylor[] = {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040};
  if (r->dtype == KILN_F32) return KILN_POLYNOMIAL(loops, r, taylor);
  return kiln_emit_polynomial(loops, r, wide_series + 2, KILN_COUNT_OF(wide_series) - 2);
}

/* 2^n * e^r - 1, as twice its half, since 2^n may overflow where the result does not. */
kiln_instruction *kiln_emit_expm1(kiln_loop_builder *loops, kiln_instruction *x) {
  const kiln_float_format *format = kiln_float_format_of(x);
  double gives_minus_one = -ceil((format->mantissa_bits + 2) * M_LN2);
  x = kiln_emit_clamp(loops, x, gives_minus_one, ceil(normal_range_of(x).high));
  exponent_parts parts = split_exponent(loops, x, 1, format->exponent_bias - 1);
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, parts.r, parts.r);
  kiln_instruction *rise = kiln_emit_fma(loops, square, exponential_tail(loops, parts.r), parts.r);
  kiln_instruction *scale = kiln_power_of_two(loops, parts.biased_n);
  kiln_instruction *half =
      kiln_emit_fma(loops, scale, rise, kiln_emit_immediate(loops, KILN_OP_SUB, scale, 0.5));
  return kiln_emit(loops, KILN_OP_ADD, half, half);
}

/* (e^|x| + sign * e^-|x|) / 2, by the addition theorem: with |x| = a + r and a = n * ln(2), that is
   f(a) * cosh(r) + f'(a) * sinh(r). It is computed as twice its half, like expm1. */
static kiln_instruction *hyperbolic(kiln_loop_builder *loops, kiln_instruction *magnitude,
                                    double sign) {
  static const double sinh_tail[] = {0.166665433, 0.0083665528};
  static const double cosh_tail[] = {0.500000008, 0.0416662667, 0.00139462591};
  const double overflows = 89.5;
  const double dwarfs_falling = 0x1p30;
  exponent_parts parts = split_exponent(loops, kiln_at_most(loops, magnitude, overflows), 1,
                                        kiln_float_format_of(magnitude)->exponent_bias - 2);
  kiln_instruction *rising = kiln_power_of_two(loops, parts.biased_n); /* e^a / 4 */
  kiln_instruction *falling =
      kiln_emit_from(loops, KILN_OP_DIV, sign / 16, kiln_at_most(loops, rising, dwarfs_falling));
  kiln_instruction *value = kiln_emit(loops, KILN_OP_ADD, rising, falling);
  kiln_instruction *slope = kiln_emit(loops, KILN_OP_SUB, rising, falling);

  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, parts.r, parts.r);
  kiln_instruction *cosh_less_one =
      kiln_emit(loops, KILN_OP_MUL, square, KILN_POLYNOMIAL(loops, square, cosh_tail));
  kiln_instruction *sinh_r =
      kiln_emit_odd_series(loops, parts.r, sinh_tail, KILN_COUNT_OF(sinh_tail));
  kiln_instruction *change =
      kiln_emit_fma(loops, slope, sinh_r, kiln_emit(loops, KILN_OP_MUL, value, cosh_less_one));
  return kiln_emit_immediate(loops, KILN_OP_MUL, kiln_emit(loops, KILN_OP_ADD, value, change), 2);
}

kiln_instruction *kiln_emit_sinh(kiln_loop_builder *loops, kiln_instruction *x) {
  return kiln_apply_sign(loops, hyperbolic(loops, kiln_emit_unary(loops, KILN_OP_ABS, x), -1), x);
}

kiln_instruction *kiln_emit_cosh(kiln_loop_builder *loops, kiln_instruction *x) {
  return hyperbolic(loops, kiln_nudge(loops, kiln_emit_unary(loops, KILN_OP_ABS, x)), 1);
}

/* e^r = (w + r) / (w - r), where w = r * coth(r / 2) is nearly constant. That division and the
   function's own become one. */
kiln_instruction *kiln_emit_logistic(kiln_loop_builder *loops, kiln_instruction *x) {
  static const double w_series[] = {2, 0.166666176, -0.00276597747};
  /* At the lower limit the power of two is infinite, and the result is 0. */
  const double gives_zero = -89;
  const double gives_one = 20;
  kiln_instruction *underflows =
      kiln_emit_immediate(loops, KILN_OP_LESS, x, normal_range_of(x).low);
  x = kiln_at_most(loops, kiln_nudge(loops, x), gives_one);
  x = kiln_replace_where(loops, underflows, gives_zero, x);
  exponent_parts odds = split_exponent(loops, x, -1, kiln_float_format_of(x)->exponent_bias);
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, odds.r, odds.r);
  kiln_instruction *w = KILN_POLYNOMIAL(loops, square, w_series);
  kiln_instruction *numerator = kiln_emit(loops, KILN_OP_ADD, w, odds.r);
  kiln_instruction *denominator = kiln_emit_fma(loops, kiln_emit(loops, KILN_OP_SUB, w, odds.r),
                                                kiln_power_of_two(loops, odds.biased_n), numerator);
  return kiln_emit(loops, KILN_OP_DIV, numerator, denominator);
}

kiln_instruction *kiln_emit_wide_logistic(kiln_loop_builder *loops, kiln_instruction *x) {
  kiln_instruction *underflows =
      kiln_emit_immediate(loops, KILN_OP_LESS, x, normal_range_of(x).low);
  kiln_instruction *odds = kiln_emit_exp(loops, kiln_emit_unary(loops, KILN_OP_NEG, x));
  odds = kiln_replace_where(loops, underflows, INFINITY, odds);
  return kiln_emit_from(loops, KILN_OP_DIV, 1, kiln_emit_immediate(loops, KILN_OP_ADD, odds, 1));
}

/* tanh|x| = -d / (d + 2), where d = e^-2|x| - 1. */
static kiln_instruction *tanh_by_expm1(kiln_loop_builder *loops, kiln_instruction *x) {
  kiln_instruction *magnitude = kiln_emit_unary(loops, KILN_OP_ABS, x);
  kiln_instruction *d =
      kiln_emit_expm1(loops, kiln_emit_immediate(loops, KILN_OP_MUL, magnitude, -2));
  kiln_instruction *result =
      kiln_emit(loops, KILN_OP_DIV, d, kiln_emit_from(loops, KILN_OP_SUB, -2, d));
  return kiln_apply_sign(loops, result, x);
}

kiln_instruction *kiln_emit_wide_tanh(kiln_loop_builder *loops, kiln_instruction *x) {
  return kiln_itself_if_tiny(loops, tanh_by_expm1, x);
}
