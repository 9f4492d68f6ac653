/* What is known of a float value before it is computed, and so how far two correct runs may differ.

   Inputs are small multiples of a power of two. Sums and products of those are exact in any order,
   for as long as they fit the type, and must then match to the bit. After that, and after maths
   functions, a worst-case error is carried forward. Integers and bools are always exact. */
#ifndef KILN_TESTS_DIFFERENTIAL_BOUNDS_H
#define KILN_TESTS_DIFFERENTIAL_BOUNDS_H

#include "base/tensor/dtype.h"

typedef struct bounds {
  double magnitude; /* Of the finite elements. At least 1. */
  double quantum;   /* If there is no error, each finite element is a multiple of this. */
  double error;     /* The most that two runs may differ by. */
  bool may_be_infinite;
  bool may_be_nan;
  bool has_any_zero; /* A zero may have either sign. */
} bounds;

/* Elements that come from either. */
bounds bounds_of_either(bounds left, bounds right);

bounds bounds_of_sum(kiln_dtype dtype, bounds left, bounds right);

/* Before rounding. */
bounds bounds_of_product(bounds left, bounds right);

/* Adds `count` elements in any order, in the type that `dtype` computes in. */
bounds bounds_of_total(kiln_dtype dtype, bounds element, int64_t count);

/* A function that is at most `slope` steep and `magnitude` large on the operand's range. */
bounds bounds_of_function(kiln_dtype dtype, bounds operand, double slope, double magnitude);

/* A convolution that may be computed between Winograd's transforms. */
bounds bounds_of_winograd(kiln_dtype dtype, bounds sums);

/* After rounding to `dtype`, which a run may also skip. */
bounds bounds_of_rounding(kiln_dtype dtype, bounds exact);

/* After a cast to `dtype`, which every run rounds. */
bounds bounds_of_cast(kiln_dtype dtype, bounds operand);

/* Whether the value cannot overflow, and is accurate enough for a comparison to mean something. */
bool bounds_are_useful(kiln_dtype dtype, bounds known);

bool bounds_allow(kiln_dtype dtype, bounds known, kiln_scalar expected, kiln_scalar actual);

#endif
