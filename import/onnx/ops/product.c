
#include "import/decompose/indexing.h"
#include "import/decompose/normalization.h"
#include "import/decompose/products.h"
#include "import/onnx/ops.h"

static kiln_value *matmul(kiln_builder *builder, onnx_node *node) {
  kiln_value *left = onnx_input(node, 0);
  return kiln_matmul(builder, left, onnx_input(node, 1), left->type.dtype);
}

static kiln_value *gemm_operand(kiln_builder *builder, const onnx_node *node, int position,
                                const char *flag) {
  kiln_value *matrix = onnx_input(node, position);
  /* From opset 29 on, A may have any rank. */
  if (position > 0 || node->opset < 29) kiln_expect_rank(matrix, 2, position == 0 ? "A" : "B");
  return onnx_flag(node, flag) ? kiln_transpose_matrices(builder, matrix) : matrix;
}

static kiln_value *gemm(kiln_builder *builder, onnx_node *node) {
  onnx_ignore(node, "broadcast"); /* From opset 7 on, C always may. */
  kiln_value *left = gemm_operand(builder, node, 0, "transA");
  kiln_value *right = gemm_operand(builder, node, 1, "transB");
  kiln_dtype dtype = left->type.dtype;
  double alpha = onnx_real(node, "alpha", 1);
  double beta = onnx_real(node, "beta", 1);
  bool scales_integers = !kiln_dtype_is(dtype, KILN_KIND_FLOAT) && (alpha != 1 || beta != 1);
  kiln_dtype scaled_dtype = scales_integers ? KILN_F64 : kiln_dtype_computed(dtype);
  kiln_value *product = kiln_matmul(builder, left, right, kiln_dtype_computed(dtype));
  kiln_value *result = kiln_scale(builder, kiln_cast(builder, product, scaled_dtype), alpha);
  kiln_value *bias = onnx_optional_input(node, 2);
  if (bias != NULL && beta != 0) {
    result = kiln_add(builder, result,
                      kiln_scale(builder, kiln_cast(builder, bias, scaled_dtype), beta));
  }
  return kiln_narrow(builder, result, dtype);
}

/* Every row meets every group's matrix, and the wanted products are then picked. That does more
   arithmetic than picking the matrices first, but does not copy one for each row. */
static kiln_value *grouped_matmul(kiln_builder *builder, onnx_node *node) {
  kiln_value *rows = onnx_input(node, 0);
  kiln_value *weights = onnx_input(node, 1);
  kiln_value *groups = kiln_cast(builder, onnx_input(node, 2), KILN_I64);
  kiln_expect_rank(rows, 2, "the input");
  kiln_expect_rank(weights, 3, "the weights");
  kiln_expect_rank(groups, 2, "the group indices");
  kiln_require(builder, kiln_dimension(groups, 0), KILN_EQUALS, kiln_dimension(rows, 0),
               "rows of the input and the group indices");
  if (onnx_flag(node, "transB")) weights = kiln_transpose_matrices(builder, weights);
  kiln_value *products = kiln_matmul(builder, rows, weights, rows->type.dtype);
  kiln_value *bias = onnx_optional_input(node, 3);
  if (bias != NULL) {
    kiln_expect_rank(bias, 2, "the bias");
    products = kiln_add(builder, products, kiln_insert_axis(builder, bias, 1));
  }
  kiln_value *indices[] = {groups,
                           kiln_positions(builder, KILN_I64, kiln_dimension(rows, 0), 0, 2)};
  return kiln_gather(builder, products, indices, KILN_COUNT_OF(indices), 0);
}

static kiln_value *einsum(kiln_builder *builder, onnx_node *node) {
  onnx_ignore(node, "N"); /* Before opset 12, tf2onnx leaves TensorFlow's count of the inputs. */
  kiln_value_list operands = onnx_inputs_from(builder, node, 0);
  return kiln_einsum(builder, onnx_text(node, "equation", ""), operands.items, operands.count);
}

static kiln_value *determinant(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_shape batch = x->type.shape;
  batch.rank = kiln_axis(-2, kiln_rank(x));
  x = kiln_merge_axes(builder, x, 0, batch.rank);
  return kiln_reshape(builder, kiln_build(builder, KILN_OP_DETERMINANT, &x, 1, NULL), &batch);
}

const onnx_op onnx_product_ops[] = {
    {"Det", determinant, ONNX_WIDENED},
    {"Einsum", einsum},
    {"Gemm", gemm},
    {"GroupedMatMul", grouped_matmul, ONNX_WIDENED},
    {"MatMul", matmul},
    {NULL},
};
