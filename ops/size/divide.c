/* Floor division of sizes. Its rules are what let a reshape's indices cancel, and what prove that
   the lanes of a vector stay side by side. */
#include <stdlib.h>

#include "base/integer.h"
#include "ops/size/polynomial.h"

/* dividend = factor * quotient + rest */
typedef struct division {
  const kiln_size *quotient;
  const kiln_size *rest;
} division;

static int64_t greatest_common_divisor(int64_t positive, int64_t other) {
  other = llabs(other % positive);
  while (other != 0) {
    int64_t rest = positive % other;
    positive = other;
    other = rest;
  }
  return positive;
}

/* The quotient takes the terms that `factor` divides, and all that it can of the constant. */
static division split_multiples(const kiln_size *dividend, int64_t factor) {
  kiln_polynomial quotient;
  quotient.count = 0;
  for (int i = 0; i < dividend->term_count; i++) {
    kiln_term term = dividend->terms[i];
    if (term.degree > 0 && term.coefficient % factor != 0) continue;
    term.coefficient = kiln_floor_divide(term.coefficient, factor);
    kiln_polynomial_add(&quotient, &term);
  }
  const kiln_size *whole = kiln_polynomial_intern(dividend->pool, &quotient);
  return (division){whole, kiln_size_subtract(dividend, kiln_size_times(whole, factor))};
}

static kiln_bounds quotient_bounds(kiln_bounds dividend, kiln_bounds divisor) {
  if (divisor.low < 0) return (kiln_bounds){INT64_MIN, INT64_MAX};
  if (divisor.low != divisor.high) {
    return (kiln_bounds){kiln_smaller(dividend.low, 0), kiln_larger(dividend.high, 0)};
  }
  kiln_bounds quotient = dividend;
  if (dividend.low != INT64_MIN) quotient.low = kiln_floor_divide(dividend.low, divisor.low);
  if (dividend.high != INT64_MAX) quotient.high = kiln_floor_divide(dividend.high, divisor.low);
  return quotient;
}

static const kiln_size *quotient_atom(const kiln_size *dividend, const kiln_size *divisor) {
  kiln_bounds bounds = quotient_bounds(dividend->bounds, divisor->bounds);
  return kiln_size_of_atom(KILN_ATOM_FLOOR_DIVIDE, dividend, divisor, bounds);
}

/* floor((g*x + r) / (g*d)) = floor(x / d) when 0 <= r < g. Returns NULL if no such g is found. */
static const kiln_size *cancel_common_factor(const kiln_size *dividend, int64_t divisor) {
  for (int i = 0; i < dividend->term_count; i++) {
    int64_t factor = greatest_common_divisor(divisor, dividend->terms[i].coefficient);
    if (factor == 1) continue;
    division parts = split_multiples(dividend, factor);
    if (parts.rest->bounds.low >= 0 && parts.rest->bounds.high < factor) {
      return kiln_size_floor_over(parts.quotient, divisor / factor);
    }
  }
  return NULL;
}

/* floor((floor(x / a) + c) / d) = floor((x + a*c) / (a*d)). Returns NULL for any other form. */
static const kiln_size *merge_nested(const kiln_size *dividend, int64_t divisor) {
  if (dividend->term_count == 0) return NULL;
  const kiln_size *first = kiln_size_of_term(dividend->pool, &dividend->terms[0]);
  const kiln_size *offset = kiln_size_subtract(dividend, first);
  const kiln_atom *inner = kiln_size_as_atom(first);
  int64_t inner_divisor;
  int64_t merged_divisor;
  if (inner == NULL || inner->kind != KILN_ATOM_FLOOR_DIVIDE ||
      !kiln_size_is_constant(offset, NULL) ||
      !kiln_size_is_constant(inner->right, &inner_divisor) || inner_divisor <= 0 ||
      __builtin_mul_overflow(inner_divisor, divisor, &merged_divisor)) {
    return NULL;
  }
  const kiln_size *shifted = kiln_size_add(inner->left, kiln_size_times(offset, inner_divisor));
  return kiln_size_floor_over(shifted, merged_divisor);
}

const kiln_size *kiln_size_floor_over(const kiln_size *dividend, int64_t divisor) {
  const kiln_size *divisor_size = kiln_size_constant(dividend->pool, divisor);
  if (divisor == 0) return divisor_size;
  if (divisor == 1) return dividend;
  if (divisor < 0) {
    return kiln_size_floor_divide(kiln_size_times(dividend, -1), kiln_size_times(divisor_size, -1));
  }
  division parts = split_multiples(dividend, divisor);
  const kiln_size *fraction = cancel_common_factor(parts.rest, divisor);
  if (fraction == NULL) fraction = merge_nested(parts.rest, divisor);
  if (fraction == NULL) fraction = quotient_atom(parts.rest, divisor_size);
  return kiln_size_add(parts.quotient, fraction);
}

const kiln_size *kiln_size_ceil_over(const kiln_size *dividend, int64_t positive_divisor) {
  return kiln_size_floor_over(kiln_size_plus(dividend, positive_divisor - 1), positive_divisor);
}

static bool divide_term(const kiln_term *dividend, const kiln_term *divisor,
                        kiln_term *out_quotient) {
  if (dividend->coefficient == INT64_MIN) return false;
  if (dividend->coefficient % divisor->coefficient != 0) return false;
  *out_quotient = (kiln_term){.coefficient = dividend->coefficient / divisor->coefficient};
  int matched = 0;
  for (int i = 0; i < dividend->degree; i++) {
    if (matched < divisor->degree && dividend->atoms[i] == divisor->atoms[matched]) {
      matched++;
    } else {
      out_quotient->atoms[out_quotient->degree++] = dividend->atoms[i];
    }
  }
  return matched == divisor->degree;
}

static division long_division(const kiln_size *dividend, const kiln_size *divisor) {
  division parts = {kiln_size_constant(dividend->pool, 0), dividend};
  int position = 0;
  while (position < parts.rest->term_count) {
    kiln_term term;
    if (!divide_term(&parts.rest->terms[position], &divisor->terms[0], &term)) {
      position++;
      continue;
    }
    const kiln_size *step = kiln_size_of_term(dividend->pool, &term);
    parts.quotient = kiln_size_add(parts.quotient, step);
    parts.rest = kiln_size_subtract(parts.rest, kiln_size_multiply(step, divisor));
  }
  return parts;
}

const kiln_size *kiln_size_floor_divide(const kiln_size *dividend, const kiln_size *divisor) {
  int64_t constant;
  if (kiln_size_is_constant(divisor, &constant)) return kiln_size_floor_over(dividend, constant);
  division parts = long_division(dividend, divisor);
  if (parts.rest->term_count == 0) return parts.quotient;
  return quotient_atom(dividend, divisor);
}

const kiln_size *kiln_size_modulo(const kiln_size *dividend, const kiln_size *divisor) {
  const kiln_size *quotient = kiln_size_floor_divide(dividend, divisor);
  return kiln_size_subtract(dividend, kiln_size_multiply(quotient, divisor));
}

const kiln_size *kiln_size_exact_quotient(const kiln_size *dividend, const kiln_size *divisor) {
  const kiln_size *quotient = kiln_size_floor_divide(dividend, divisor);
  return kiln_size_multiply(quotient, divisor) == dividend ? quotient : NULL;
}
