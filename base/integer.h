/* Integer arithmetic that C leaves out. */
#ifndef KILN_BASE_INTEGER_H
#define KILN_BASE_INTEGER_H

#include <stdint.h>

static inline int64_t kiln_smaller(int64_t left, int64_t right) {
  return left < right ? left : right;
}

static inline int64_t kiln_larger(int64_t left, int64_t right) {
  return left > right ? left : right;
}

/* The divisor is positive in these three. */

static inline int64_t kiln_floor_divide(int64_t dividend, int64_t divisor) {
  return dividend / divisor - (dividend % divisor < 0);
}

static inline int64_t kiln_ceil_divide(int64_t dividend, int64_t divisor) {
  return dividend / divisor + (dividend % divisor > 0);
}

static inline int64_t kiln_round_up(int64_t value, int64_t multiple) {
  return kiln_ceil_divide(value, multiple) * multiple;
}

#endif
