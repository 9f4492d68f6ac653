#include "import/decompose/elementwise.h"

#include <float.h>
#include <math.h>

kiln_value *kiln_with_number(kiln_builder *builder, kiln_op op, kiln_value *left, double right) {
  return kiln_binary(builder, op, left, kiln_number_like(builder, left, right));
}

kiln_value *kiln_scale(kiln_builder *builder, kiln_value *x, double factor) {
  return factor == 1 ? x : kiln_with_number(builder, KILN_OP_MUL, x, factor);
}

kiln_value *kiln_add_optional(kiln_builder *builder, kiln_value *x, kiln_value *addend) {
  return addend == NULL ? x : kiln_add(builder, x, addend);
}

kiln_value *kiln_reciprocal(kiln_builder *builder, kiln_value *x) {
  return kiln_div(builder, kiln_number_like(builder, x, 1), x);
}

kiln_value *kiln_is_positive(kiln_builder *builder, kiln_value *x) {
  return kiln_less(builder, kiln_number_like(builder, x, 0), x);
}

static kiln_value *is_negative(kiln_builder *builder, kiln_value *x) {
  return kiln_with_number(builder, KILN_OP_LESS, x, 0);
}

kiln_value *kiln_sign(kiln_builder *builder, kiln_value *x) {
  kiln_value *one = kiln_number_like(builder, x, 1);
  kiln_value *rest = kiln_select(builder, is_negative(builder, x), kiln_neg(builder, one), x);
  return kiln_select(builder, kiln_is_positive(builder, x), one, rest);
}

kiln_value *kiln_is_nan(kiln_builder *builder, kiln_value *x) {
  return kiln_not(builder, kiln_equal(builder, x, x));
}

double kiln_least_normal(const kiln_value *x) {
  return x->type.dtype == KILN_F64 ? DBL_MIN : FLT_MIN;
}

kiln_value *kiln_clamp(kiln_builder *builder, kiln_value *x, double low, double high) {
  return kiln_with_number(builder, KILN_OP_MIN, kiln_with_number(builder, KILN_OP_MAX, x, low),
                          high);
}

kiln_value *kiln_exact_quotient(kiln_builder *builder, kiln_value *dividend, kiln_value *divisor) {
  kiln_value *wide = kiln_cast(builder, dividend, KILN_F64);
  return kiln_cast(builder, kiln_div(builder, wide, kiln_cast(builder, divisor, KILN_F64)),
                   dividend->type.dtype);
}

kiln_value *kiln_floor_mod(kiln_builder *builder, kiln_value *dividend, kiln_value *divisor) {
  kiln_value *rest = kiln_rem(builder, dividend, divisor);
  if (kiln_dtype_is(rest->type.dtype, KILN_KIND_UNSIGNED)) return rest;
  kiln_value *is_against = kiln_select(builder, is_negative(builder, divisor),
                                       kiln_is_positive(builder, rest), is_negative(builder, rest));
  return kiln_select(builder, is_against, kiln_add(builder, rest, divisor), rest);
}

/* How many low bits the elements of an integer exponent may have set. */
static int exponent_bits(const kiln_value *exponent) {
  const kiln_tensor *literal = kiln_literal(exponent);
  if (literal == NULL) return kiln_dtype_bits(exponent->type.dtype);
  uint64_t all = 1;
  for (int64_t i = 0; i < kiln_tensor_count(literal); i++) {
    all |= (uint64_t)kiln_tensor_element(literal, i).integer;
  }
  return 64 - __builtin_clzll(all);
}

/* By repeated squaring. A negative power truncates to 0, unless the base is 1 or -1. */
static kiln_value *integer_power(kiln_builder *builder, kiln_value *base, kiln_value *exponent) {
  kiln_value *one = kiln_number_like(builder, base, 1);
  kiln_value *square = base;
  kiln_value *result = one;
  int bits = exponent_bits(exponent);
  for (int bit = 0; bit < bits; bit++) {
    kiln_value *shifted = kiln_with_number(builder, KILN_OP_SHIFT_RIGHT, exponent, bit);
    kiln_value *is_set =
        kiln_cast(builder, kiln_with_number(builder, KILN_OP_AND, shifted, 1), KILN_BOOL);
    result = kiln_mul(builder, result, kiln_select(builder, is_set, square, one));
    square = kiln_mul(builder, square, square);
  }
  kiln_value *is_unit = kiln_equal(builder, kiln_abs(builder, base), one);
  kiln_value *vanishes =
      kiln_and(builder, is_negative(builder, exponent), kiln_not(builder, is_unit));
  return kiln_select(builder, vanishes, kiln_number_like(builder, base, 0), result);
}

kiln_value *kiln_power(kiln_builder *builder, kiln_value *base, kiln_value *exponent) {
  kiln_dtype dtype = base->type.dtype;
  if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) {
    if (exponent->type.dtype == dtype) return kiln_pow(builder, base, exponent);
    /* In 16 bits the exponent would be rounded, and an odd one could turn even. */
    base = kiln_widen(builder, base);
    exponent = kiln_cast(builder, exponent, base->type.dtype);
    return kiln_narrow(builder, kiln_pow(builder, base, exponent), dtype);
  }
  if (kiln_dtype_is(exponent->type.dtype, KILN_KIND_INTEGER)) {
    return integer_power(builder, base, exponent);
  }
  kiln_value *wide = kiln_cast(builder, base, KILN_F64);
  return kiln_cast(builder, kiln_pow(builder, wide, kiln_cast(builder, exponent, KILN_F64)), dtype);
}

/* Activations */

kiln_value *kiln_relu(kiln_builder *builder, kiln_value *x) {
  return kiln_with_number(builder, KILN_OP_MAX, x, 0);
}

kiln_value *kiln_leaky_relu(kiln_builder *builder, kiln_value *x, kiln_value *slope) {
  return kiln_select(builder, is_negative(builder, x), kiln_mul(builder, x, slope), x);
}

kiln_value *kiln_thresholded_relu(kiln_builder *builder, kiln_value *x, double threshold) {
  kiln_value *passes = kiln_less(builder, kiln_number_like(builder, x, threshold), x);
  return kiln_select(builder, passes, x, kiln_number_like(builder, x, 0));
}

kiln_value *kiln_elu(kiln_builder *builder, kiln_value *x, double alpha) {
  kiln_value *below = kiln_scale(builder, kiln_expm1(builder, x), alpha);
  return kiln_select(builder, is_negative(builder, x), below, x);
}

kiln_value *kiln_hard_sigmoid(kiln_builder *builder, kiln_value *x, double slope, double offset) {
  kiln_value *line = kiln_with_number(builder, KILN_OP_ADD, kiln_scale(builder, x, slope), offset);
  return kiln_clamp(builder, line, 0, 1);
}

/* max(x, 0) + log1p(exp(-|x|)), which cannot overflow. */
kiln_value *kiln_softplus(kiln_builder *builder, kiln_value *x) {
  kiln_value *decay = kiln_exp(builder, kiln_neg(builder, kiln_abs(builder, x)));
  kiln_value *correction = kiln_log1p(builder, decay);
  return kiln_add(builder, kiln_relu(builder, x), correction);
}

kiln_value *kiln_softsign(kiln_builder *builder, kiln_value *x) {
  return kiln_div(builder, x, kiln_with_number(builder, KILN_OP_ADD, kiln_abs(builder, x), 1));
}

kiln_value *kiln_swish(kiln_builder *builder, kiln_value *x, double steepness) {
  return kiln_mul(builder, x, kiln_logistic(builder, kiln_scale(builder, x, steepness)));
}

/* (1 + tanh(u)) / 2, where u = sqrt(2/pi) * (x + 0.044715 x^3). That is the logistic function of
   2u, in which nothing cancels for a negative x. */
static kiln_value *approximate_gelu_gate(kiln_builder *builder, kiln_value *x) {
  const double linear = 2 * M_2_SQRTPI * M_SQRT1_2;
  const double cubic = 0.044715 * linear;
  kiln_value *square = kiln_scale(builder, kiln_mul(builder, x, x), cubic);
  return kiln_logistic(
      builder, kiln_mul(builder, x, kiln_with_number(builder, KILN_OP_ADD, square, linear)));
}

kiln_value *kiln_gelu(kiln_builder *builder, kiln_value *x, bool through_tanh) {
  if (through_tanh) return kiln_mul(builder, x, approximate_gelu_gate(builder, x));
  kiln_value *gate = kiln_erf(builder, kiln_scale(builder, x, M_SQRT1_2));
  kiln_value *doubled = kiln_with_number(builder, KILN_OP_ADD, gate, 1);
  return kiln_mul(builder, kiln_scale(builder, x, 0.5), doubled);
}
