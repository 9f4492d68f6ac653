/* Productions for arbitrary floats. Each builds what tempts a compiler to round otherwise than as
 * written.
 */
#include "import/decompose/elementwise.h"
#include "tests/differential/generator.h"

static term *exact_term(generator *graph, kiln_value *value) {
  return make_term(graph, value, (bounds){0});
}

static term *partner_of(generator *graph, const term *operand) {
  return partner_of_type(graph, dtype_of(operand), shape_of(operand));
}

/* Mostly by a constant: one number, or one for each position on the last axis. */
term *quotient_production(generator *graph, term *operand) {
  if (!is_float(operand)) return NULL;
  kiln_shape shape = *shape_of(operand);
  for (int axis = 0; axis < shape.rank - 1; axis++) {
    shape.sizes[axis] = fixed(graph, 1);
  }
  if (one_in(graph, 2)) shape.rank = 0;
  term *divisor = one_in(graph, 4) ? partner_of(graph, operand)
                                   : weights_of_type(graph, dtype_of(operand), &shape);
  return apply_binary(graph, KILN_OP_DIV, operand, divisor);
}

term *root_production(generator *graph, term *operand) {
  if (!is_float(operand)) return NULL;
  return apply_unary(graph, KILN_OP_SQRT, apply_unary(graph, KILN_OP_ABS, operand));
}

term *multiply_add_production(generator *graph, term *operand) {
  if (!is_float(operand)) return NULL;
  term *product = apply_binary(graph, KILN_OP_MUL, operand, partner_of(graph, operand));
  kiln_op op = one_in(graph, 2) ? KILN_OP_ADD : KILN_OP_SUB;
  return apply_binary(graph, op, product, partner_of(graph, operand));
}

/* The difference of two products that are equal, though no pass can tell. */
term *cancellation_production(generator *graph, term *operand) {
  term *twins[2];
  if (!is_float(operand) || !twin_inputs(graph, operand, twins)) return NULL;
  term *first = apply_binary(graph, KILN_OP_MUL, operand, twins[0]);
  term *second = apply_binary(graph, KILN_OP_MUL, operand, twins[1]);
  return apply_binary(graph, KILN_OP_SUB, first, second);
}

/* A sum or an extreme that is zero may have either sign, which adding 0 takes away. */
static term *without_negative_zero(generator *graph, term *operand) {
  return apply_binary(graph, KILN_OP_ADD, operand, number_like(graph, operand, 0));
}

/* As in a softmax, the extreme is taken off the very values that it was found among. */
term *extreme_production(generator *graph, term *operand) {
  int rank = shape_of(operand)->rank;
  if (!is_float(operand) || rank == 0) return NULL;
  kiln_integers axes = {1, {one_in(graph, 3) ? pick(graph, 0, rank - 1) : rank - 1}};
  kiln_op combiner = one_in(graph, 4) ? KILN_OP_MIN : KILN_OP_MAX;
  kiln_value *found = kiln_reduce(&graph->builder, combiner, operand->value, &axes);
  term *extreme = without_negative_zero(graph, exact_term(graph, found));
  return one_in(graph, 3) ? extreme : apply_binary(graph, KILN_OP_SUB, operand, extreme);
}

static kiln_value *without_denormals(kiln_builder *builder, kiln_value *x) {
  kiln_value *is_denormal =
      kiln_with_number(builder, KILN_OP_LESS, kiln_abs(builder, x), kiln_least_normal(x));
  return kiln_select(builder, is_denormal, kiln_number_like(builder, x, 0), x);
}

/* Each column of the weights has a single 1, so the sums are exact in any order. A dot may take a
   denormal number for zero, so those are made zero on one side of it. The other side stays open to
   rewrites. */
term *picking_dot_production(generator *graph, term *operand) {
  enum { MOST_COLUMNS = 40 };
  kiln_shape shape = *shape_of(operand);
  int last = shape.rank - 1;
  int64_t depth;
  if (!is_float(operand) || last < 1 || !kiln_size_is_constant(shape.sizes[last], &depth) ||
      depth == 0) {
    return NULL;
  }
  int64_t extents[] = {depth, pick(graph, 1, MOST_COLUMNS)};
  const kiln_tensor *weights =
      kiln_tensor_within(&graph->module->arena, dtype_of(operand), 2, extents);
  memset(weights->data, 0, kiln_tensor_bytes(weights));
  for (int64_t column = 0; column < extents[1]; column++) {
    int64_t row = pick(graph, 0, (int)depth - 1);
    kiln_scalar_store(weights->dtype, (kiln_scalar){.real = 1},
                      kiln_tensor_address(weights, row * extents[1] + column));
  }
  kiln_builder *builder = &graph->builder;
  bool clears_operand = !one_in(graph, 3);
  kiln_value *left = clears_operand ? without_denormals(builder, operand->value) : operand->value;
  kiln_value *picked = kiln_dot(builder, left, kiln_constant(builder, weights), weights->dtype);
  if (!clears_operand) picked = without_denormals(builder, picked);
  term *result = exact_term(graph, picked);
  if (result != NULL && one_in(graph, 2)) result = quotient_production(graph, result);
  return without_negative_zero(graph, result);
}
