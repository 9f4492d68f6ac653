/* Exporters scale a size as a float: cast, multiply or divide, floor, cast back. Such a value is
   followed as a ratio, for as long as its bounds prove that the float holds it exactly. */
#include <float.h>
#include <math.h>

#include "graph/fold/sizes.h"

enum { MAX_STEPS = 6, MAX_DENOMINATOR = 1 << 10 };

/* The numerator is NULL if the value is unknown. */
typedef struct ratio {
  const kiln_size *numerator;
  int64_t denominator;
} ratio;

static const ratio unknown = {NULL, 1};

static ratio element_ratio(const kiln_builder *builder, const kiln_value *value, int64_t position,
                           int steps);

static bool is_power_of_two(int64_t number) {
  return (number & (number - 1)) == 0;
}

static ratio constant_ratio(const kiln_builder *builder, double real) {
  for (int64_t denominator = 1; denominator <= MAX_DENOMINATOR; denominator *= 2) {
    double numerator = real * (double)denominator;
    if (numerator != floor(numerator) || fabs(numerator) > INT32_MAX) continue;
    return (ratio){kiln_fixed_size(builder, (int64_t)numerator), denominator};
  }
  return unknown;
}

static ratio combine(kiln_op op, ratio left, ratio right) {
  int64_t denominator = left.denominator * right.denominator;
  if (op == KILN_OP_MUL) {
    return (ratio){kiln_size_multiply(left.numerator, right.numerator), denominator};
  }
  const kiln_size *first = kiln_size_times(left.numerator, right.denominator);
  const kiln_size *second = kiln_size_times(right.numerator, left.denominator);
  if (op == KILN_OP_ADD) return (ratio){kiln_size_add(first, second), denominator};
  if (op == KILN_OP_SUB) return (ratio){kiln_size_subtract(first, second), denominator};
  bool divides =
      op == KILN_OP_DIV && kiln_size_is_constant(second, &denominator) && denominator > 0;
  return divides ? (ratio){first, denominator} : unknown;
}

/* A quotient by another number than a power of two is rounded, though never across an integer. So
   it may be made whole, but nothing else may be computed from it. */
static ratio operand_ratio(const kiln_builder *builder, const kiln_node *node, int operand,
                           int64_t position, int steps) {
  const kiln_value *value = kiln_operand(node, operand);
  int64_t own_position = kiln_broadcast_position(value, node->results, position);
  ratio found = element_ratio(builder, value, own_position, steps);
  bool makes_whole = node->op == KILN_OP_FLOOR || node->op == KILN_OP_CEIL;
  return makes_whole || is_power_of_two(found.denominator) ? found : unknown;
}

static ratio computed_ratio(const kiln_builder *builder, const kiln_node *node, int64_t position,
                            int steps) {
  if (node->op == KILN_OP_RESHAPE) {
    return element_ratio(builder, kiln_operand(node, 0), position, steps);
  }
  if (!kiln_op_has(node->op, KILN_ELEMENTWISE) || node->op == KILN_OP_SELECT) return unknown;
  ratio first = operand_ratio(builder, node, 0, position, steps);
  if (first.numerator == NULL || node->op == KILN_OP_CAST) return first;
  if (node->op == KILN_OP_FLOOR) {
    return (ratio){kiln_size_floor_over(first.numerator, first.denominator), 1};
  }
  if (node->op == KILN_OP_CEIL) {
    return (ratio){kiln_size_ceil_over(first.numerator, first.denominator), 1};
  }
  if (node->operands.count != 2) return unknown;
  ratio second = operand_ratio(builder, node, 1, position, steps);
  return second.numerator == NULL ? unknown : combine(node->op, first, second);
}

static ratio element_ratio(const kiln_builder *builder, const kiln_value *value, int64_t position,
                           int steps) {
  kiln_dtype dtype = value->type.dtype;
  if (steps == 0 || value->node->after.count > 0 || kiln_small_count(value) < 0) return unknown;
  if (dtype != KILN_F32 && dtype != KILN_F64) {
    return (ratio){kiln_known_element(builder, value, position), 1};
  }
  const kiln_tensor *literal = kiln_literal(value);
  if (literal != NULL) return constant_ratio(builder, kiln_tensor_element(literal, position).real);

  ratio found = computed_ratio(builder, value->node, position, steps - 1);
  if (found.numerator == NULL || found.denominator > INT32_MAX) return unknown;
  int64_t limit = (int64_t)1 << (dtype == KILN_F32 ? FLT_MANT_DIG : DBL_MANT_DIG);
  kiln_bounds bounds = found.numerator->bounds;
  return bounds.low > -limit && bounds.high < limit ? found : unknown;
}

const kiln_size *kiln_truncated_element(const kiln_builder *builder, const kiln_value *value,
                                        int64_t position) {
  ratio found = element_ratio(builder, value, position, MAX_STEPS);
  if (found.numerator == NULL) return NULL;
  return kiln_size_truncating_divide(found.numerator, kiln_fixed_size(builder, found.denominator));
}
