#include "kernels/arithmetic.h"

#include <math.h>

enum { WIDE_BITS = 64 };

typedef struct application {
  kiln_op op;
  int64_t count;
  const kiln_scalar *left;
  const kiln_scalar *right;
  kiln_scalar *results;
} application;

/* A case that computes `expression` of x and y, which are read from the field `from` as `type`. */
#define CASE(ID, type, from, to, expression)                           \
  case KILN_OP_##ID:                                                   \
    for (int64_t i = 0; i < work.count; i++) {                         \
      type x = (type)work.left[i].from;                                \
      type y = (type)work.right[i].from;                               \
      work.results[i].to = (__typeof__(work.results->to))(expression); \
    }                                                                  \
    return true

#define REAL(ID, expression) CASE(ID, double, real, real, expression)
#define REAL_TEST(ID, expression) CASE(ID, double, real, integer, expression)
#define SIGNED(ID, expression) CASE(ID, int64_t, integer, integer, expression)
#define UNSIGNED(ID, expression) CASE(ID, uint64_t, integer, integer, expression)

typedef double real_function(double x);

static double negative(double x) {
  return -x;
}

static double logistic(double x) {
  double decay = exp(-fabs(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

static real_function *const real_functions[KILN_OP_LIMIT] = {
    [KILN_OP_NEG] = negative, [KILN_OP_ABS] = fabs,          [KILN_OP_FLOOR] = floor,
    [KILN_OP_CEIL] = ceil,    [KILN_OP_ROUND] = rint,        [KILN_OP_SQRT] = sqrt,
    [KILN_OP_EXP] = exp,      [KILN_OP_EXPM1] = expm1,       [KILN_OP_LOG] = log,
    [KILN_OP_LOG1P] = log1p,  [KILN_OP_LOGISTIC] = logistic, [KILN_OP_ERF] = erf,
    [KILN_OP_SIN] = sin,      [KILN_OP_COS] = cos,           [KILN_OP_TAN] = tan,
    [KILN_OP_ASIN] = asin,    [KILN_OP_ACOS] = acos,         [KILN_OP_ATAN] = atan,
    [KILN_OP_SINH] = sinh,    [KILN_OP_COSH] = cosh,         [KILN_OP_TANH] = tanh,
    [KILN_OP_ASINH] = asinh,  [KILN_OP_ACOSH] = acosh,       [KILN_OP_ATANH] = atanh,
    [KILN_OP_ERFC] = erfc,
};

/* Each of the next three returns whether the op is one of its own. */

static bool apply_real_binary(application work) {
  switch (work.op) {
    REAL(ADD, x + y);
    REAL(SUB, x - y);
    REAL(MUL, x * y);
    REAL(DIV, x / y);
    REAL(REM, fmod(x, y));
    REAL(POW, pow(x, y));
    REAL(ATAN2, atan2(x, y));
    REAL(MIN, y < x || isnan(y) ? y : x);
    REAL(MAX, y > x || isnan(y) ? y : x);
    REAL_TEST(EQUAL, x == y);
    REAL_TEST(LESS, x < y);
    REAL_TEST(LESS_EQUAL, x <= y);
    default:
      return false;
  }
}

static int64_t negate(int64_t x) {
  return (int64_t)(0 - (uint64_t)x);
}

static bool apply_signed_binary(application work) {
  switch (work.op) {
    /* The least integer over -1 would trap. */
    SIGNED(DIV, y == 0 ? 0 : y == -1 ? negate(x) : x / y);
    SIGNED(REM, y == 0 || y == -1 ? 0 : x % y);
    SIGNED(MIN, y < x ? y : x);
    SIGNED(MAX, y > x ? y : x);
    SIGNED(SHIFT_RIGHT, x >> ((uint64_t)y < WIDE_BITS ? y : WIDE_BITS - 1));
    SIGNED(LESS, x < y);
    SIGNED(LESS_EQUAL, x <= y);
    default:
      return false;
  }
}

/* Also the signed ops that give the same bits. */
static bool apply_unsigned_binary(application work) {
  switch (work.op) {
    UNSIGNED(ADD, x + y);
    UNSIGNED(SUB, x - y);
    UNSIGNED(MUL, x * y);
    UNSIGNED(DIV, y == 0 ? 0 : x / y);
    UNSIGNED(REM, y == 0 ? 0 : x % y);
    UNSIGNED(MIN, y < x ? y : x);
    UNSIGNED(MAX, y > x ? y : x);
    UNSIGNED(AND, x & y);
    UNSIGNED(OR, x | y);
    UNSIGNED(XOR, x ^ y);
    UNSIGNED(SHIFT_LEFT, y < WIDE_BITS ? x << y : 0);
    UNSIGNED(SHIFT_RIGHT, y < WIDE_BITS ? x >> y : 0);
    UNSIGNED(EQUAL, x == y);
    UNSIGNED(LESS, x < y);
    UNSIGNED(LESS_EQUAL, x <= y);
    default:
      return false;
  }
}

static int64_t integer_unary(kiln_op op, kiln_dtype dtype, int64_t x) {
  if (op == KILN_OP_NOT) return dtype == KILN_BOOL ? !x : ~x;
  if (op == KILN_OP_NEG) return negate(x);
  return x < 0 && dtype != KILN_U64 ? negate(x) : x;
}

static void apply_unary(application work, kiln_dtype dtype) {
  real_function *function = kiln_dtype_is(dtype, KILN_KIND_FLOAT) ? real_functions[work.op] : NULL;
  for (int64_t i = 0; i < work.count; i++) {
    if (function != NULL) {
      work.results[i].real = function(work.left[i].real);
    } else {
      work.results[i].integer = integer_unary(work.op, dtype, work.left[i].integer);
    }
  }
}

void kiln_apply(kiln_op op, kiln_dtype dtype, int64_t count, const kiln_scalar *left,
                const kiln_scalar *right, kiln_scalar *results) {
  application work = {op, count, left, right, results};
  if (kiln_op_describe(op)->operand_count == 1) {
    apply_unary(work, dtype);
  } else if (kiln_dtype_is(dtype, KILN_KIND_FLOAT)) {
    apply_real_binary(work);
  } else if (!kiln_dtype_is(dtype, KILN_KIND_SIGNED) || !apply_signed_binary(work)) {
    apply_unsigned_binary(work);
  }
}

/* Going through f64 on the way to a narrower float would round twice. */
static double integer_to_real(kiln_dtype from, kiln_dtype to, int64_t x) {
  if (to == KILN_F64) return from == KILN_U64 ? (double)(uint64_t)x : (double)x;
  return from == KILN_U64 ? (float)(uint64_t)x : (float)x;
}

static void reals_to_integers(kiln_dtype to, int64_t count, kiln_scalar *scalars) {
  int64_t lowest = kiln_scalar_lowest(to).integer;
  int64_t highest = kiln_scalar_highest(to).integer;
  for (int64_t i = 0; i < count; i++) {
    double x = scalars[i].real;
    if (to == KILN_BOOL) {
      scalars[i].integer = x != 0;
    } else if (isnan(x)) {
      scalars[i].integer = 0;
    } else if (x <= (double)lowest) {
      scalars[i].integer = lowest;
    } else if (x >= (double)(uint64_t)highest) {
      scalars[i].integer = highest;
    } else {
      scalars[i].integer = x < 0 ? (int64_t)x : (int64_t)(uint64_t)x;
    }
  }
}

void kiln_convert(kiln_dtype from, kiln_dtype to, int64_t count, kiln_scalar *scalars) {
  bool from_real = kiln_dtype_is(from, KILN_KIND_FLOAT);
  bool to_real = kiln_dtype_is(to, KILN_KIND_FLOAT);
  if (from_real && !to_real) reals_to_integers(to, count, scalars);
  if (from_real || !to_real) return;
  for (int64_t i = 0; i < count; i++) {
    scalars[i].real = integer_to_real(from, to, scalars[i].integer);
  }
}
