/* Arithmetic, comparisons and conversions. */
#include <math.h>

#include "graph/fold/constants.h"
#include "import/decompose/fused_multiply_add.h"
#include "import/stablehlo/ops.h"
#include "import/stablehlo/ops/bits.h"

static bool is_float(const kiln_value *value) {
  return kiln_dtype_is(value->type.dtype, KILN_KIND_FLOAT);
}

/* The first `count` operands, with one shape. */
static kiln_value **operands_of(kiln_builder *builder, const hlo_node *node, int count) {
  kiln_value_list operands = hlo_operand_range(node, 0, count);
  hlo_unify_shapes(builder, operands);
  return operands.items;
}

static kiln_value *unary(kiln_builder *builder, hlo_node *node) {
  return kiln_unary(builder, node->op->primitive, hlo_operand(node, 0));
}

static kiln_value *binary(kiln_builder *builder, hlo_node *node) {
  kiln_value **x = operands_of(builder, node, 2);
  return kiln_binary(builder, node->op->primitive, x[0], x[1]);
}

/* A known side decides at once, so that arithmetic on sizes stays known. */
static kiln_value *logical(kiln_builder *builder, kiln_op op, kiln_value *left, kiln_value *right) {
  bool deciding = op == KILN_OP_OR;
  if (kiln_rank(left) == 0 && kiln_rank(right) == 0) {
    if (kiln_holds_number(left, deciding) || kiln_holds_number(right, !deciding)) return left;
    if (kiln_holds_number(right, deciding) || kiln_holds_number(left, !deciding)) return right;
  }
  return kiln_binary(builder, op, left, right);
}

/* On bools, a sum or a maximum is `or`, and a product or a minimum is `and`. */
static kiln_value *combine(kiln_builder *builder, hlo_node *node) {
  kiln_op op = node->op->primitive;
  kiln_value **x = operands_of(builder, node, 2);
  if (x[0]->type.dtype != KILN_BOOL || x[1]->type.dtype != KILN_BOOL) {
    return kiln_binary(builder, op, x[0], x[1]);
  }
  bool is_or = op == KILN_OP_ADD || op == KILN_OP_MAX || op == KILN_OP_OR;
  return logical(builder, is_or ? KILN_OP_OR : KILN_OP_AND, x[0], x[1]);
}

/* JAX's softmax takes the maximum of -inf and of the greatest score, which would hide attention. */
static kiln_value *maximum(kiln_builder *builder, hlo_node *node) {
  kiln_value **x = operands_of(builder, node, 2);
  const kiln_value *bound =
      x[0]->node->op == KILN_OP_BROADCAST ? kiln_operand(x[0]->node, 0) : x[0];
  if (is_float(bound) && kiln_lies_within(bound, -INFINITY, -INFINITY)) return x[1];
  return combine(builder, node);
}

/* As in XLA, an integer divided by 0 has all bits set, and is its own remainder. */
static kiln_value *divide(kiln_builder *builder, hlo_node *node) {
  kiln_value **x = operands_of(builder, node, 2);
  kiln_value *result = kiln_binary(builder, node->op->primitive, x[0], x[1]);
  if (is_float(result)) return result;
  kiln_value *all_bits = kiln_not(builder, kiln_number_like(builder, result, 0));
  return kiln_select(builder, kiln_with_number(builder, KILN_OP_EQUAL, x[1], 0),
                     node->op->primitive == KILN_OP_DIV ? all_bits : x[0], result);
}

static kiln_value *power(kiln_builder *builder, hlo_node *node) {
  kiln_value **x = operands_of(builder, node, 2);
  return kiln_broadcast(builder, kiln_power(builder, x[0], x[1]), &x[0]->type.shape);
}

static kiln_value *reciprocal_root(kiln_builder *builder, hlo_node *node) {
  return kiln_reciprocal(builder, kiln_sqrt(builder, hlo_operand(node, 0)));
}

/* A third is not exact, so a step of Newton's method follows the power. */
static kiln_value *cube_root(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_expect_floats(x);
  kiln_value *wide = kiln_cast(builder, x, KILN_F64);
  kiln_value *guess = kiln_with_number(builder, KILN_OP_POW, kiln_abs(builder, wide), 1.0 / 3);
  guess = kiln_mul(builder, guess, kiln_sign(builder, wide));
  kiln_value *error =
      kiln_sub(builder, guess, kiln_div(builder, wide, kiln_mul(builder, guess, guess)));
  kiln_value *root = kiln_sub(builder, guess, kiln_with_number(builder, KILN_OP_DIV, error, 3));
  /* That gave NaN for zeros, infinities and NaN, which are their own roots. */
  root = kiln_select(builder, kiln_is_nan(builder, root), wide, root);
  return kiln_narrow(builder, root, x->type.dtype);
}

static kiln_value *power_of_two(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_expect_floats(x);
  return kiln_binary(builder, KILN_OP_POW, kiln_number_like(builder, x, 2), x);
}

/* The quotient is taken in f64. Even there it may just miss the exponent of a power of two. */
static kiln_value *binary_logarithm(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_expect_floats(x);
  kiln_value *wide = kiln_cast(builder, x, KILN_F64);
  kiln_value *quotient =
      kiln_with_number(builder, KILN_OP_DIV, kiln_unary(builder, KILN_OP_LOG, wide), M_LN2);
  if (x->type.dtype != KILN_F64) return kiln_narrow(builder, quotient, x->type.dtype);
  kiln_value *whole = kiln_round(builder, quotient);
  kiln_value *power = kiln_binary(builder, KILN_OP_POW, kiln_number_like(builder, x, 2), whole);
  return kiln_select(builder, kiln_equal(builder, power, x), whole, quotient);
}

static kiln_value *fused_multiply_add(kiln_builder *builder, hlo_node *node) {
  kiln_value **x = operands_of(builder, node, 3);
  kiln_expect_floats(x[0]);
  return kiln_fused_multiply_add(builder, x[0], x[1], x[2]);
}

static kiln_value *sign(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  if (is_float(x)) return kiln_sign(builder, x);
  return kiln_clamp(builder, x, kiln_dtype_is(x->type.dtype, KILN_KIND_SIGNED) ? -1 : 0, 1);
}

/* Only an exact half differs from rounding to even. */
static kiln_value *round_away_from_zero(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_value *even = kiln_round(builder, x);
  kiln_value *distance = kiln_abs(builder, kiln_sub(builder, x, even));
  kiln_value *away = kiln_add(builder, x, kiln_scale(builder, kiln_sign(builder, x), 0.5));
  return kiln_select(builder, kiln_with_number(builder, KILN_OP_EQUAL, distance, 0.5), away, even);
}

static kiln_value *is_finite(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_expect_floats(x);
  return kiln_with_number(builder, KILN_OP_LESS, kiln_abs(builder, x), INFINITY);
}

static kiln_value *compare(kiln_builder *builder, hlo_node *node) {
  enum { EQUAL, NOT_EQUAL, GREATER_EQUAL, GREATER, LESS_EQUAL, LESS };
  enum { TOTAL_ORDER = 2 };
  kiln_value **x = operands_of(builder, node, 2);
  if (hlo_integer(node, "compare_type") == TOTAL_ORDER && is_float(x[0])) {
    x[0] = hlo_total_order(builder, x[0]);
    x[1] = hlo_total_order(builder, x[1]);
  }
  switch (hlo_integer(node, "comparison_direction")) {
    case EQUAL:
      return kiln_equal(builder, x[0], x[1]);
    case NOT_EQUAL:
      return kiln_not(builder, kiln_equal(builder, x[0], x[1]));
    case GREATER_EQUAL:
      return kiln_less_equal(builder, x[1], x[0]);
    case GREATER:
      return kiln_less(builder, x[1], x[0]);
    case LESS_EQUAL:
      return kiln_less_equal(builder, x[0], x[1]);
    case LESS:
      return kiln_less(builder, x[0], x[1]);
    default:
      hlo_damaged("a comparison has no direction");
  }
}

static kiln_value *choose(kiln_builder *builder, hlo_node *node) {
  kiln_value **x = operands_of(builder, node, 3);
  return kiln_select(builder, x[0], x[1], x[2]);
}

static kiln_value *clamp(kiln_builder *builder, hlo_node *node) {
  kiln_value **x = operands_of(builder, node, 3);
  return kiln_min(builder, kiln_max(builder, x[1], x[0]), x[2]);
}

/* It serves quantizing and dequantizing too, since those are done around every op. */
static kiln_value *convert(kiln_builder *builder, hlo_node *node) {
  return kiln_cast(builder, hlo_operand(node, 0), hlo_result_dtype(node, 0));
}

static kiln_value *imaginary_part(kiln_builder *builder, hlo_node *node) {
  const kiln_type *type = &hlo_operand(node, 0)->type;
  return kiln_zeros(builder, type->dtype, &type->shape);
}

static kiln_value *iota(kiln_builder *builder, hlo_node *node) {
  kiln_shape shape = node->operands.count == 0
                         ? hlo_static_result_shape(node, 0)
                         : kiln_value_as_shape(builder, hlo_operand(node, 0), 0);
  int axis = hlo_axis(node, "iota_dimension", shape.rank);
  kiln_dtype dtype = hlo_result_dtype(node, 0);
  kiln_value *positions = kiln_positions(builder, dtype == KILN_BOOL ? KILN_I32 : dtype,
                                         shape.sizes[axis], axis, shape.rank);
  return kiln_broadcast(builder, kiln_cast(builder, positions, dtype), &shape);
}

/* JAX writes these as composites, and once wrote them as custom calls. */
#define MATHS_FUNCTION(name, op)             \
  {"@chlo." name, unary, .primitive = op}, { \
    "@mhlo." name, unary, .primitive = op    \
  }

const hlo_op hlo_elementwise_ops[] = {
    {"add", combine, .primitive = KILN_OP_ADD},
    {"multiply", combine, .primitive = KILN_OP_MUL},
    {"maximum", maximum, .primitive = KILN_OP_MAX},
    {"minimum", combine, .primitive = KILN_OP_MIN},
    {"and", combine, .primitive = KILN_OP_AND},
    {"or", combine, .primitive = KILN_OP_OR},
    {"xor", binary, .primitive = KILN_OP_XOR},
    {"subtract", binary, .primitive = KILN_OP_SUB},
    {"atan2", binary, .primitive = KILN_OP_ATAN2},
    {"divide", divide, .primitive = KILN_OP_DIV},
    {"remainder", divide, .primitive = KILN_OP_REM},
    {"power", power},
    {"abs", unary, .primitive = KILN_OP_ABS},
    {"negate", unary, .primitive = KILN_OP_NEG},
    {"not", unary, .primitive = KILN_OP_NOT},
    {"ceil", unary, .primitive = KILN_OP_CEIL},
    {"floor", unary, .primitive = KILN_OP_FLOOR},
    {"round_nearest_even", unary, .primitive = KILN_OP_ROUND},
    {"round_nearest_afz", round_away_from_zero},
    {"sqrt", unary, .primitive = KILN_OP_SQRT},
    {"rsqrt", reciprocal_root},
    {"cbrt", cube_root},
    {"exponential", unary, .primitive = KILN_OP_EXP},
    {"exponential_minus_one", unary, .primitive = KILN_OP_EXPM1},
    {"exp2", power_of_two},
    {"log2", binary_logarithm},
    {"fma", fused_multiply_add},
    {"log", unary, .primitive = KILN_OP_LOG},
    {"log_plus_one", unary, .primitive = KILN_OP_LOG1P},
    {"logistic", unary, .primitive = KILN_OP_LOGISTIC},
    {"sine", unary, .primitive = KILN_OP_SIN},
    {"cosine", unary, .primitive = KILN_OP_COS},
    {"tan", unary, .primitive = KILN_OP_TAN},
    {"tanh", unary, .primitive = KILN_OP_TANH},
    {"sign", sign},
    {"is_finite", is_finite},
    {"compare", compare, {"compare_type comparison_direction"}},
    {"select", choose},
    {"clamp", clamp},
    {"convert", convert},
    {"uniform_quantize", convert},
    {"uniform_dequantize", convert},
    {"real", convert},
    {"imag", imaginary_part},
    {"iota", iota, {"iota_dimension"}},
    {"dynamic_iota", iota, {"iota_dimension"}},
    MATHS_FUNCTION("acos", KILN_OP_ACOS),
    MATHS_FUNCTION("acosh", KILN_OP_ACOSH),
    MATHS_FUNCTION("asin", KILN_OP_ASIN),
    MATHS_FUNCTION("asinh", KILN_OP_ASINH),
    MATHS_FUNCTION("atanh", KILN_OP_ATANH),
    MATHS_FUNCTION("cosh", KILN_OP_COSH),
    MATHS_FUNCTION("erf", KILN_OP_ERF),
    MATHS_FUNCTION("sinh", KILN_OP_SINH),
    MATHS_FUNCTION("tan", KILN_OP_TAN),
    {NULL},
};
