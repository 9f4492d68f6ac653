/* The coefficients are minimax fits of the relative error, lowest degree first. docs/numerics.md
   has the error bounds that the tests hold them to. */
#include "lower/vector_math.h"

#include <float.h>
#include <math.h>

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, SIGN_BIT = 31 };

/* ln 2 in two parts. The first is short, so its product with an exponent is exact. */
static const double LN2_HIGH = 0x1.62e4p-1;
static const double LN2_LOW = M_LN2 - 0x1.62e4p-1;

#define POLYNOMIAL(loops, x, coefficients) \
  polynomial(loops, x, coefficients, KILN_COUNT_OF(coefficients))

static kiln_instruction *polynomial(kiln_loop_builder *loops, kiln_instruction *x,
                                    const double *coefficients, int count) {
  kiln_instruction *sum = kiln_emit_like(loops, x, coefficients[count - 1]);
  for (int i = count - 2; i >= 0; i--) {
    sum = kiln_emit_fma(loops, sum, x, kiln_emit_like(loops, x, coefficients[i]));
  }
  return sum;
}

static kiln_instruction *add_multiple(kiln_loop_builder *loops, kiln_instruction *sum,
                                      kiln_instruction *x, double factor) {
  return kiln_emit_fma(loops, x, kiln_emit_like(loops, x, factor), sum);
}

/* NaN passes through. */
static kiln_instruction *clamp(kiln_loop_builder *loops, kiln_instruction *x, double low,
                               double high) {
  x = kiln_emit_prefer(loops, KILN_OP_MAX, x, kiln_emit_like(loops, x, low));
  return kiln_emit_prefer(loops, KILN_OP_MIN, x, kiln_emit_like(loops, x, high));
}

static kiln_instruction *bits_of(kiln_loop_builder *loops, kiln_instruction *x) {
  return kiln_emit_convert(loops, KILN_OP_BITCAST, x, KILN_I32);
}

static kiln_instruction *float_of(kiln_loop_builder *loops, kiln_instruction *bits) {
  return kiln_emit_convert(loops, KILN_OP_BITCAST, bits, KILN_F32);
}

static kiln_instruction *power_of_two(kiln_loop_builder *loops, kiln_instruction *biased_exponent) {
  kiln_instruction *bits =
      kiln_emit_with(loops, KILN_OP_SHIFT_LEFT, biased_exponent, MANTISSA_BITS);
  return float_of(loops, bits);
}

/* For a function with slope 1 at 0. This keeps denormal numbers and the sign of a zero. */
static kiln_instruction *itself_if_tiny(kiln_loop_builder *loops, kiln_instruction *x,
                                        kiln_instruction *result) {
  kiln_instruction *magnitude = kiln_emit_unary(loops, KILN_OP_ABS, x);
  kiln_instruction *is_tiny = kiln_emit_with(loops, KILN_OP_LESS, magnitude, FLT_EPSILON / 2);
  return kiln_emit_select(loops, is_tiny, x, result);
}

/* sign * x = n * ln(2) + sign * r, with |r| <= ln(2)/2. */
typedef struct exponent_parts {
  kiln_instruction *biased_n; /* In its low bits. */
  kiln_instruction *r;
} exponent_parts;

static exponent_parts split_exponent(kiln_loop_builder *loops, kiln_instruction *x, double sign,
                                     int bias) {
  /* Adding this rounds to a whole number. */
  const double rounder = 0x1.8p23 + bias;
  kiln_instruction *shifted =
      add_multiple(loops, kiln_emit_like(loops, x, rounder), x, sign * M_LOG2E);
  kiln_instruction *n = kiln_emit_with(loops, KILN_OP_SUB, shifted, rounder);
  kiln_instruction *nearly = add_multiple(loops, x, n, -sign * LN2_HIGH);
  return (exponent_parts){bits_of(loops, shifted), add_multiple(loops, nearly, n, -sign * LN2_LOW)};
}

/* Scaling by 2^n in two halves lets the result overflow and underflow as it should. */
static kiln_instruction *emit_exp(kiln_loop_builder *loops, kiln_instruction *x) {
  static const double series[] = {
      1, 1, 0.499999934, 0.166665205, 0.0416683899, 0.00836873558, 0.00138145597};
  const double underflows = -104;
  const double overflows = 89;
  exponent_parts parts =
      split_exponent(loops, clamp(loops, x, underflows, overflows), 1, 2 * EXPONENT_BIAS);
  kiln_instruction *half = kiln_emit_with(loops, KILN_OP_SHIFT_RIGHT, parts.biased_n, 1);
  kiln_instruction *other_half = kiln_emit(loops, KILN_OP_SUB, parts.biased_n, half);
  kiln_instruction *result =
      kiln_emit(loops, KILN_OP_MUL, POLYNOMIAL(loops, parts.r, series), power_of_two(loops, half));
  return kiln_emit(loops, KILN_OP_MUL, result, power_of_two(loops, other_half));
}

/* 2^n * e^r - 1, as twice its half, since 2^n may overflow where the result does not. */
static kiln_instruction *emit_expm1(kiln_loop_builder *loops, kiln_instruction *x) {
  /* e^r - 1 = r + r^2 * this, which is Taylor's series */
  static const double tail[] = {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040};
  const double gives_minus_one = -18;
  const double overflows = 89;
  exponent_parts parts =
      split_exponent(loops, clamp(loops, x, gives_minus_one, overflows), 1, EXPONENT_BIAS - 1);
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, parts.r, parts.r);
  kiln_instruction *rise = kiln_emit_fma(loops, square, POLYNOMIAL(loops, parts.r, tail), parts.r);
  kiln_instruction *scale = power_of_two(loops, parts.biased_n);
  kiln_instruction *half =
      kiln_emit_fma(loops, scale, rise, kiln_emit_with(loops, KILN_OP_SUB, scale, 0.5));
  return itself_if_tiny(loops, x, kiln_emit(loops, KILN_OP_ADD, half, half));
}

/* For positive finite x = 2^n * (1 + r), with 1 + r between sqrt(1/2) and sqrt(2). */
static kiln_instruction *log_of_positive(kiln_loop_builder *loops, kiln_instruction *x) {
  /* log(1 + r) = r + r^2 * this */
  static const double tail[] = {-0.499999916, 0.333339502, -0.250017552, 0.199620721,
                                -0.165705085, 0.149179746, -0.143075193, 0.0873483714};
  const int32_t root_half_bits = 0x3f3504f3;

  kiln_instruction *is_denormal = kiln_emit_with(loops, KILN_OP_LESS, x, FLT_MIN);
  kiln_instruction *enlarged = kiln_emit_with(loops, KILN_OP_MUL, x, 1 << MANTISSA_BITS);
  kiln_instruction *enlarged_bits =
      kiln_emit_with(loops, KILN_OP_SUB, bits_of(loops, enlarged), MANTISSA_BITS << MANTISSA_BITS);
  kiln_instruction *bits = kiln_emit_select(loops, is_denormal, enlarged_bits, bits_of(loops, x));

  kiln_instruction *above = kiln_emit_with(loops, KILN_OP_SUB, bits, root_half_bits);
  kiln_instruction *exponent = kiln_emit_with(loops, KILN_OP_SHIFT_RIGHT, above, MANTISSA_BITS);
  kiln_instruction *scale = kiln_emit_with(loops, KILN_OP_SHIFT_LEFT, exponent, MANTISSA_BITS);
  kiln_instruction *mantissa = float_of(loops, kiln_emit(loops, KILN_OP_SUB, bits, scale));
  kiln_instruction *r = kiln_emit_with(loops, KILN_OP_SUB, mantissa, 1);
  kiln_instruction *n = kiln_emit_convert(loops, KILN_OP_CAST, exponent, KILN_F32);
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, r, r);
  return add_multiple(loops, kiln_emit_fma(loops, square, POLYNOMIAL(loops, r, tail), r), n, M_LN2);
}

static kiln_instruction *emit_log(kiln_loop_builder *loops, kiln_instruction *x) {
  kiln_instruction *is_finite = kiln_emit_with(loops, KILN_OP_LESS, x, INFINITY);
  kiln_instruction *result = kiln_emit_select(loops, is_finite, log_of_positive(loops, x), x);
  result = kiln_emit_select(loops, kiln_emit_with(loops, KILN_OP_LESS_EQUAL, x, 0),
                            kiln_emit_like(loops, x, NAN), result);
  return kiln_emit_select(loops, kiln_emit_with(loops, KILN_OP_EQUAL, x, 0),
                          kiln_emit_like(loops, x, -INFINITY), result);
}

/* log(1 + x), plus the slope there times what the rounding of 1 + x lost. */
static kiln_instruction *emit_log1p(kiln_loop_builder *loops, kiln_instruction *x) {
  kiln_instruction *sum = kiln_emit_with(loops, KILN_OP_ADD, x, 1);
  kiln_instruction *lost =
      kiln_emit(loops, KILN_OP_SUB, x, kiln_emit_with(loops, KILN_OP_SUB, sum, 1));
  kiln_instruction *correction = kiln_emit(loops, KILN_OP_DIV, lost, sum);
  /* It is NaN where the logarithm is infinite. */
  kiln_instruction *is_number = kiln_emit(loops, KILN_OP_EQUAL, correction, correction);
  correction = kiln_emit_select(loops, is_number, correction, kiln_emit_like(loops, x, 0));
  return itself_if_tiny(loops, x, kiln_emit(loops, KILN_OP_ADD, emit_log(loops, sum), correction));
}

/* e^r = (w + r) / (w - r), where w = r * coth(r / 2) is nearly constant. That division and the
   function's own become one. */
static kiln_instruction *emit_logistic(kiln_loop_builder *loops, kiln_instruction *x) {
  static const double w_series[] = {2, 0.166666176, -0.00276597747};
  /* One power of two is enough here: at the lower limit it is infinite, and the result is 0. */
  const double gives_zero = -89;
  const double gives_one = 20;
  exponent_parts odds =
      split_exponent(loops, clamp(loops, x, gives_zero, gives_one), -1, EXPONENT_BIAS);
  kiln_instruction *w = POLYNOMIAL(loops, kiln_emit(loops, KILN_OP_MUL, odds.r, odds.r), w_series);
  kiln_instruction *numerator = kiln_emit(loops, KILN_OP_ADD, w, odds.r);
  kiln_instruction *denominator = kiln_emit_fma(loops, kiln_emit(loops, KILN_OP_SUB, w, odds.r),
                                                power_of_two(loops, odds.biased_n), numerator);
  return kiln_emit(loops, KILN_OP_DIV, numerator, denominator);
}

/* An odd function that levels off at 1: x * P(x^2) / Q(x^2), which has passed 1 at `limit`. */
typedef struct sigmoid_fit {
  double limit;
  int count;
  double numerator[6];
  double denominator[6];
} sigmoid_fit;

static const sigmoid_fit tanh_fit = {
    10,
    5,
    {1, 0.133775001, 0.00349129094, 2.05341046e-05, 1.32428842e-08},
    {1, 0.467108204, 0.025860916, 0.000327842198, 7.73247241e-07},
};

static const sigmoid_fit erf_fit = {
    4.5,
    6,
    {1.12837914, 0.191548726, 0.0528752465, 0.00380809745, 0.000284686923, 2.02592756e-06},
    {1, 0.503088315, 0.114558978, 0.0150549593, 0.0011707115, 3.78319638e-05},
};

static kiln_instruction *emit_sigmoid(kiln_loop_builder *loops, const sigmoid_fit *fit,
                                      kiln_instruction *x) {
  x = clamp(loops, x, -fit->limit, fit->limit);
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, x, x);
  kiln_instruction *numerator =
      kiln_emit(loops, KILN_OP_MUL, x, polynomial(loops, square, fit->numerator, fit->count));
  kiln_instruction *denominator = polynomial(loops, square, fit->denominator, fit->count);
  return clamp(loops, kiln_emit(loops, KILN_OP_DIV, numerator, denominator), -1, 1);
}

/* sin(x + phase * pi) = (-1)^n * sin(r) with |r| <= pi/2. The reduction is done in f64. */
static kiln_instruction *sine_of_moderate(kiln_loop_builder *loops, kiln_instruction *x,
                                          double phase) {
  /* sin(r) = r * this(r^2) */
  static const double sine[] = {1, -0.166666592, 0.00833305655, -0.000198088475, 2.60402379e-06};
  const double pi_high = 0x1.921fb54p1;
  const double pi_low = 0x1.10b4611a62633p-29;

  kiln_instruction *wide = kiln_emit_convert(loops, KILN_OP_CAST, x, KILN_F64);
  kiln_instruction *turns = add_multiple(loops, kiln_emit_like(loops, wide, phase), wide, M_1_PI);
  kiln_instruction *n = kiln_emit_unary(loops, KILN_OP_ROUND, turns);
  kiln_instruction *removed = kiln_emit_with(loops, KILN_OP_SUB, n, phase);
  wide = add_multiple(loops, add_multiple(loops, wide, removed, -pi_high), removed, -pi_low);
  kiln_instruction *r = kiln_emit_convert(loops, KILN_OP_CAST, wide, KILN_F32);
  kiln_instruction *square = kiln_emit(loops, KILN_OP_MUL, r, r);
  kiln_instruction *result = kiln_emit(loops, KILN_OP_MUL, r, POLYNOMIAL(loops, square, sine));
  kiln_instruction *whole = kiln_emit_convert(loops, KILN_OP_CAST, n, KILN_I32);
  kiln_instruction *sign = kiln_emit_with(loops, KILN_OP_SHIFT_LEFT, whole, SIGN_BIT);
  return float_of(loops, kiln_emit(loops, KILN_OP_XOR, bits_of(loops, result), sign));
}

static kiln_instruction *emit_sine_or_cosine(kiln_loop_builder *loops, kiln_op op,
                                             kiln_instruction *x) {
  const double largest_moderate = 0x1p22;
  kiln_instruction *magnitude = kiln_emit_unary(loops, KILN_OP_ABS, x);
  kiln_instruction *is_moderate = kiln_emit_with(loops, KILN_OP_LESS, magnitude, largest_moderate);
  kiln_open_if(loops, kiln_emit_unary(loops, KILN_OP_NOT, kiln_emit_all(loops, is_moderate)), 0);
  kiln_open_else(loops, kiln_emit_call(loops, op, kiln_emit_pinned(loops, x), NULL));
  kiln_instruction *result = sine_of_moderate(loops, x, op == KILN_OP_COS ? 0.5 : 0);
  if (op == KILN_OP_SIN) {
    result = kiln_emit_select(loops, kiln_emit_with(loops, KILN_OP_EQUAL, x, 0), x, result);
  }
  return kiln_close_if(loops, result);
}

kiln_instruction *kiln_emit_function(kiln_loop_builder *loops, kiln_op op, kiln_instruction *x) {
  if (x->dtype != KILN_F32) return kiln_emit_call(loops, op, x, NULL);
  switch (op) {
    case KILN_OP_EXP:
      return emit_exp(loops, x);
    case KILN_OP_EXPM1:
      return emit_expm1(loops, x);
    case KILN_OP_LOG1P:
      return emit_log1p(loops, x);
    case KILN_OP_LOG:
      return emit_log(loops, x);
    case KILN_OP_LOGISTIC:
      return emit_logistic(loops, x);
    case KILN_OP_TANH:
      return emit_sigmoid(loops, &tanh_fit, x);
    case KILN_OP_ERF:
      return emit_sigmoid(loops, &erf_fit, x);
    case KILN_OP_SIN:
    case KILN_OP_COS:
      return emit_sine_or_cosine(loops, op, x);
    default:
      return kiln_emit_call(loops, op, x, NULL);
  }
}
