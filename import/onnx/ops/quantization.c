#include "import/onnx/ops/quantization.h"

#include "import/decompose/elementwise.h"
#include "import/decompose/products.h"
#include "import/onnx/ops/blockwise.h"
#include "import/onnx/ops/window.h"

kiln_value *onnx_along(kiln_builder *builder, kiln_value *parameter, int64_t axis,
                       const kiln_value *like) {
  if (parameter == NULL) return NULL;
  if (kiln_size_is(kiln_shape_count(kiln_builder_sizes(builder), &parameter->type.shape), 1)) {
    return kiln_as_scalar(builder, parameter);
  }
  if (kiln_rank(parameter) != 1) return parameter;
  bool lacks_axis = axis < -kiln_rank(like) || axis >= kiln_rank(like);
  if (lacks_axis && !kiln_size_is_constant(kiln_dimension(parameter, 0), NULL)) {
    return kiln_as_scalar(builder, parameter); /* Only a length of 1 can fit. */
  }
  return kiln_along_axis(builder, parameter, kiln_axis(axis, kiln_rank(like)), kiln_rank(like));
}

/* Input `position` spread over input 0, by the node's `axis` and `block_size`. */
static kiln_value *spread_parameter(kiln_builder *builder, const onnx_node *node, int position) {
  kiln_value *x = onnx_input(node, 0);
  kiln_value *parameter = position == 1 ? onnx_input(node, 1) : onnx_optional_input(node, position);
  int64_t block = onnx_integer(node, "block_size", 0);
  if (block == 0) return onnx_along(builder, parameter, onnx_integer(node, "axis", 1), x);
  return onnx_spread_blocks(builder, parameter, x, onnx_axis(node, 1, kiln_rank(x)), block);
}

static kiln_value *centred(kiln_builder *builder, kiln_value *x, kiln_value *zero_point) {
  if (zero_point == NULL || kiln_holds_number(zero_point, 0)) return x;
  return kiln_dequantize(builder, (kiln_quantized){x, .zero_point = zero_point}, KILN_I32);
}

kiln_value *onnx_quantize_linear(kiln_builder *builder, onnx_node *node) {
  onnx_ignore(node, "saturate"); /* It is for floats of 8 bits, which are refused. */
  kiln_value *scale = spread_parameter(builder, node, 1);
  kiln_value *zero_point = spread_parameter(builder, node, 2);
  if (zero_point != NULL) onnx_ignore(node, "output_dtype"); /* It must be the zero point's. */
  kiln_dtype dtype = zero_point != NULL ? zero_point->type.dtype
                                        : onnx_dtype_attribute(node, "output_dtype", KILN_U8);
  kiln_dtype precision = onnx_dtype_attribute(node, "precision", scale->type.dtype);
  kiln_value *x = kiln_cast(builder, onnx_input(node, 0), precision);
  scale = kiln_cast(builder, scale, precision);
  kiln_value *codes = kiln_quantize(builder, (kiln_quantizer){x, scale, zero_point, dtype});
  const onnx_packed *narrow = zero_point == NULL ? NULL : node->inputs[2].packed;
  if (narrow == NULL) return codes;
  int count = 1 << narrow->bits;
  int lowest = dtype == KILN_I8 ? -count / 2 : 0;
  return kiln_clamp(builder, codes, lowest, lowest + count - 1);
}

static kiln_value *dequantize_elements(kiln_builder *builder, const onnx_node *node) {
  kiln_quantized x = {onnx_input(node, 0), kiln_widen(builder, spread_parameter(builder, node, 1)),
                      spread_parameter(builder, node, 2)};
  /* Only these have differences that an f32 cannot hold. */
  if (x.codes->type.dtype == KILN_I32) {
    x = (kiln_quantized){centred(builder, x.codes, x.zero_point), x.scale};
  }
  return kiln_dequantize(builder, x, x.scale->type.dtype);
}

kiln_value *onnx_dequantize_linear(kiln_builder *builder, onnx_node *node) {
  kiln_value *result = onnx_dequantize_matrix(builder, node);
  if (result == NULL) result = dequantize_elements(builder, node);
  return kiln_narrow(builder, result,
                     onnx_dtype_attribute(node, "output_dtype", onnx_input(node, 1)->type.dtype));
}

/* Of the elements and 0. Rows come first, so that threads share the work as they make the rows. */
static kiln_value *extreme(kiln_builder *builder, kiln_op combiner, kiln_value *x) {
  enum { SHORTEST_ROW = 16 };
  int rank = kiln_rank(x);
  bool has_long_rows = rank > 1 && kiln_dimension(x, rank - 1)->bounds.high >= SHORTEST_ROW;
  if (has_long_rows) x = kiln_reduce(builder, combiner, x, &(kiln_integers){1, {rank - 1}});
  kiln_integers axes = kiln_axis_range(0, rank);
  x = kiln_as_scalar(builder, kiln_reduce(builder, combiner, x, &axes));
  return kiln_binary(builder, combiner, kiln_number_like(builder, x, 0), x);
}

kiln_quantized onnx_quantize_dynamically(kiln_builder *builder, kiln_value *x) {
  kiln_value *low = extreme(builder, KILN_OP_MIN, x);
  kiln_value *range = kiln_sub(builder, extreme(builder, KILN_OP_MAX, x), low);
  kiln_value *scale = kiln_exact_quotient(builder, range, kiln_number_like(builder, x, UINT8_MAX));
  kiln_value *is_flat = kiln_equal(builder, range, kiln_number_like(builder, x, 0));
  scale = kiln_select(builder, is_flat, kiln_number_like(builder, x, 1), scale);
  kiln_value *depth = kiln_exact_quotient(builder, kiln_neg(builder, low), scale);
  kiln_value *zero_point = kiln_quantize(builder, (kiln_quantizer){depth, .dtype = KILN_U8});
  kiln_value *codes = kiln_quantize(builder, (kiln_quantizer){x, scale, zero_point, KILN_U8});
  return (kiln_quantized){codes, scale, zero_point};
}

static kiln_value *dynamic_quantize(kiln_builder *builder, onnx_node *node) {
  kiln_quantized result = onnx_quantize_dynamically(builder, onnx_input(node, 0));
  onnx_set_output(node, 1, result.scale);
  onnx_set_output(node, 2, result.zero_point);
  return result.codes;
}

kiln_value *onnx_integer_matmul(kiln_builder *builder, kiln_value *left, kiln_value *left_zero,
                                kiln_value *right, kiln_value *right_zero) {
  left = centred(builder, left, onnx_along(builder, left_zero, -2, left));
  right = centred(builder, right, onnx_along(builder, right_zero, -1, right));
  return kiln_matmul(builder, left, right, KILN_I32);
}

static kiln_value *integer_matmul(kiln_builder *builder, onnx_node *node) {
  return onnx_integer_matmul(builder, onnx_input(node, 0), onnx_optional_input(node, 2),
                             onnx_input(node, 1), onnx_optional_input(node, 3));
}

static kiln_value *convolve_integers(kiln_builder *builder, const onnx_node *node, kiln_quantized x,
                                     kiln_quantized filter, kiln_value *bias) {
  kiln_value *input = centred(builder, x.codes, onnx_along(builder, x.zero_point, 1, x.codes));
  kiln_value *weights =
      centred(builder, filter.codes, onnx_along(builder, filter.zero_point, 0, filter.codes));
  return onnx_convolve(builder, node, input, weights, bias, KILN_I32);
}

static kiln_value *integer_convolution(kiln_builder *builder, onnx_node *node) {
  kiln_quantized x = {onnx_input(node, 0), .zero_point = onnx_optional_input(node, 2)};
  kiln_quantized filter = {onnx_input(node, 1), .zero_point = onnx_optional_input(node, 3)};
  return convolve_integers(builder, node, x, filter, NULL);
}

/* The QLinear ops list each operand, its scale and its zero point; then the result's two. */
enum { LEFT = 0, RIGHT = 3, RESULT_SCALE = 6, RESULT_ZERO_POINT, BIAS };

static kiln_quantized operand_at(kiln_builder *builder, const onnx_node *node, int first) {
  return (kiln_quantized){onnx_input(node, first), kiln_widen(builder, onnx_input(node, first + 1)),
                          onnx_input(node, first + 2)};
}

static kiln_value *requantize(kiln_builder *builder, const onnx_node *node, kiln_value *sums,
                              kiln_value *scale) {
  kiln_value *result_scale =
      kiln_as_scalar(builder, kiln_widen(builder, onnx_input(node, RESULT_SCALE)));
  kiln_value *zero_point = kiln_as_scalar(builder, onnx_input(node, RESULT_ZERO_POINT));
  kiln_value *factor = kiln_div(builder, scale, result_scale);
  kiln_value *steps = kiln_mul(builder, kiln_cast(builder, sums, factor->type.dtype), factor);
  return kiln_quantize(builder, (kiln_quantizer){steps, NULL, zero_point, zero_point->type.dtype});
}

static kiln_value *quantized_matmul(kiln_builder *builder, onnx_node *node) {
  kiln_quantized left = operand_at(builder, node, LEFT);
  kiln_quantized right = operand_at(builder, node, RIGHT);
  kiln_value *sums =
      onnx_integer_matmul(builder, left.codes, left.zero_point, right.codes, right.zero_point);
  kiln_value *by_row = onnx_along(builder, left.scale, -2, sums);
  return requantize(builder, node, sums,
                    kiln_mul(builder, by_row, onnx_along(builder, right.scale, -1, sums)));
}

static kiln_value *quantized_convolution(kiln_builder *builder, onnx_node *node) {
  kiln_quantized x = operand_at(builder, node, LEFT);
  kiln_quantized filter = operand_at(builder, node, RIGHT);
  kiln_value *sums = convolve_integers(builder, node, x, filter, onnx_optional_input(node, BIAS));
  kiln_value *by_channel = onnx_along(builder, filter.scale, 1, sums);
  return requantize(builder, node, sums,
                    kiln_mul(builder, kiln_as_scalar(builder, x.scale), by_channel));
}

const onnx_op onnx_quantization_ops[] = {
    {"ConvInteger", integer_convolution},        {"DequantizeLinear", onnx_dequantize_linear},
    {"DynamicQuantizeLinear", dynamic_quantize}, {"MatMulInteger", integer_matmul},
    {"QLinearConv", quantized_convolution},      {"QLinearMatMul", quantized_matmul},
    {"QuantizeLinear", onnx_quantize_linear},    {NULL},
};
