/* Elementwise ops. */
#include <math.h>

#include "graph/fold/constants.h"
#include "import/decompose/elementwise.h"
#include "import/decompose/look_up.h"
#include "import/tensorflow/call.h"

static kiln_value *import_unary(tf_call *call) {
  return kiln_unary(call->builder, call->variant, tf_input(call, 0));
}

static kiln_value *import_binary(tf_call *call) {
  return kiln_binary(call->builder, call->variant, tf_input(call, 0), tf_input(call, 1));
}

static kiln_value *import_swapped(tf_call *call) {
  return kiln_binary(call->builder, call->variant, tf_input(call, 1), tf_input(call, 0));
}

/* Whether two sizes that face each other are constants that do not broadcast. */
static bool surely_clash(const kiln_value *left, const kiln_value *right) {
  for (int back = 1; back <= kiln_rank(left) && back <= kiln_rank(right); back++) {
    int64_t first = 1;
    int64_t second = 1;
    kiln_size_is_constant(kiln_dimension(left, kiln_rank(left) - back), &first);
    kiln_size_is_constant(kiln_dimension(right, kiln_rank(right) - back), &second);
    if (first != second && first != 1 && second != 1) return true;
  }
  return false;
}

/* Python's == asks for a scalar false if the shapes clash. A rank cannot depend on the run, so a
   clash that shows only then is an error still. */
static kiln_value *import_equal(tf_call *call) {
  kiln_value *left = tf_input(call, 0);
  kiln_value *right = tf_input(call, 1);
  if (!tf_truth(call, "incompatible_shape_error", true) && surely_clash(left, right)) {
    return kiln_bool_constant(call->builder, false);
  }
  if (left->type.dtype == KILN_STRING && right->type.dtype == KILN_STRING) {
    left = kiln_comparable(call->builder, left);
    right = kiln_comparable(call->builder, right);
  }
  return kiln_equal(call->builder, left, right);
}

static kiln_value *import_not_equal(tf_call *call) {
  return kiln_not(call->builder, import_equal(call));
}

static kiln_value *import_sum_of_all(tf_call *call) {
  kiln_value *sum = tf_input(call, 0);
  for (int i = 1; i < call->inputs.count; i++) {
    sum = kiln_add(call->builder, sum, tf_input(call, i));
  }
  return sum;
}

/* Rounding leaves an integer as it is. */
static kiln_value *import_round(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  return kiln_dtype_is(x->type.dtype, KILN_KIND_FLOAT) ? kiln_round(call->builder, x) : x;
}

static kiln_value *import_square(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  return kiln_mul(call->builder, x, x);
}

static kiln_value *import_squared_difference(tf_call *call) {
  kiln_value *difference = kiln_sub(call->builder, tf_input(call, 0), tf_input(call, 1));
  return kiln_mul(call->builder, difference, difference);
}

static kiln_value *import_reciprocal(tf_call *call) {
  return kiln_reciprocal(call->builder, tf_input(call, 0));
}

static kiln_value *import_reciprocal_root(tf_call *call) {
  return kiln_reciprocal(call->builder, kiln_sqrt(call->builder, tf_input(call, 0)));
}

static kiln_value *import_sign(tf_call *call) {
  return kiln_sign(call->builder, tf_input(call, 0));
}

static kiln_value *import_is_nan(tf_call *call) {
  return kiln_is_nan(call->builder, tf_input(call, 0));
}

static kiln_value *import_against_infinity(tf_call *call) {
  kiln_value *magnitude = kiln_abs(call->builder, tf_input(call, 0));
  return kiln_with_number(call->builder, call->variant, magnitude, INFINITY);
}

/* The primitives give a number for any integers, where TensorFlow fails on some right operands. It
   looks at none if the result is empty. */
static void check_right_operand(tf_call *call, kiln_value *is_valid, const char *message) {
  kiln_builder *builder = call->builder;
  if (kiln_lies_within(is_valid, 1, 1)) return;
  const kiln_size *count =
      kiln_shape_count(kiln_builder_sizes(builder), &tf_input(call, 0)->type.shape);
  kiln_value *is_empty = kiln_not(builder, kiln_size_value(builder, count, KILN_BOOL));
  kiln_assert(builder, kiln_or(builder, is_valid, is_empty), message);
}

static kiln_value *checked_divisor(tf_call *call) {
  kiln_value *divisor = tf_input(call, 1);
  if (kiln_dtype_is(divisor->type.dtype, KILN_KIND_INTEGER)) {
    check_right_operand(call, kiln_cast(call->builder, divisor, KILN_BOOL),
                        "an integer is divided by zero");
  }
  return divisor;
}

static kiln_value *import_power(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *exponent = tf_input(call, 1);
  if (kiln_dtype_is(exponent->type.dtype, KILN_KIND_SIGNED)) {
    kiln_value *zero = kiln_number_like(builder, exponent, 0);
    check_right_operand(call, kiln_less_equal(builder, zero, exponent),
                        "an integer is raised to a negative power");
  }
  return kiln_power(builder, tf_input(call, 0), exponent);
}

static kiln_value *import_divide(tf_call *call) {
  return kiln_binary(call->builder, call->variant, tf_input(call, 0), checked_divisor(call));
}

static kiln_value *import_floor_mod(tf_call *call) {
  return kiln_floor_mod(call->builder, tf_input(call, 0), checked_divisor(call));
}

/* A 16-bit quotient is rounded to its type before it is made whole, as in TensorFlow. */
static kiln_value *rounded_quotient(kiln_builder *builder, kiln_value *dividend,
                                    kiln_value *divisor) {
  kiln_value *wide = kiln_div(builder, kiln_widen(builder, dividend), kiln_widen(builder, divisor));
  return kiln_cast(builder, wide, dividend->type.dtype);
}

static kiln_value *import_floor_divide(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *dividend = tf_input(call, 0);
  kiln_value *divisor = checked_divisor(call);
  kiln_value *quotient = rounded_quotient(builder, dividend, divisor);
  if (kiln_dtype_is(quotient->type.dtype, KILN_KIND_FLOAT)) return kiln_floor(builder, quotient);
  kiln_value *was_floor = kiln_equal(builder, kiln_rem(builder, dividend, divisor),
                                     kiln_floor_mod(builder, dividend, divisor));
  return kiln_select(builder, was_floor, quotient,
                     kiln_with_number(builder, KILN_OP_SUB, quotient, 1));
}

static kiln_value *import_truncate_divide(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *quotient = rounded_quotient(builder, tf_input(call, 0), checked_divisor(call));
  if (!kiln_dtype_is(quotient->type.dtype, KILN_KIND_FLOAT)) return quotient;
  return kiln_select(builder, kiln_is_positive(builder, quotient), kiln_floor(builder, quotient),
                     kiln_ceil(builder, quotient));
}

static kiln_value *import_unless_right_is_zero(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *right = tf_input(call, 1);
  kiln_value *zero = kiln_number_like(builder, right, 0);
  return kiln_select(builder, kiln_equal(builder, right, zero), zero, import_binary(call));
}

/* A zero keeps its sign. */
static kiln_value *itself_where_zero(kiln_builder *builder, kiln_value *x, kiln_value *result) {
  return kiln_select(builder, kiln_with_number(builder, KILN_OP_EQUAL, x, 0), x, result);
}

static kiln_value *import_unless_left_is_zero(tf_call *call) {
  return itself_where_zero(call->builder, tf_input(call, 0), import_binary(call));
}

static kiln_value *import_times_logarithm(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_value *logarithm = kiln_unary(call->builder, call->variant, tf_input(call, 1));
  return itself_where_zero(call->builder, x, kiln_mul(call->builder, x, logarithm));
}

/* TensorFlow clamps the count to the width. */
static kiln_value *import_shift(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  kiln_value *count =
      kiln_clamp(call->builder, tf_input(call, 1), 0, kiln_dtype_bits(x->type.dtype) - 1);
  return kiln_binary(call->builder, call->variant, x, count);
}

static kiln_value *import_clip(tf_call *call) {
  kiln_value *capped = kiln_min(call->builder, tf_input(call, 0), tf_input(call, 2));
  return kiln_max(call->builder, capped, tf_input(call, 1));
}

static kiln_value *import_select(tf_call *call) {
  return kiln_select(call->builder, tf_input(call, 0), tf_input(call, 1), tf_input(call, 2));
}

/* A vector of conditions chooses along the first axis, not the last. */
static kiln_value *import_select_rows(tf_call *call) {
  kiln_value *condition = tf_input(call, 0);
  kiln_value *if_true = tf_input(call, 1);
  if (kiln_rank(condition) == 1 && kiln_rank(if_true) > 1) {
    condition = kiln_along_axis(call->builder, condition, 0, kiln_rank(if_true));
  }
  return kiln_select(call->builder, condition, if_true, tf_input(call, 2));
}

const tf_op tf_math_ops[] = {
    {"Add", import_binary, KILN_OP_ADD},
    {"AddV2", import_binary, KILN_OP_ADD},
    {"AddN", import_sum_of_all, .widens = true},
    {"Sub", import_binary, KILN_OP_SUB},
    {"Mul", import_binary, KILN_OP_MUL},
    {"MulNoNan", import_unless_right_is_zero, KILN_OP_MUL},
    {"Div", import_divide, KILN_OP_DIV},
    {"RealDiv", import_divide, KILN_OP_DIV},
    {"DivNoNan", import_unless_right_is_zero, KILN_OP_DIV},
    {"Xdivy", import_unless_left_is_zero, KILN_OP_DIV},
    {"FloorDiv", import_floor_divide},
    {"TruncateDiv", import_truncate_divide},
    {"Mod", import_divide, KILN_OP_REM},
    {"TruncateMod", import_divide, KILN_OP_REM},
    {"FloorMod", import_floor_mod},
    {"Pow", import_power},
    {"Maximum", import_binary, KILN_OP_MAX},
    {"Minimum", import_binary, KILN_OP_MIN},
    {"ClipByValue", import_clip},
    {"Neg", import_unary, KILN_OP_NEG},
    {"Abs", import_unary, KILN_OP_ABS},
    {"Sign", import_sign},
    {"Floor", import_unary, KILN_OP_FLOOR},
    {"Ceil", import_unary, KILN_OP_CEIL},
    {"Round", import_round},
    {"Rint", import_round},
    {"Square", import_square},
    {"SquaredDifference", import_squared_difference},
    {"Reciprocal", import_reciprocal},
    {"Inv", import_reciprocal},
    {"Sqrt", import_unary, KILN_OP_SQRT},
    {"Rsqrt", import_reciprocal_root, .widens = true},
    {"Exp", import_unary, KILN_OP_EXP},
    {"Expm1", import_unary, KILN_OP_EXPM1},
    {"Log", import_unary, KILN_OP_LOG},
    {"Log1p", import_unary, KILN_OP_LOG1P},
    {"Xlogy", import_times_logarithm, KILN_OP_LOG},
    {"Xlog1py", import_times_logarithm, KILN_OP_LOG1P},
    {"Sigmoid", import_unary, KILN_OP_LOGISTIC},
    {"Erf", import_unary, KILN_OP_ERF},
    {"Erfc", import_unary, KILN_OP_ERFC},
    {"Sin", import_unary, KILN_OP_SIN},
    {"Cos", import_unary, KILN_OP_COS},
    {"Tan", import_unary, KILN_OP_TAN},
    {"Asin", import_unary, KILN_OP_ASIN},
    {"Acos", import_unary, KILN_OP_ACOS},
    {"Atan", import_unary, KILN_OP_ATAN},
    {"Atan2", import_binary, KILN_OP_ATAN2},
    {"Sinh", import_unary, KILN_OP_SINH},
    {"Cosh", import_unary, KILN_OP_COSH},
    {"Tanh", import_unary, KILN_OP_TANH},
    {"Asinh", import_unary, KILN_OP_ASINH},
    {"Acosh", import_unary, KILN_OP_ACOSH},
    {"Atanh", import_unary, KILN_OP_ATANH},
    {"Equal", import_equal},
    {"NotEqual", import_not_equal},
    {"Less", import_binary, KILN_OP_LESS},
    {"LessEqual", import_binary, KILN_OP_LESS_EQUAL},
    {"Greater", import_swapped, KILN_OP_LESS},
    {"GreaterEqual", import_swapped, KILN_OP_LESS_EQUAL},
    {"IsNan", import_is_nan},
    {"IsInf", import_against_infinity, KILN_OP_EQUAL},
    {"IsFinite", import_against_infinity, KILN_OP_LESS},
    {"LogicalNot", import_unary, KILN_OP_NOT},
    {"LogicalAnd", import_binary, KILN_OP_AND},
    {"LogicalOr", import_binary, KILN_OP_OR},
    {"Invert", import_unary, KILN_OP_NOT},
    {"BitwiseAnd", import_binary, KILN_OP_AND},
    {"BitwiseOr", import_binary, KILN_OP_OR},
    {"BitwiseXor", import_binary, KILN_OP_XOR},
    {"LeftShift", import_shift, KILN_OP_SHIFT_LEFT},
    {"RightShift", import_shift, KILN_OP_SHIFT_RIGHT},
    {"Select", import_select_rows},
    {"SelectV2", import_select},
    {0},
};
