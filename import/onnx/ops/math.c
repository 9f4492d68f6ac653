#include <math.h>

#include "import/decompose/elementwise.h"
#include "import/decompose/look_up.h"
#include "import/onnx/ops.h"

static kiln_value *unary(kiln_builder *builder, onnx_node *node) {
  return kiln_unary(builder, node->op->primitive, onnx_input(node, 0));
}

/* Before opset 7, `axis` said where the right operand's axes lie among the left's. */
static kiln_value *right_operand(kiln_builder *builder, const onnx_node *node) {
  kiln_value *right = onnx_input(node, 1);
  bool has_axis = onnx_find_attribute(node, "axis") != NULL;
  if (!onnx_flag(node, "broadcast") || !has_axis) return right;
  int rank = kiln_rank(onnx_input(node, 0));
  int trailing = rank - onnx_axis(node, 0, rank) - kiln_rank(right);
  kiln_integers added = kiln_axis_range(-trailing, 0);
  return kiln_unsqueeze(builder, right, &added);
}

static kiln_value *binary(kiln_builder *builder, onnx_node *node) {
  kiln_value *left = onnx_input(node, 0);
  return kiln_binary(builder, node->op->primitive, left, right_operand(builder, node));
}

static kiln_value *equal(kiln_builder *builder, onnx_node *node) {
  kiln_value *left = onnx_input(node, 0);
  kiln_value *right = right_operand(builder, node);
  if (left->type.dtype == KILN_STRING && right->type.dtype == KILN_STRING) {
    return kiln_equal(builder, kiln_comparable(builder, left), kiln_comparable(builder, right));
  }
  return kiln_equal(builder, left, right);
}

static kiln_value *swapped(kiln_builder *builder, onnx_node *node) {
  kiln_value *left = onnx_input(node, 0);
  return kiln_binary(builder, node->op->primitive, right_operand(builder, node), left);
}

static kiln_value *variadic(kiln_builder *builder, onnx_node *node) {
  kiln_value *result = onnx_input(node, 0);
  for (int i = 1; i < node->input_count; i++) {
    result = kiln_binary(builder, node->op->primitive, result, onnx_input(node, i));
  }
  return result;
}

static kiln_value *mean(kiln_builder *builder, onnx_node *node) {
  kiln_expect_floats(onnx_input(node, 0));
  return kiln_with_number(builder, KILN_OP_DIV, variadic(builder, node), node->input_count);
}

static kiln_value *reciprocal(kiln_builder *builder, onnx_node *node) {
  return kiln_reciprocal(builder, onnx_input(node, 0));
}

static kiln_value *sign(kiln_builder *builder, onnx_node *node) {
  return kiln_sign(builder, onnx_input(node, 0));
}

static kiln_value *power(kiln_builder *builder, onnx_node *node) {
  return kiln_power(builder, onnx_input(node, 0), right_operand(builder, node));
}

static kiln_value *mod(kiln_builder *builder, onnx_node *node) {
  if (onnx_flag(node, "fmod")) return kiln_rem(builder, onnx_input(node, 0), onnx_input(node, 1));
  return kiln_floor_mod(builder, onnx_input(node, 0), onnx_input(node, 1));
}

static kiln_value *bit_shift(kiln_builder *builder, onnx_node *node) {
  static const char *const directions[] = {"LEFT", "RIGHT", NULL};
  kiln_op op =
      onnx_choice(node, "direction", directions) == 0 ? KILN_OP_SHIFT_LEFT : KILN_OP_SHIFT_RIGHT;
  return kiln_binary(builder, op, onnx_input(node, 0), onnx_input(node, 1));
}

static kiln_value *is_nan(kiln_builder *builder, onnx_node *node) {
  return kiln_is_nan(builder, onnx_input(node, 0));
}

static kiln_value *is_inf(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  double positive = onnx_integer(node, "detect_positive", 1) != 0 ? INFINITY : NAN;
  double negative = onnx_integer(node, "detect_negative", 1) != 0 ? -INFINITY : NAN;
  kiln_value *is_positive = kiln_with_number(builder, KILN_OP_EQUAL, x, positive);
  return kiln_or(builder, is_positive, kiln_with_number(builder, KILN_OP_EQUAL, x, negative));
}

static kiln_value *clip_side(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                             kiln_op op, const char *name, int position) {
  if (onnx_find_attribute(node, name) != NULL) {
    return kiln_with_number(builder, op, x, onnx_real(node, name, 0));
  }
  kiln_value *bound = onnx_optional_input(node, position);
  return bound == NULL ? x : kiln_binary(builder, op, x, kiln_as_scalar(builder, bound));
}

static kiln_value *clip(kiln_builder *builder, onnx_node *node) {
  kiln_value *raised = clip_side(builder, node, onnx_input(node, 0), KILN_OP_MAX, "min", 1);
  return clip_side(builder, node, raised, KILN_OP_MIN, "max", 2);
}

static kiln_value *where(kiln_builder *builder, onnx_node *node) {
  return kiln_select(builder, onnx_input(node, 0), onnx_input(node, 1), onnx_input(node, 2));
}

static kiln_value *cast_to(kiln_builder *builder, const onnx_node *node, kiln_dtype dtype) {
  /* These are for floats of 8 bits, which are refused. */
  onnx_ignore(node, "saturate");
  onnx_ignore(node, "round_mode");
  return kiln_cast(builder, onnx_input(node, 0), dtype);
}

static kiln_value *cast(kiln_builder *builder, onnx_node *node) {
  return cast_to(builder, node, onnx_dtype(onnx_required_integer(node, "to")));
}

static kiln_value *cast_like(kiln_builder *builder, onnx_node *node) {
  return cast_to(builder, node, onnx_input(node, 1)->type.dtype);
}

static kiln_value *bit_cast(kiln_builder *builder, onnx_node *node) {
  kiln_dtype dtype = onnx_dtype(onnx_required_integer(node, "to"));
  kiln_value *x = onnx_input(node, 0);
  if (x->type.dtype == KILN_STRING || dtype == KILN_STRING) {
    kiln_raise(KILN_INVALID_MODEL, "a string has no bits to cast");
  }
  if (x->type.dtype == KILN_BOOL) x = kiln_cast(builder, x, KILN_U8);
  return kiln_cast(builder, kiln_bitcast(builder, x, dtype == KILN_BOOL ? KILN_U8 : dtype), dtype);
}

const onnx_op onnx_math_ops[] = {
    {"Abs", unary, .primitive = KILN_OP_ABS},
    {"Acos", unary, .primitive = KILN_OP_ACOS},
    {"Acosh", unary, .primitive = KILN_OP_ACOSH},
    {"Add", binary, .primitive = KILN_OP_ADD},
    {"And", binary, .primitive = KILN_OP_AND},
    {"Asin", unary, .primitive = KILN_OP_ASIN},
    {"Asinh", unary, .primitive = KILN_OP_ASINH},
    {"Atan", unary, .primitive = KILN_OP_ATAN},
    {"Atanh", unary, .primitive = KILN_OP_ATANH},
    {"BitCast", bit_cast},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary, .primitive = KILN_OP_AND},
    {"BitwiseNot", unary, .primitive = KILN_OP_NOT},
    {"BitwiseOr", binary, .primitive = KILN_OP_OR},
    {"BitwiseXor", binary, .primitive = KILN_OP_XOR},
    {"Cast", cast},
    {"CastLike", cast_like},
    {"Ceil", unary, .primitive = KILN_OP_CEIL},
    {"Clip", clip},
    {"Cos", unary, .primitive = KILN_OP_COS},
    {"Cosh", unary, .primitive = KILN_OP_COSH},
    {"Div", binary, .primitive = KILN_OP_DIV},
    {"Equal", equal},
    {"Erf", unary, .primitive = KILN_OP_ERF},
    {"Exp", unary, .primitive = KILN_OP_EXP},
    {"Expm1", unary, .primitive = KILN_OP_EXPM1},
    {"Floor", unary, .primitive = KILN_OP_FLOOR},
    {"Greater", swapped, .primitive = KILN_OP_LESS},
    {"GreaterOrEqual", swapped, .primitive = KILN_OP_LESS_EQUAL},
    {"IsInf", is_inf},
    {"IsNaN", is_nan},
    {"Less", binary, .primitive = KILN_OP_LESS},
    {"LessOrEqual", binary, .primitive = KILN_OP_LESS_EQUAL},
    {"Log", unary, .primitive = KILN_OP_LOG},
    {"Log1p", unary, .primitive = KILN_OP_LOG1P},
    {"Max", variadic, .primitive = KILN_OP_MAX},
    {"Mean", mean, ONNX_WIDENED, KILN_OP_ADD},
    {"Min", variadic, .primitive = KILN_OP_MIN},
    {"Mod", mod},
    {"Mul", binary, .primitive = KILN_OP_MUL},
    {"Neg", unary, .primitive = KILN_OP_NEG},
    {"Not", unary, .primitive = KILN_OP_NOT},
    {"Or", binary, .primitive = KILN_OP_OR},
    {"Pow", power},
    {"Reciprocal", reciprocal},
    {"Round", unary, .primitive = KILN_OP_ROUND},
    {"Sign", sign},
    {"Sin", unary, .primitive = KILN_OP_SIN},
    {"Sinh", unary, .primitive = KILN_OP_SINH},
    {"Sqrt", unary, .primitive = KILN_OP_SQRT},
    {"Sub", binary, .primitive = KILN_OP_SUB},
    {"Sum", variadic, ONNX_WIDENED, KILN_OP_ADD},
    {"Tan", unary, .primitive = KILN_OP_TAN},
    {"Tanh", unary, .primitive = KILN_OP_TANH},
    {"Where", where},
    {"Xor", binary, .primitive = KILN_OP_XOR},
    {NULL},
};
