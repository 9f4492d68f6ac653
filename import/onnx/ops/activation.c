#include "import/decompose/normalization.h"
#include "import/onnx/ops.h"

static kiln_value *relu(kiln_builder *builder, onnx_node *node) {
  return kiln_relu(builder, onnx_input(node, 0));
}

static kiln_value *sigmoid(kiln_builder *builder, onnx_node *node) {
  return kiln_logistic(builder, onnx_input(node, 0));
}

static kiln_value *leaky_relu(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  return kiln_leaky_relu(builder, x, kiln_number_like(builder, x, onnx_real(node, "alpha", 0.01F)));
}

static kiln_value *parametric_relu(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_value *slope = onnx_input(node, 1);
  bool is_by_channel = node->opset < 7 && kiln_rank(slope) == 1 && kiln_rank(x) > 1;
  return kiln_leaky_relu(builder, x,
                         is_by_channel ? kiln_along_axis(builder, slope, 1, kiln_rank(x)) : slope);
}

static kiln_value *thresholded_relu(kiln_builder *builder, onnx_node *node) {
  return kiln_thresholded_relu(builder, onnx_input(node, 0), onnx_real(node, "alpha", 1));
}

static kiln_value *elu(kiln_builder *builder, onnx_node *node) {
  return kiln_elu(builder, onnx_input(node, 0), onnx_real(node, "alpha", 1));
}

static kiln_value *selu(kiln_builder *builder, onnx_node *node) {
  double alpha = onnx_real(node, "alpha", 1.6732632423543772);
  double gamma = onnx_real(node, "gamma", 1.0507009873554805);
  return kiln_scale(builder, kiln_elu(builder, onnx_input(node, 0), alpha), gamma);
}

static kiln_value *celu(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  double alpha = onnx_real(node, "alpha", 1);
  kiln_value *below =
      kiln_scale(builder, kiln_expm1(builder, kiln_scale(builder, x, 1 / alpha)), alpha);
  return kiln_select(builder, kiln_is_positive(builder, x), x, below);
}

static kiln_value *hard_sigmoid(kiln_builder *builder, onnx_node *node) {
  return kiln_hard_sigmoid(builder, onnx_input(node, 0), onnx_real(node, "alpha", 0.2F),
                           onnx_real(node, "beta", 0.5));
}

static kiln_value *hard_swish(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  return kiln_mul(builder, x, kiln_hard_sigmoid(builder, x, 1.0 / 6, 0.5));
}

static kiln_value *softplus(kiln_builder *builder, onnx_node *node) {
  return kiln_softplus(builder, onnx_input(node, 0));
}

static kiln_value *softsign(kiln_builder *builder, onnx_node *node) {
  return kiln_softsign(builder, onnx_input(node, 0));
}

static kiln_value *mish(kiln_builder *builder, onnx_node *node) {
  return kiln_mul(builder, onnx_input(node, 0), kiln_tanh(builder, softplus(builder, node)));
}

static kiln_value *swish(kiln_builder *builder, onnx_node *node) {
  return kiln_swish(builder, onnx_input(node, 0), onnx_real(node, "alpha", 1));
}

static kiln_value *gelu(kiln_builder *builder, onnx_node *node) {
  static const char *const forms[] = {"none", "tanh", NULL};
  return kiln_gelu(builder, onnx_input(node, 0), onnx_choice(node, "approximate", forms) != 0);
}

static kiln_value *gated_gelu(kiln_builder *builder, onnx_node *node) {
  return kiln_mul(builder, gelu(builder, node), onnx_input(node, 1));
}

static kiln_value *gated_swish(kiln_builder *builder, onnx_node *node) {
  return kiln_mul(builder, swish(builder, node), onnx_input(node, 1));
}

static kiln_value *shrink(kiln_builder *builder, onnx_node *node) {
  kiln_dtype dtype = onnx_input(node, 0)->type.dtype;
  bool is_float = kiln_dtype_is(dtype, KILN_KIND_FLOAT);
  kiln_value *x = kiln_cast(builder, onnx_input(node, 0), is_float ? dtype : KILN_F64);
  double bias = onnx_real(node, "bias", 0);
  double threshold = onnx_real(node, "lambd", 0.5);
  kiln_value *is_high = kiln_less(builder, kiln_number_like(builder, x, threshold), x);
  kiln_value *is_low = kiln_with_number(builder, KILN_OP_LESS, x, -threshold);
  kiln_value *lowered = kiln_with_number(builder, KILN_OP_SUB, x, bias);
  kiln_value *rest = kiln_select(builder, is_high, lowered, kiln_number_like(builder, x, 0));
  kiln_value *raised = kiln_with_number(builder, KILN_OP_ADD, x, bias);
  kiln_value *result = kiln_select(builder, is_low, raised, rest);
  /* Integers wrap, where a cast straight from the float would saturate. */
  return kiln_cast(builder, is_float ? result : kiln_cast(builder, result, KILN_I64), dtype);
}

/* Before opset 13, these ops took all axes from `axis` on as one. */
static kiln_integers softmax_axes(const onnx_node *node) {
  int rank = kiln_rank(onnx_input(node, 0));
  if (node->opset >= 13) return (kiln_integers){1, {onnx_axis(node, -1, rank)}};
  return kiln_axis_range(onnx_axis(node, rank > 1 ? 1 : 0, rank), rank);
}

static kiln_value *softmax(kiln_builder *builder, onnx_node *node) {
  kiln_integers axes = softmax_axes(node);
  return kiln_softmax(builder, onnx_input(node, 0), &axes);
}

static kiln_value *log_softmax(kiln_builder *builder, onnx_node *node) {
  kiln_integers axes = softmax_axes(node);
  return kiln_log_softmax(builder, onnx_input(node, 0), &axes);
}

static kiln_value *hardmax(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_integers axes = softmax_axes(node);
  int axis = (int)axes.items[0];
  kiln_value *rows = kiln_merge_axes(builder, x, axis, axis + axes.count);
  /* An empty row has no maximum to find. */
  kiln_shape filled = rows->type.shape;
  filled.sizes[axis] = kiln_size_max(filled.sizes[axis], kiln_fixed_size(builder, 1));
  kiln_shape offsets = kiln_zero_sizes(builder, filled.rank);
  kiln_value *searched =
      kiln_pad(builder, rows, kiln_number_like(builder, x, 0), &offsets, &filled);
  kiln_value *best = kiln_arg_reduce(builder, KILN_OP_MAX, searched, axis, false);
  kiln_value *positions = kiln_iota(builder, KILN_I64, &rows->type.shape, axis);
  kiln_value *marks = kiln_cast(builder, kiln_equal(builder, positions, best), x->type.dtype);
  return kiln_reshape(builder, marks, &x->type.shape);
}

static kiln_value *dropout(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  /* These matter only in training. ONNX Runtime does not train for an is_test of 0 either. */
  onnx_ignore(node, "ratio");
  onnx_ignore(node, "seed");
  onnx_ignore(node, "is_test");
  bool trains = onnx_optional_input(node, 2) != NULL && onnx_known_integer(node, 2) != 0;
  if (trains && (onnx_optional_input(node, 1) == NULL || onnx_known_real(node, 1) != 0)) {
    kiln_raise(KILN_UNSUPPORTED, "training mode is not supported");
  }
  kiln_value *kept =
      node->opset < 10 ? kiln_number_like(builder, x, 1) : kiln_bool_constant(builder, true);
  if (node->output_count > 1) {
    onnx_set_output(node, 1, kiln_broadcast(builder, kept, &x->type.shape));
  }
  return x;
}

const onnx_op onnx_activation_ops[] = {
    {"Celu", celu, ONNX_WIDENED},
    {"Dropout", dropout},
    {"Elu", elu, ONNX_WIDENED},
    {"GeGLU", gated_gelu, ONNX_WIDENED},
    {"Gelu", gelu, ONNX_WIDENED},
    {"HardSigmoid", hard_sigmoid, ONNX_WIDENED},
    {"HardSwish", hard_swish, ONNX_WIDENED},
    {"Hardmax", hardmax},
    {"LeakyRelu", leaky_relu, ONNX_WIDENED},
    {"LogSoftmax", log_softmax, ONNX_WIDENED},
    {"Mish", mish, ONNX_WIDENED},
    {"PRelu", parametric_relu},
    {"Relu", relu},
    {"Selu", selu, ONNX_WIDENED},
    {"Shrink", shrink, ONNX_WIDENED},
    {"Sigmoid", sigmoid},
    {"Softmax", softmax, ONNX_WIDENED},
    {"Softplus", softplus, ONNX_WIDENED},
    {"Softsign", softsign, ONNX_WIDENED},
    {"SwiGLU", gated_swish, ONNX_WIDENED},
    {"Swish", swish, ONNX_WIDENED},
    {"ThresholdedRelu", thresholded_relu, ONNX_WIDENED},
    {NULL},
};
