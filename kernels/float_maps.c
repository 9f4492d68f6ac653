#include "kernels/float_maps.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* e^x = power * (1 + rise). The C library's functions take one number at a time. These are computed
   in f64, and are within 0.51 ULPs once they are rounded to f32. */
typedef struct exponential {
  double power;
  double rise;
} exponential;

static inline exponential exponential_of(float operand) {
  /* Beyond this, every result is 0, 1 or infinite as an f32. */
  const float limit = 120;
  /* Adding this rounds a number, and leaves the biased exponent of a power of two in the low bits.
   */
  const double rounder = 0x1.8p52 + (DBL_MAX_EXP - 1);
  operand = operand < -limit ? -limit : operand;
  double x = operand > limit ? limit : operand;
  double shifted = x * M_LOG2E + rounder;
  double r = x - (shifted - rounder) * M_LN2;
  double square = r * r;
  double upper = (1.0 / 120 + r * (1.0 / 720)) + square * (1.0 / 5040 + r * (1.0 / 40320));
  double lower = (1 + r * 0.5) + square * (1.0 / 6 + r * (1.0 / 24));

  exponential parts = {.rise = r * (lower + square * square * upper)};
  uint64_t bits;
  memcpy(&bits, &shifted, sizeof bits);
  bits <<= DBL_MANT_DIG - 1;
  memcpy(&parts.power, &bits, sizeof bits);
  return parts;
}

static inline double exp_of(float x) {
  exponential parts = exponential_of(x);
  return parts.power * (1 + parts.rise);
}

/* tanh|x| = -d / (d + 2), where d = e^-2|x| - 1. */
static inline float tanh_of(float x) {
  exponential parts = exponential_of(-2 * fabsf(x));
  double d = parts.power * parts.rise + (parts.power - 1);
  return copysignf((float)(d / (d + 2)), x);
}

#define UNARY(name, expression)                                                 \
  static void name(int64_t count, const void *const *operands, void *results) { \
    const float *first = operands[0];                                           \
    for (int64_t i = 0; i < count; i++) {                                       \
      float x = first[i];                                                       \
      ((float *)results)[i] = (float)(expression);                              \
    }                                                                           \
  }

#define BINARY(name, result_type, expression)                                   \
  static void name(int64_t count, const void *const *operands, void *results) { \
    const float *first = operands[0];                                           \
    const float *second = operands[1];                                          \
    for (int64_t i = 0; i < count; i++) {                                       \
      float x = first[i];                                                       \
      float y = second[i];                                                      \
      ((result_type *)results)[i] = (expression);                               \
    }                                                                           \
  }

UNARY(map_neg, -x)
UNARY(map_abs, fabsf(x))
UNARY(map_exp, exp_of(x))
UNARY(map_logistic, 1 / (1 + exp_of(-x)))
UNARY(map_tanh, tanh_of(x))
BINARY(map_add, float, x + y)
BINARY(map_sub, float, x - y)
BINARY(map_mul, float, (x * y))
BINARY(map_div, float, x / y)
BINARY(map_min, float, ((y < x) | (y != y)) ? y : x)
BINARY(map_max, float, ((y > x) | (y != y)) ? y : x)
BINARY(map_equal, uint8_t, x == y)
BINARY(map_less, uint8_t, x < y)
BINARY(map_less_equal, uint8_t, x <= y)

static void map_select(int64_t count, const void *const *operands, void *results) {
  const uint8_t *conditions = operands[0];
  const float *if_true = operands[1];
  const float *if_false = operands[2];
  for (int64_t i = 0; i < count; i++) {
    /* Both are loaded first, so that the choice needs no branch. */
    float chosen = if_true[i];
    float other = if_false[i];
    ((float *)results)[i] = conditions[i] ? chosen : other;
  }
}

kiln_float_map *kiln_find_float_map(kiln_op op, kiln_dtype dtype) {
  static kiln_float_map *const maps[KILN_OP_LIMIT] = {
      [KILN_OP_NEG] = map_neg,       [KILN_OP_ABS] = map_abs,
      [KILN_OP_EXP] = map_exp,       [KILN_OP_LOGISTIC] = map_logistic,
      [KILN_OP_TANH] = map_tanh,     [KILN_OP_ADD] = map_add,
      [KILN_OP_SUB] = map_sub,       [KILN_OP_MUL] = map_mul,
      [KILN_OP_DIV] = map_div,       [KILN_OP_MIN] = map_min,
      [KILN_OP_MAX] = map_max,       [KILN_OP_EQUAL] = map_equal,
      [KILN_OP_LESS] = map_less,     [KILN_OP_LESS_EQUAL] = map_less_equal,
      [KILN_OP_SELECT] = map_select,
  };
  return dtype == KILN_F32 ? maps[op] : NULL;
}
