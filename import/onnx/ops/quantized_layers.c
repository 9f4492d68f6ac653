/* The layers that ONNX Runtime's quantizer and optimizer write. Most are a float op between a
   dequantization and a quantization, and are built as just that: the passes do the rest. */
#include "graph/fold/constants.h"
#include "import/decompose/elementwise.h"
#include "import/decompose/products.h"
#include "import/decompose/windows.h"
#include "import/onnx/ops.h"
#include "import/onnx/ops/quantization.h"
#include "import/onnx/ops/window.h"

/* Builds another op, with this node's attributes and outputs, on `operands`; any may be NULL. */
static kiln_value *apply(kiln_builder *builder, const onnx_node *node, const char *domain,
                         const char *name, kiln_value *const *operands, int count) {
  onnx_value *inputs = KILN_NEW_ARRAY(kiln_scratch(builder), onnx_value, count);
  for (int i = 0; i < count; i++) {
    if (operands[i] != NULL) inputs[i] = onnx_tensor(operands[i]);
  }
  onnx_node other = *node;
  other.op = onnx_find_op(domain, name);
  other.opset = onnx_integer(node, "opset", ONNX_NEWEST_OPSET);
  other.inputs = inputs;
  other.input_count = count;
  return other.op->decompose(builder, &other);
}

/* From codes, a scale and a zero point, each at its position. Vectors run along the last axis. */
static kiln_value *dequantized(kiln_builder *builder, const onnx_node *node, int codes, int scale,
                               int zero_point) {
  kiln_value *x = onnx_input(node, codes);
  kiln_quantized quantized = {x, onnx_along(builder, onnx_input(node, scale), -1, x),
                              onnx_along(builder, onnx_optional_input(node, zero_point), -1, x)};
  return kiln_dequantize(builder, quantized, quantized.scale->type.dtype);
}

/* The QLinear ops list each operand's codes, scale and zero point together. */
enum { OPERAND_INPUTS = 3 };

static kiln_value *operand_at(kiln_builder *builder, const onnx_node *node, int first) {
  return dequantized(builder, node, first, first + 1, first + 2);
}

/* With the scale at `first` and the zero point after it. Without that, codes are as the first
   input's. */
static kiln_value *quantized(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                             int first) {
  kiln_value *zero_point = onnx_optional_input(node, first + 1);
  kiln_quantizer quantizer = {x, kiln_as_scalar(builder, onnx_input(node, first))};
  if (zero_point != NULL) quantizer.zero_point = kiln_as_scalar(builder, zero_point);
  quantizer.dtype = (zero_point != NULL ? zero_point : onnx_input(node, 0))->type.dtype;
  return kiln_quantize(builder, quantizer);
}

static const char *float_name(const onnx_node *node) {
  return node->op->name + strlen("QLinear");
}

static kiln_value *channels_first(kiln_builder *builder, const onnx_node *node, kiln_value *x) {
  return onnx_flag(node, "channels_last") ? kiln_to_channels_first(builder, x) : x;
}

static kiln_value *channels_as_given(kiln_builder *builder, const onnx_node *node, kiln_value *x) {
  return onnx_flag(node, "channels_last") ? kiln_to_channels_last(builder, x) : x;
}

static kiln_value *unary(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = channels_first(builder, node, operand_at(builder, node, 0));
  x = channels_as_given(builder, node, apply(builder, node, "", float_name(node), &x, 1));
  return quantized(builder, node, x, OPERAND_INPUTS);
}

/* Unlike that of Softmax, its axis is the last by default in every opset. */
static kiln_value *softmax(kiln_builder *builder, onnx_node *node) {
  static const int64_t last = -1;
  if (onnx_find_attribute(node, "axis") == NULL) {
    KILN_APPEND(kiln_scratch(builder), &node->attributes, (onnx_attribute){"axis", 1, &last});
  }
  return unary(builder, node);
}

/* Unlike AveragePool, it counts as padding what ceil_mode lets a window hang over the end. */
static kiln_value *average_pool(kiln_builder *builder, onnx_node *node) {
  if (!onnx_flag(node, "count_include_pad")) return unary(builder, node);
  kiln_window_spec window = onnx_window(node, onnx_integers(node, "kernel_shape"));
  double taps = 1;
  for (int i = 0; i < window.sizes.count; i++) {
    taps *= (double)window.sizes.items[i];
  }
  kiln_value *x = channels_first(builder, node, operand_at(builder, node, 0));
  x = kiln_pool(builder, KILN_OP_ADD, kiln_to_channels_last(builder, x), &window);
  x = kiln_to_channels_first(builder, kiln_with_number(builder, KILN_OP_DIV, x, taps));
  return quantized(builder, node, channels_as_given(builder, node, x), OPERAND_INPUTS);
}

static kiln_value *binary(kiln_builder *builder, onnx_node *node) {
  kiln_value *result = kiln_binary(builder, node->op->primitive, operand_at(builder, node, 0),
                                   operand_at(builder, node, OPERAND_INPUTS));
  return quantized(builder, node, result, 2 * OPERAND_INPUTS);
}

static kiln_value *where(kiln_builder *builder, onnx_node *node) {
  kiln_value *if_true = operand_at(builder, node, 1);
  kiln_value *if_false = operand_at(builder, node, 1 + OPERAND_INPUTS);
  return quantized(builder, node, kiln_select(builder, onnx_input(node, 0), if_true, if_false),
                   1 + 2 * OPERAND_INPUTS);
}

static kiln_value *concat(kiln_builder *builder, onnx_node *node) {
  enum { FIRST_PART = 2 };
  kiln_value_list parts = {0};
  for (int i = FIRST_PART; i < node->input_count || parts.count == 0; i += OPERAND_INPUTS) {
    KILN_APPEND(kiln_scratch(builder), &parts, operand_at(builder, node, i));
  }
  return quantized(builder, node, apply(builder, node, "", "Concat", parts.items, parts.count), 0);
}

static kiln_value *convolution(kiln_builder *builder, onnx_node *node) {
  kiln_value_list operands = {0};
  KILN_APPEND(kiln_scratch(builder), &operands, channels_first(builder, node, onnx_input(node, 0)));
  for (int i = 1; i < node->input_count; i++) {
    KILN_APPEND(kiln_scratch(builder), &operands, onnx_optional_input(node, i));
  }
  kiln_value *result = apply(builder, node, "", "QLinearConv", operands.items, operands.count);
  return channels_as_given(builder, node, result);
}

static kiln_value *max_pool(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = kiln_to_channels_first(builder, onnx_input(node, 0));
  return kiln_to_channels_last(builder, apply(builder, node, "", "MaxPool", &x, 1));
}

/* Products */

static kiln_value *scale_sums(kiln_builder *builder, kiln_value *sums, kiln_value *scale) {
  return kiln_dequantize(builder, (kiln_quantized){sums, scale}, scale->type.dtype);
}

static kiln_value *matrix_at(kiln_builder *builder, const onnx_node *node, int position,
                             const char *flag) {
  kiln_value *matrix = onnx_input(node, position);
  kiln_expect_rank(matrix, 2, position == 0 ? "A" : "B");
  return onnx_flag(node, flag) ? kiln_transpose_matrices(builder, matrix) : matrix;
}

static kiln_value *gemm(kiln_builder *builder, onnx_node *node) {
  enum { LEFT, LEFT_SCALE, LEFT_ZERO, RIGHT, RIGHT_SCALE, RIGHT_ZERO, BIAS, RESULT_SCALE };
  kiln_value *sums = onnx_integer_matmul(
      builder, matrix_at(builder, node, LEFT, "transA"), onnx_optional_input(node, LEFT_ZERO),
      matrix_at(builder, node, RIGHT, "transB"), onnx_optional_input(node, RIGHT_ZERO));
  sums = kiln_add_optional(builder, sums, onnx_optional_input(node, BIAS));
  kiln_value *scale = kiln_scale(builder, kiln_as_scalar(builder, onnx_input(node, LEFT_SCALE)),
                                 onnx_real(node, "alpha", 1));
  scale = kiln_mul(builder, scale, onnx_input(node, RIGHT_SCALE));
  kiln_value *result = scale_sums(builder, sums, scale);
  if (onnx_optional_input(node, RESULT_SCALE) == NULL) return result;
  return quantized(builder, node, result, RESULT_SCALE);
}

static kiln_value *dequantized_product(kiln_builder *builder, kiln_quantized left,
                                       kiln_quantized right, kiln_value *bias) {
  kiln_value *sums =
      onnx_integer_matmul(builder, left.codes, left.zero_point, right.codes, right.zero_point);
  kiln_value *scale = kiln_mul(builder, left.scale, right.scale);
  kiln_value *product = scale_sums(builder, sums, kiln_widen(builder, scale));
  return kiln_add_optional(builder, kiln_narrow(builder, product, scale->type.dtype), bias);
}

static kiln_value *dynamic_quantize_matmul(kiln_builder *builder, onnx_node *node) {
  kiln_quantized right = {onnx_input(node, 1), onnx_input(node, 2), onnx_optional_input(node, 3)};
  return dequantized_product(builder, onnx_quantize_dynamically(builder, onnx_input(node, 0)),
                             right, onnx_optional_input(node, 4));
}

static kiln_value *integer_matmul_to_float(kiln_builder *builder, onnx_node *node) {
  kiln_quantized left = {onnx_input(node, 0), onnx_input(node, 2), onnx_optional_input(node, 4)};
  kiln_quantized right = {onnx_input(node, 1), onnx_input(node, 3), onnx_optional_input(node, 5)};
  return dequantized_product(builder, left, right, onnx_optional_input(node, 6));
}

/* Whole layers */

static kiln_value *attention(kiln_builder *builder, onnx_node *node) {
  enum { INPUT, WEIGHTS, BIAS, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
  kiln_value *operands[] = {dequantized(builder, node, INPUT, INPUT_SCALE, INPUT_ZERO),
                            dequantized(builder, node, WEIGHTS, WEIGHT_SCALE, WEIGHT_ZERO),
                            onnx_optional_input(node, BIAS), onnx_optional_input(node, MASK),
                            onnx_optional_input(node, PAST)};
  return apply(builder, node, ONNX_MICROSOFT, "Attention", operands, KILN_COUNT_OF(operands));
}

/* A parameter for each direction, or for each direction and column. */
static kiln_value *by_direction(kiln_builder *builder, kiln_value *parameter) {
  if (kiln_rank(parameter) < 2) return kiln_along_axis(builder, parameter, 0, 3);
  return kiln_insert_axis(builder, parameter, 1);
}

/* Codes are [directions, depth, gates], which is the transpose of what LSTM takes. */
static kiln_value *recurrent_weights(kiln_builder *builder, const onnx_node *node, int codes,
                                     int scale) {
  kiln_expect_rank(onnx_input(node, codes), 3, "a weight");
  kiln_quantized weights = {
      kiln_fold_now(builder, kiln_cast(builder, onnx_input(node, codes), KILN_F32)),
      by_direction(builder, onnx_input(node, scale)),
      by_direction(builder, onnx_input(node, scale + 1))};
  return kiln_transpose_matrices(builder, kiln_dequantize(builder, weights, KILN_F32));
}

/* The weights are widened at load. Quantizing each step's few activations would gain nothing. */
static kiln_value *lstm(kiln_builder *builder, onnx_node *node) {
  enum {
    PROJECTION = 1,
    RECURRENCE,
    FLOAT_INPUTS = 8,
    PROJECTION_SCALE = 8,
    RECURRENCE_SCALE = 10
  };
  kiln_value *operands[FLOAT_INPUTS];
  for (int i = 0; i < FLOAT_INPUTS; i++) {
    operands[i] = onnx_optional_input(node, i);
  }
  operands[PROJECTION] = recurrent_weights(builder, node, PROJECTION, PROJECTION_SCALE);
  operands[RECURRENCE] = recurrent_weights(builder, node, RECURRENCE, RECURRENCE_SCALE);
  return apply(builder, node, "", "LSTM", operands, FLOAT_INPUTS);
}

const onnx_op onnx_quantized_layers_ops[] = {
    {"DequantizeLinear", onnx_dequantize_linear},
    {"DynamicQuantizeLSTM", lstm},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
    {"MatMulIntegerToFloat", integer_matmul_to_float},
    {"NhwcMaxPool", max_pool},
    {"QAttention", attention},
    {"QGemm", gemm},
    {"QLinearAdd", binary, .primitive = KILN_OP_ADD},
    {"QLinearAveragePool", average_pool},
    {"QLinearConcat", concat},
    {"QLinearConv", convolution},
    {"QLinearGlobalAveragePool", unary},
    {"QLinearLeakyRelu", unary},
    {"QLinearMul", binary, .primitive = KILN_OP_MUL},
    {"QLinearReduceMean", unary},
    {"QLinearSigmoid", unary},
    {"QLinearSoftmax", softmax},
    {"QLinearWhere", where},
    {"QuantizeLinear", onnx_quantize_linear},
    {NULL},
};
