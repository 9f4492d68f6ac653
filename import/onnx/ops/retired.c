/* Experimental ops that ONNX 1.5 dropped. Files of opsets 7 to 9 hold them, and ONNX Runtime still
   runs them. */
#include "import/decompose/elementwise.h"
#include "import/onnx/ops.h"

static kiln_value *affine(kiln_builder *builder, onnx_node *node) {
  kiln_value *scaled = kiln_scale(builder, onnx_input(node, 0), onnx_real(node, "alpha", 1));
  return kiln_with_number(builder, KILN_OP_ADD, scaled, onnx_real(node, "beta", 0));
}

static kiln_value *scale(kiln_builder *builder, onnx_node *node) {
  return kiln_scale(builder, onnx_input(node, 0), onnx_real(node, "scale", 1));
}

static kiln_value *image_scaler(kiln_builder *builder, onnx_node *node) {
  kiln_value *scaled = scale(builder, node);
  const onnx_attribute *listed = onnx_find_attribute(node, "bias");
  if (listed == NULL) return scaled;
  kiln_expect_rank(scaled, 4, "the input");
  kiln_value *bias = kiln_cast(builder, onnx_attribute_value(builder, listed), scaled->type.dtype);
  return kiln_add(builder, scaled, kiln_along_axis(builder, bias, 1, 4));
}

static kiln_value *steepened_input(kiln_builder *builder, const onnx_node *node) {
  return kiln_scale(builder, onnx_input(node, 0), onnx_real(node, "beta", 1));
}

static kiln_value *scaled_tanh(kiln_builder *builder, onnx_node *node) {
  kiln_value *curve = kiln_tanh(builder, steepened_input(builder, node));
  return kiln_scale(builder, curve, onnx_real(node, "alpha", 1));
}

static kiln_value *parametric_softplus(kiln_builder *builder, onnx_node *node) {
  kiln_value *curve = kiln_softplus(builder, steepened_input(builder, node));
  return kiln_scale(builder, curve, onnx_real(node, "alpha", 1));
}

/* The border is (left, top, right, bottom). A `scale` of (height, width) overrides the last two. */
static kiln_value *crop(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_expect_rank(x, 4, "the input");
  kiln_integers border = onnx_integer_range(node, "border", 0, 4, 4, 0);
  kiln_integers kept = onnx_integer_range(node, "scale", 0, 2, 2, 0);
  for (int i = 0; i < 2; i++) {
    const kiln_size *start = kiln_fixed_size(builder, border.items[1 - i]);
    const kiln_size *margins = kiln_size_plus(start, border.items[3 - i]);
    const kiln_size *count = onnx_find_attribute(node, "scale") != NULL
                                 ? kiln_fixed_size(builder, kept.items[i])
                                 : kiln_size_subtract(kiln_dimension(x, 2 + i), margins);
    x = kiln_slice_axis(builder, x, 2 + i, start, count, 1);
  }
  return x;
}

const onnx_op onnx_retired_ops[] = {
    {"Affine", affine, ONNX_WIDENED},
    {"Crop", crop},
    {"ImageScaler", image_scaler, ONNX_WIDENED},
    {"ParametricSoftplus", parametric_softplus, ONNX_WIDENED},
    {"Scale", scale, ONNX_WIDENED},
    {"ScaledTanh", scaled_tanh, ONNX_WIDENED},
    {NULL},
};
