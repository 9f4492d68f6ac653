/* The bounds of a size, from those of its atoms. */
#include "base/integer.h"
#include "ops/size/polynomial.h"

/* Keeps the arithmetic on relaxed floors far from overflowing. */
#define MAX_RELAXED_FACTOR ((int64_t)1 << 20)
#define MAX_RELAXED_COEFFICIENT ((int64_t)1 << 36)

enum { MAX_RELAXED_FLOORS = 4 };

static int64_t saturating_multiply(int64_t left, int64_t right) {
  int64_t product;
  if (!__builtin_mul_overflow(left, right, &product)) return product;
  return (left < 0) == (right < 0) ? INT64_MAX : INT64_MIN;
}

/* Adds two bounds on one side; `none` is that side's missing bound. */
static int64_t add_bound(int64_t left, int64_t right, int64_t none) {
  int64_t sum;
  if (left == none || right == none || __builtin_add_overflow(left, right, &sum)) return none;
  return sum;
}

static kiln_bounds multiply_bounds(kiln_bounds left, kiln_bounds right) {
  const int64_t corners[] = {
      saturating_multiply(left.low, right.low), saturating_multiply(left.low, right.high),
      saturating_multiply(left.high, right.low), saturating_multiply(left.high, right.high)};
  kiln_bounds product = {INT64_MAX, INT64_MIN};
  for (int i = 0; i < KILN_COUNT_OF(corners); i++) {
    product.low = kiln_smaller(product.low, corners[i]);
    product.high = kiln_larger(product.high, corners[i]);
  }
  /* A missing upper bound, negated, is a missing lower bound. */
  if (product.low == -INT64_MAX) product.low = INT64_MIN;
  return product;
}

static kiln_bounds bounds_of_terms(const kiln_term *terms, int count, kiln_bounds sum) {
  for (int i = 0; i < count; i++) {
    kiln_bounds bounds = {terms[i].coefficient, terms[i].coefficient};
    for (int j = 0; j < terms[i].degree; j++) {
      bounds = multiply_bounds(bounds, terms[i].atoms[j]->bounds);
    }
    sum.low = add_bound(sum.low, bounds.low, INT64_MIN);
    sum.high = add_bound(sum.high, bounds.high, INT64_MAX);
  }
  return sum;
}

/* scale * size = sum + a number within slack. */
typedef struct relaxation {
  int64_t scale;
  kiln_bounds slack;
  kiln_polynomial sum;
} relaxation;

static bool is_within(const kiln_term *terms, int count, int64_t limit) {
  for (int i = 0; i < count; i++) {
    if (terms[i].coefficient > limit || terms[i].coefficient < -limit) return false;
  }
  return true;
}

/* The divisor, if the term is a multiple of one floor that can be relaxed; else 0. */
static int64_t relaxable_divisor(const relaxation *relaxed, const kiln_term *term) {
  int64_t divisor;
  if (term->degree != 1 || term->atoms[0]->kind != KILN_ATOM_FLOOR_DIVIDE) return 0;
  const kiln_size *dividend = term->atoms[0]->left;
  bool fits = kiln_size_is_constant(term->atoms[0]->right, &divisor) && divisor > 0 &&
              divisor <= MAX_RELAXED_FACTOR / relaxed->scale &&
              relaxed->sum.count + dividend->term_count <= KILN_MAX_TERMS &&
              is_within(dividend->terms, dividend->term_count, MAX_RELAXED_FACTOR);
  return fits ? divisor : 0;
}

/* Writes one d * floor(x / d) as x less a remainder, so that x can cancel against other terms. */
static bool relax_a_floor(relaxation *relaxed) {
  kiln_polynomial *sum = &relaxed->sum;
  int position = sum->count - 1;
  while (position >= 0 && relaxable_divisor(relaxed, &sum->terms[position]) == 0) {
    position--;
  }
  if (position < 0 || !is_within(sum->terms, sum->count, MAX_RELAXED_COEFFICIENT)) return false;
  kiln_term floor_term = sum->terms[position];
  int64_t divisor = relaxable_divisor(relaxed, &floor_term);
  int64_t factor = floor_term.coefficient;
  floor_term.coefficient = -factor;
  kiln_polynomial_add(sum, &floor_term);
  for (int i = 0; i < sum->count; i++) {
    sum->terms[i].coefficient *= divisor;
  }
  const kiln_size *dividend = floor_term.atoms[0]->left;
  for (int i = 0; i < dividend->term_count; i++) {
    kiln_term term = dividend->terms[i];
    term.coefficient *= factor;
    kiln_polynomial_add(sum, &term);
  }
  int64_t greatest_remainder = -factor * (divisor - 1);
  relaxed->slack.low = relaxed->slack.low * divisor + kiln_smaller(greatest_remainder, 0);
  relaxed->slack.high = relaxed->slack.high * divisor + kiln_larger(greatest_remainder, 0);
  relaxed->scale *= divisor;
  return true;
}

kiln_bounds kiln_polynomial_bounds(const kiln_term *terms, int count) {
  kiln_bounds bounds = bounds_of_terms(terms, count, (kiln_bounds){0, 0});
  if (count < 2) return bounds;
  relaxation relaxed;
  relaxed.scale = 1;
  relaxed.slack = (kiln_bounds){0, 0};
  relaxed.sum.count = count;
  memcpy(relaxed.sum.terms, terms, count * sizeof *terms);
  for (int i = 0; i < MAX_RELAXED_FLOORS && relax_a_floor(&relaxed); i++) {
    kiln_bounds scaled = bounds_of_terms(relaxed.sum.terms, relaxed.sum.count, relaxed.slack);
    if (scaled.low != INT64_MIN) {
      bounds.low = kiln_larger(bounds.low, kiln_ceil_divide(scaled.low, relaxed.scale));
    }
    if (scaled.high != INT64_MAX) {
      bounds.high = kiln_smaller(bounds.high, kiln_floor_divide(scaled.high, relaxed.scale));
    }
  }
  return bounds;
}
