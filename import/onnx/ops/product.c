#include "import/arithmetic.h"
#include "import/linear.h"
#include "import/onnx/ops.h"

static kiln_value *matmul(kiln_builder *builder, onnx_node *node) {
  kiln_value *left = onnx_input(node, 0);
  return kiln_matmul(builder, left, onnx_input(node, 1), left->type.dtype);
}

static kiln_value *gemm_operand(kiln_builder *builder, const onnx_node *node, int position,
                                const char *flag) {
  kiln_value *matrix = onnx_input(node, position);
  kiln_expect_rank(matrix, 2, position == 0 ? "A" : "B");
  return onnx_flag(node, flag) ? kiln_transpose_matrices(builder, matrix) : matrix;
}

static kiln_value *gemm(kiln_builder *builder, onnx_node *node) {
  kiln_value *left = gemm_operand(builder, node, 0, "transA");
  kiln_value *right = gemm_operand(builder, node, 1, "transB");
  kiln_dtype dtype = left->type.dtype;
  double alpha = onnx_real(node, "alpha", 1);
  double beta = onnx_real(node, "beta", 1);
  bool scales_integers = !kiln_dtype_is(dtype, KILN_KIND_FLOAT) && (alpha != 1 || beta != 1);
  kiln_dtype scaled_dtype = scales_integers ? KILN_F64 : kiln_dtype_computed(dtype);
  kiln_value *product = kiln_dot(builder, left, right, kiln_dtype_computed(dtype));
  kiln_value *result = kiln_scale(builder, kiln_cast(builder, product, scaled_dtype), alpha);
  kiln_value *bias = onnx_optional_input(node, 2);
  if (bias != NULL && beta != 0) {
    result = kiln_add(builder, result,
                      kiln_scale(builder, kiln_cast(builder, bias, scaled_dtype), beta));
  }
  return kiln_cast(builder, result, dtype);
}

static kiln_value *einsum(kiln_builder *builder, onnx_node *node) {
  kiln_value_list operands = onnx_inputs_from(builder, node, 0);
  return kiln_einsum(builder, onnx_text(node, "equation", ""), operands.items, operands.count);
}

const onnx_op onnx_product_ops[] = {
    {"Einsum", einsum},
    {"Gemm", gemm},
    {"MatMul", matmul},
    {NULL},
};
