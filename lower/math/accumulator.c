#include "lower/math/accumulator.h"

#include <math.h>

#include "lower/math/elementwise.h"

enum { SUM, LOST };

kiln_accumulator kiln_choose_accumulator(kiln_loop_builder *loops, kiln_op combiner,
                                         kiln_dtype dtype, bool has_many_terms) {
  bool adds_floats = combiner == KILN_OP_ADD && kiln_dtype_is(dtype, KILN_KIND_FLOAT);
  if (!adds_floats || !has_many_terms) {
    return (kiln_accumulator){loops, combiner, dtype, .part_dtype = dtype, .part_count = 1};
  }
  return (kiln_accumulator){loops,
                            combiner,
                            dtype,
                            .is_long_sum = true,
                            .part_dtype = KILN_F64,
                            .part_count = dtype == KILN_F64 ? KILN_MAX_TOTAL_PARTS : 1};
}

kiln_instruction *kiln_neutral_term(const kiln_accumulator *accumulator) {
  kiln_scalar identity = kiln_op_identity(accumulator->combiner, accumulator->dtype);
  return kiln_emit_constant(accumulator->loops, accumulator->dtype, identity);
}

void kiln_start_total(const kiln_accumulator *accumulator, kiln_instruction **total, int lanes) {
  kiln_scalar identity = kiln_op_identity(accumulator->combiner, accumulator->dtype);
  kiln_instruction *start =
      kiln_emit_constant(accumulator->loops, accumulator->part_dtype, identity);
  for (int part = 0; part < accumulator->part_count; part++) {
    total[part] = kiln_emit_splat(accumulator->loops, start, lanes);
  }
}

/* Knuth's TwoSum: exactly what was rounded off when `left` and `right` were added to give `sum`. */
static kiln_instruction *rounding_error(kiln_loop_builder *loops, kiln_instruction *left,
                                        kiln_instruction *right, kiln_instruction *sum) {
  kiln_instruction *right_kept = kiln_emit(loops, KILN_OP_SUB, sum, left);
  kiln_instruction *left_kept = kiln_emit(loops, KILN_OP_SUB, sum, right_kept);
  return kiln_emit(loops, KILN_OP_ADD, kiln_emit(loops, KILN_OP_SUB, left, left_kept),
                   kiln_emit(loops, KILN_OP_SUB, right, right_kept));
}

void kiln_fold_term(const kiln_accumulator *accumulator, kiln_instruction **total,
                    kiln_instruction *term) {
  kiln_loop_builder *loops = accumulator->loops;
  kiln_instruction *before = total[SUM];
  term = kiln_emit_cast(loops, term, accumulator->part_dtype);
  total[SUM] = kiln_emit_combine(loops, accumulator->combiner, before, term);
  if (accumulator->part_count == 1) return;
  kiln_instruction *error = rounding_error(loops, before, term, total[SUM]);
  total[LOST] = kiln_emit(loops, KILN_OP_ADD, total[LOST], error);
}

void kiln_fold_product(const kiln_accumulator *accumulator, kiln_instruction **total,
                       kiln_instruction *left, kiln_instruction *right) {
  if (accumulator->is_long_sum) {
    kiln_fold_term(accumulator, total, kiln_emit(accumulator->loops, KILN_OP_MUL, left, right));
  } else {
    total[SUM] = kiln_emit_fma(accumulator->loops, left, right, total[SUM]);
  }
}

/* Once a sum is infinite, what it lost is NaN, and must stay out of the result. */
static kiln_instruction *restore_lost(kiln_loop_builder *loops, kiln_instruction *const *total) {
  kiln_instruction *magnitude = kiln_emit_unary(loops, KILN_OP_ABS, total[LOST]);
  kiln_instruction *is_finite = kiln_emit_immediate(loops, KILN_OP_LESS, magnitude, INFINITY);
  kiln_instruction *restored = kiln_emit(loops, KILN_OP_ADD, total[SUM], total[LOST]);
  return kiln_emit_select(loops, is_finite, restored, total[SUM]);
}

kiln_instruction *kiln_finish_total(const kiln_accumulator *accumulator,
                                    kiln_instruction *const *total, bool folds_lanes) {
  kiln_loop_builder *loops = accumulator->loops;
  kiln_instruction *result = accumulator->part_count == 1 ? total[SUM] : restore_lost(loops, total);
  if (folds_lanes) result = kiln_emit_fold_lanes(loops, accumulator->combiner, result, 1);
  return kiln_emit_cast(loops, result, accumulator->dtype);
}
