/* Evenly spaced numbers. */
#include "import/decompose/elementwise.h"
#include "import/tensorflow/call.h"

static kiln_value *scalar_input(tf_call *call, int position) {
  return kiln_as_scalar(call->builder, tf_input(call, position));
}

static kiln_value *as_f64(kiln_builder *builder, kiln_value *x) {
  return kiln_cast(builder, x, KILN_F64);
}

/* (end - start) / divisor, rounded to their type after each step as TensorFlow does. The casts say
   so, since a 16-bit float would otherwise stay wide between the two. */
static kiln_value *distance_over(kiln_builder *builder, kiln_value *start, kiln_value *end,
                                 kiln_value *divisor) {
  kiln_dtype dtype = start->type.dtype;
  kiln_value *distance = kiln_sub(builder, as_f64(builder, end), as_f64(builder, start));
  distance = as_f64(builder, kiln_cast(builder, distance, dtype));
  return kiln_cast(builder, kiln_div(builder, distance, as_f64(builder, divisor)), dtype);
}

/* start + i * step, computed in f64 so that a narrower float is rounded once. */
static kiln_value *progression(kiln_builder *builder, kiln_value *start, kiln_value *step,
                               const kiln_size *count) {
  kiln_dtype dtype = start->type.dtype;
  if (kiln_holds_number(start, 0) && kiln_holds_number(step, 1)) {
    return kiln_positions(builder, dtype, count, 0, 1);
  }
  kiln_value *positions = kiln_positions(builder, KILN_F64, count, 0, 1);
  kiln_value *offsets = kiln_mul(builder, positions, as_f64(builder, step));
  return kiln_cast(builder, kiln_add(builder, as_f64(builder, start), offsets), dtype);
}

/* With a constant step this is one comparison, which folds for a range up to a size. */
static kiln_value *leads_to_limit(kiln_builder *builder, kiln_value *start, kiln_value *limit,
                                  kiln_value *step) {
  kiln_value *rises = kiln_is_positive(builder, step);
  kiln_value *falls = kiln_with_number(builder, KILN_OP_LESS, step, 0);
  kiln_value *is_above = kiln_less_equal(builder, start, limit);
  kiln_value *is_below = kiln_less_equal(builder, limit, start);
  if (kiln_holds_number(rises, 1)) return is_above;
  if (kiln_holds_number(falls, 1)) return is_below;
  return kiln_or(builder, kiln_and(builder, rises, is_above), kiln_and(builder, falls, is_below));
}

/* The rounding of the quotient decides the count: 1 / 0.01 is 100 in f32, but a little more if the
   same two numbers are divided in f64. */
static kiln_value *import_range(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *start = scalar_input(call, 0);
  kiln_value *limit = scalar_input(call, 1);
  kiln_value *step = scalar_input(call, 2);
  kiln_value *is_valid = leads_to_limit(builder, start, limit, step);
  kiln_assert(builder, is_valid, "the step does not lead from the start to the limit");
  if (!kiln_dtype_is(start->type.dtype, KILN_KIND_FLOAT)) {
    return kiln_range(builder, start, limit, step);
  }
  kiln_value *steps = kiln_ceil(builder, distance_over(builder, start, limit, step));
  kiln_value *count = kiln_select(builder, is_valid, kiln_cast(builder, steps, KILN_I64),
                                  kiln_index_constant(builder, 0));
  return progression(builder, start, step, kiln_value_as_size(builder, count, 0));
}

/* The first and the last element are the ends themselves, whatever the step rounds to. */
static kiln_value *import_linear_space(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *start = scalar_input(call, 0);
  kiln_value *stop = scalar_input(call, 1);
  const kiln_size *count = tf_size(call, 2, 1);
  kiln_require(builder, kiln_fixed_size(builder, 1), KILN_AT_MOST, count, "the number of points");
  kiln_value *last = kiln_size_value(builder, kiln_size_plus(count, -1), KILN_I64);
  kiln_value *step = distance_over(builder, start, stop, last);
  kiln_value *points = progression(builder, start, step, count);
  kiln_value *positions = kiln_positions(builder, KILN_I64, count, 0, 1);
  points = kiln_select(builder, kiln_equal(builder, positions, last), stop, points);
  return kiln_select(builder, kiln_is_positive(builder, positions), points, start);
}

const tf_op tf_range_ops[] = {
    {"Range", import_range},
    {"LinSpace", import_linear_space},
    {0},
};
