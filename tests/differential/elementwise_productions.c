#include <math.h>

#include "tests/differential/generator.h"

/* Sets an error that no term may have. */
static bounds only_if_exact(bounds known) {
  if (known.error > 0) known.error = INFINITY;
  return known;
}

term *apply_unary(generator *graph, kiln_op op, term *operand) {
  if (operand == NULL) return NULL;
  bounds known = operand->known;
  if (op == KILN_OP_FLOOR || op == KILN_OP_CEIL || op == KILN_OP_ROUND) {
    known = only_if_exact(known);
    known.magnitude = ceil(known.magnitude);
    known.quantum = 1;
  }
  return make_term(graph, kiln_unary(&graph->builder, op, operand->value), known);
}

term *apply_binary(generator *graph, kiln_op op, term *left, term *right) {
  if (left == NULL || right == NULL) return NULL;
  kiln_dtype dtype = dtype_of(left);
  bounds known = bounds_of_either(left->known, right->known);
  if (kiln_op_has(op, KILN_COMPARES) && known.error > 0) return NULL;
  if (op == KILN_OP_ADD || op == KILN_OP_SUB) {
    known = bounds_of_sum(dtype, left->known, right->known);
  }
  if (op == KILN_OP_MUL) {
    known = bounds_of_rounding(dtype, bounds_of_product(left->known, right->known));
  }
  if (op == KILN_OP_REM) {
    known = only_if_exact(known);
    known.may_be_nan = true;
  }
  return make_term(graph, kiln_binary(&graph->builder, op, left->value, right->value), known);
}

term *apply_cast(generator *graph, term *operand, kiln_dtype dtype) {
  if (operand == NULL) return NULL;
  if (!is_exact(operand) && !kiln_dtype_is(dtype, KILN_KIND_FLOAT)) return NULL;
  bounds known = operand->known;
  if (!is_float(operand)) {
    double highest = (double)(uint64_t)kiln_scalar_highest(dtype_of(operand)).integer;
    known = (bounds){.magnitude = highest + 1, .quantum = 1};
  }
  return make_term(graph, kiln_cast(&graph->builder, operand->value, dtype),
                   bounds_of_cast(dtype, known));
}

term *unary_production(generator *graph, term *operand) {
  static const kiln_op ops[] = {KILN_OP_NEG,   KILN_OP_ABS,  KILN_OP_NOT,
                                KILN_OP_FLOOR, KILN_OP_CEIL, KILN_OP_ROUND};
  return apply_unary(graph, pick_op(graph, dtype_of(operand), ops, KILN_COUNT_OF(ops)), operand);
}

static term *clamp(generator *graph, term *operand, double low, double high) {
  term *raised = apply_binary(graph, KILN_OP_MAX, operand, number_like(graph, operand, low));
  term *clamped = apply_binary(graph, KILN_OP_MIN, raised, number_like(graph, operand, high));
  if (clamped == NULL) return NULL;
  clamped->known.magnitude = fmax(fmax(-low, high), 1);
  clamped->known.may_be_infinite = false;
  return clamped;
}

/* Keeps the numbers in a chain of contractions small, and so exact. */
term *clamp_production(generator *graph, term *operand) {
  return is_float(operand) ? clamp(graph, operand, -pick(graph, 0, 1), pick(graph, 1, 6)) : NULL;
}

/* The operand is clamped to a range where the function is tame, unless it is tame everywhere. */
typedef struct tame_range {
  kiln_op op;
  double slope;
  double magnitude;
  double low;
  double high;
} tame_range;

static const tame_range tame_ranges[] = {
    {KILN_OP_LOGISTIC, 0.25, 1},
    {KILN_OP_TANH, 1, 1},
    {KILN_OP_ERF, 1.2, 1},
    {KILN_OP_ERFC, 1.2, 2},
    {KILN_OP_SIN, 1, 1},
    {KILN_OP_COS, 1, 1},
    {KILN_OP_ATAN, 1, 1.6},
    {KILN_OP_EXP, 7.4, 7.4, -8, 2},
    {KILN_OP_SQRT, 1, 4, 0.25, 16},
    {KILN_OP_LOG, 4, 2.8, 0.25, 16},
    {KILN_OP_EXPM1, 7.4, 6.4, -8, 2},
    {KILN_OP_LOG1P, 2, 2.2, -0.5, 8},
    {KILN_OP_TAN, 3.5, 1.6, -1, 1},
    {KILN_OP_ASIN, 1.6, 1, -0.75, 0.75},
    {KILN_OP_ACOS, 1.6, 2.5, -0.75, 0.75},
    {KILN_OP_SINH, 3.8, 3.7, -2, 2},
    {KILN_OP_COSH, 3.7, 3.8, -2, 2},
    {KILN_OP_ASINH, 1, 2.8, -8, 8},
    {KILN_OP_ACOSH, 1, 2.8, 1.5, 8},
    {KILN_OP_ATANH, 2.3, 1, -0.75, 0.75},
};

term *function_production(generator *graph, term *operand) {
  if (!is_float(operand)) return NULL;
  tame_range range = RANDOM_ITEM(&graph->random, tame_ranges);
  if (range.low != range.high) operand = clamp(graph, operand, range.low, range.high);
  if (operand == NULL) return NULL;
  return make_term(
      graph, kiln_unary(&graph->builder, range.op, operand->value),
      bounds_of_function(dtype_of(operand), operand->known, range.slope, range.magnitude));
}

/* The numbers that simplifications look for come up often. */
static term *pick_partner(generator *graph, const term *operand) {
  static const double numbers[] = {0, -0.0, 1, -1, 2, 0.5, 3, 8};
  if (one_in(graph, 4)) return number_like(graph, operand, RANDOM_ITEM(&graph->random, numbers));
  return partner_of_type(graph, dtype_of(operand), shape_of(operand));
}

static term *apply_with_partner(generator *graph, term *operand, const kiln_op *ops, int count) {
  kiln_op op = pick_op(graph, dtype_of(operand), ops, count);
  term *partner = pick_partner(graph, operand);
  return one_in(graph, 3) ? apply_binary(graph, op, partner, operand)
                          : apply_binary(graph, op, operand, partner);
}

term *binary_production(generator *graph, term *operand) {
  static const kiln_op ops[] = {KILN_OP_ADD,        KILN_OP_ADD,        KILN_OP_ADD, KILN_OP_SUB,
                                KILN_OP_MUL,        KILN_OP_MUL,        KILN_OP_MIN, KILN_OP_MAX,
                                KILN_OP_REM,        KILN_OP_AND,        KILN_OP_OR,  KILN_OP_XOR,
                                KILN_OP_SHIFT_LEFT, KILN_OP_SHIFT_RIGHT};
  return apply_with_partner(graph, operand, ops, KILN_COUNT_OF(ops));
}

/* Division, and the other functions of two operands, which have poles to keep away from. */
term *division_production(generator *graph, term *operand) {
  static const kiln_op ops[] = {KILN_OP_DIV, KILN_OP_DIV, KILN_OP_POW, KILN_OP_ATAN2};
  if (dtype_of(operand) == KILN_BOOL) return NULL;
  if (!is_float(operand)) return apply_with_partner(graph, operand, ops, 1);
  kiln_op op = RANDOM_ITEM(&graph->random, ops);
  bool is_power = op == KILN_OP_POW;
  term *left = is_power ? clamp(graph, operand, 0.5, 2) : operand;
  term *right = clamp(graph, pick_partner(graph, operand), is_power ? -1 : 1, 3);
  if (left == NULL || right == NULL) return NULL;
  /* Steepness is summed over the two operands. */
  double magnitude = is_power ? 8 : fmax(left->known.magnitude, 2);
  double slope = is_power ? 18 : 1 + magnitude;
  bounds operands = bounds_of_either(left->known, right->known);
  return make_term(graph, kiln_binary(&graph->builder, op, left->value, right->value),
                   bounds_of_function(dtype_of(left), operands, slope, magnitude));
}

term *comparison_production(generator *graph, term *operand) {
  static const kiln_op ops[] = {KILN_OP_EQUAL, KILN_OP_LESS, KILN_OP_LESS_EQUAL};
  return apply_with_partner(graph, operand, ops, KILN_COUNT_OF(ops));
}

term *select_production(generator *graph, term *operand) {
  term *condition = one_in(graph, 2) ? comparison_production(graph, operand)
                                     : partner_of_type(graph, KILN_BOOL, shape_of(operand));
  term *other = pick_partner(graph, operand);
  if (condition == NULL || other == NULL) return NULL;
  kiln_value *choices[] = {operand->value, other->value};
  int first = pick(graph, 0, 1);
  return make_term(
      graph, kiln_select(&graph->builder, condition->value, choices[first], choices[1 - first]),
      bounds_of_either(operand->known, other->known));
}

term *cast_production(generator *graph, term *operand) {
  kiln_dtype dtype =
      one_in(graph, 2) ? (kiln_dtype)pick(graph, KILN_BOOL, KILN_F64) : graph->usual_dtype;
  if (!kiln_dtype_is(dtype_of(operand), KILN_KIND_INTEGER) || one_in(graph, 3)) {
    return apply_cast(graph, operand, dtype);
  }
  /* Small numbers leave room for more arithmetic. */
  const double modulus = 5;
  term *small = apply_binary(graph, KILN_OP_REM, operand, number_like(graph, operand, modulus));
  return make_term(graph, kiln_cast(&graph->builder, small->value, dtype), (bounds){modulus, 1});
}

term *bitcast_production(generator *graph, term *operand) {
  kiln_dtype dtype = (kiln_dtype)pick(graph, KILN_I8, KILN_U64);
  bool has_known_bits =
      is_exact(operand) && !operand->known.may_be_nan && !operand->known.has_any_zero;
  if (!has_known_bits || dtype_of(operand) == KILN_BOOL ||
      kiln_dtype_bits(dtype) != kiln_dtype_bits(dtype_of(operand))) {
    return NULL;
  }
  kiln_value *bits = kiln_build(&graph->builder, KILN_OP_BITCAST, &operand->value, 1,
                                &(kiln_attributes){.dtype = dtype});
  if (one_in(graph, 2)) return make_term(graph, bits, (bounds){0});
  kiln_attributes back = {.dtype = dtype_of(operand)};
  return make_term(graph, kiln_build(&graph->builder, KILN_OP_BITCAST, &bits, 1, &back),
                   operand->known);
}
