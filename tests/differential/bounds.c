#include "tests/differential/bounds.h"

#include <math.h>

/* Above every bound in docs/numerics.md, with the reference's own rounding. */
enum { FUNCTION_ULPS = 8 };

/* Both are well inside f16's normal range. */
static const double least_quantum = 0x1p-12;
static const double greatest_f16 = 0x1p15;

static double spacing_at_one(kiln_dtype dtype) {
  static const double spacings[KILN_DTYPE_LIMIT] = {
      [KILN_BF16] = 0x1p-7, [KILN_F16] = 0x1p-10, [KILN_F32] = 0x1p-23, [KILN_F64] = 0x1p-52};
  return spacings[dtype];
}

static bool is_exact_in(kiln_dtype dtype, bounds known) {
  return known.error == 0 && known.quantum >= least_quantum &&
         known.magnitude * spacing_at_one(dtype) <= known.quantum;
}

/* Each of the two runs may be off by half a spacing, `count` times. */
static bounds after_roundings(kiln_dtype dtype, bounds known, double count) {
  if (!is_exact_in(dtype, known)) known.error += count * spacing_at_one(dtype) * known.magnitude;
  return known;
}

bounds bounds_of_rounding(kiln_dtype dtype, bounds exact) {
  return after_roundings(dtype, exact, 1);
}

bounds bounds_of_cast(kiln_dtype dtype, bounds operand) {
  if (operand.error > 0) return bounds_of_rounding(dtype, operand);
  if (!is_exact_in(dtype, operand)) operand.magnitude *= 1 + spacing_at_one(dtype);
  return operand;
}

bounds bounds_of_either(bounds left, bounds right) {
  return (bounds){
      .magnitude = fmax(left.magnitude, right.magnitude),
      .quantum = fmin(left.quantum, right.quantum),
      .error = fmax(left.error, right.error),
      .may_be_infinite = left.may_be_infinite || right.may_be_infinite,
      .may_be_nan = left.may_be_nan || right.may_be_nan,
      .has_any_zero = left.has_any_zero || right.has_any_zero,
  };
}

bounds bounds_of_sum(kiln_dtype dtype, bounds left, bounds right) {
  bounds sum = bounds_of_either(left, right);
  sum.magnitude = left.magnitude + right.magnitude;
  sum.error = left.error + right.error;
  sum.may_be_nan |= sum.may_be_infinite;
  return bounds_of_rounding(dtype, sum);
}

bounds bounds_of_product(bounds left, bounds right) {
  bounds product = bounds_of_either(left, right);
  product.magnitude = left.magnitude * right.magnitude;
  product.quantum = left.quantum * right.quantum;
  product.error = left.error * (right.magnitude + right.error) + right.error * left.magnitude;
  product.may_be_nan |= product.may_be_infinite;
  /* Infinity times nearly zero can be anything. */
  if ((left.may_be_infinite && right.error > 0) || (right.may_be_infinite && left.error > 0)) {
    product.error = INFINITY;
  }
  return product;
}

bounds bounds_of_total(kiln_dtype dtype, bounds element, int64_t count) {
  bounds total = element;
  double terms = fmax((double)count, 1);
  total.magnitude *= terms;
  total.error *= terms;
  total.may_be_nan |= total.may_be_infinite;
  total.has_any_zero = true;
  return bounds_of_rounding(dtype, after_roundings(kiln_dtype_computed(dtype), total, terms));
}

bounds bounds_of_function(kiln_dtype dtype, bounds operand, double slope, double magnitude) {
  bounds result = operand;
  result.magnitude = fmax(magnitude, 1);
  result.error = operand.error * slope +
                 FUNCTION_ULPS * spacing_at_one(kiln_dtype_computed(dtype)) * result.magnitude;
  result.may_be_nan |= operand.may_be_infinite;
  return bounds_of_rounding(dtype, result);
}

/* The one estimate here. The transforms magnify the roundings of typical elements about a hundred
   times, but typical elements are far below the worst-case magnitude. */
bounds bounds_of_winograd(kiln_dtype dtype, bounds sums) {
  const double roundings = 16;
  sums.error += roundings * spacing_at_one(KILN_F32) * sums.magnitude;
  return bounds_of_rounding(dtype, sums);
}

bool bounds_are_useful(kiln_dtype dtype, bounds known) {
  if (!kiln_dtype_is(dtype, KILN_KIND_FLOAT)) return true;
  double greatest = dtype == KILN_F16 ? greatest_f16 : 0x1p66;
  return known.magnitude <= greatest && known.error <= 0x1p-3;
}

bool bounds_allow(kiln_dtype dtype, bounds known, kiln_scalar expected, kiln_scalar actual) {
  if (expected.integer == actual.integer) return true;
  if (!kiln_dtype_is(dtype, KILN_KIND_FLOAT)) return false;
  if (isnan(expected.real)) return isnan(actual.real);
  if (known.error == 0 && !known.has_any_zero) return false;
  return fabs(expected.real - actual.real) <= known.error;
}
