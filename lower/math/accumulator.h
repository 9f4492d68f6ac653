/* The running total of a reduction. Each addition of floats rounds, so the error of a plain total
   grows with the number of terms. A long sum therefore keeps more bits: f32 terms are added in f64,
   and for f64 terms a second number collects what each addition rounds off. */
#ifndef KILN_LOWER_MATH_ACCUMULATOR_H
#define KILN_LOWER_MATH_ACCUMULATOR_H

#include "lower/ir/loop.h"

enum {
  KILN_MAX_TOTAL_PARTS = 2,
  /* The most terms in a plain total: of a reduction, and of a contraction or a window. The latter
     are bound by arithmetic, and have no registers to spare. */
  KILN_MAX_PLAIN_TERMS = 64,
  KILN_MAX_PLAIN_PRODUCTS = 1024,
};

/* How a total is kept. The total itself is an array of `part_count` values, which loops carry. */
typedef struct kiln_accumulator {
  kiln_loop_builder *loops;
  kiln_op combiner;
  kiln_dtype dtype; /* Of the terms and the result. */
  bool is_long_sum;
  kiln_dtype part_dtype;
  int part_count;
} kiln_accumulator;

kiln_accumulator kiln_choose_accumulator(kiln_loop_builder *loops, kiln_op combiner,
                                         kiln_dtype dtype, bool has_many_terms);

/* The term that changes no total, as a scalar. */
kiln_instruction *kiln_neutral_term(const kiln_accumulator *accumulator);

void kiln_start_total(const kiln_accumulator *accumulator, kiln_instruction **total, int lanes);
void kiln_fold_term(const kiln_accumulator *accumulator, kiln_instruction **total,
                    kiln_instruction *term);

/* For a sum. The product may go into it without being rounded. */
void kiln_fold_product(const kiln_accumulator *accumulator, kiln_instruction **total,
                       kiln_instruction *left, kiln_instruction *right);

/* The result, with its lanes folded into one if `folds_lanes`. */
kiln_instruction *kiln_finish_total(const kiln_accumulator *accumulator,
                                    kiln_instruction *const *total, bool folds_lanes);

#endif
