
#include "import/decompose/indexing.h"
#include "import/decompose/normalization.h"
#include "import/decompose/products.h"
#include "import/onnx/ops.h"
#include "import/onnx/scope.h"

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

/* One step of Gaussian elimination on [count, n, n], which clears `column` below its pivot and
   multiplies `product`, [count, 1, 1], by that. */
static kiln_value *eliminate(kiln_builder *builder, kiln_value *matrices, kiln_value *column,
                             kiln_value **product) {
  kiln_value *rows = kiln_positions(builder, KILN_I64, kiln_dimension(matrices, 1), 1, 3);
  column = kiln_raise_rank(builder, column, 1);
  kiln_value *sizes = kiln_abs(builder, kiln_gather(builder, matrices, &column, 1, 2));
  sizes = kiln_select(builder, kiln_less(builder, rows, column),
                      kiln_number_like(builder, sizes, -1), sizes);
  kiln_value *best = kiln_arg_reduce(builder, KILN_OP_MAX, sizes, 1, false);
  kiln_value *sources = kiln_select(builder, kiln_equal(builder, rows, best), column, rows);
  sources = kiln_select(builder, kiln_equal(builder, rows, column), best, sources);
  kiln_indices swap = kiln_element_indices(builder, kiln_entry(builder, sources, 2, 0, 1), 1);
  matrices = kiln_gather(builder, matrices, swap.items, swap.count, 0);

  kiln_value *pivot_row = kiln_gather(builder, matrices, &column, 1, 1);
  kiln_value *pivot = kiln_gather(builder, pivot_row, &column, 1, 2);
  kiln_value *factor =
      kiln_select(builder, kiln_equal(builder, best, column), pivot, kiln_neg(builder, pivot));
  *product = kiln_mul(builder, *product, factor);
  kiln_value *multiples = kiln_div(builder, kiln_gather(builder, matrices, &column, 1, 2), pivot);
  kiln_value *is_cleared =
      kiln_and(builder, kiln_less(builder, column, rows), kiln_cast(builder, pivot, KILN_BOOL));
  return kiln_select(builder, is_cleared,
                     kiln_sub(builder, matrices, kiln_mul(builder, multiples, pivot_row)),
                     matrices);
}

static kiln_value *determinant(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_shape batch = x->type.shape;
  batch.rank = kiln_axis(-2, kiln_rank(x));
  x = kiln_merge_axes(builder, x, 0, batch.rank);
  kiln_require(builder, kiln_dimension(x, 1), KILN_EQUALS, kiln_dimension(x, 2),
               "sides of the matrix");
  const kiln_size *one = kiln_fixed_size(builder, 1);
  kiln_value *ones = kiln_broadcast(builder, kiln_number_like(builder, x, 1),
                                    &(kiln_shape){3, {kiln_dimension(x, 0), one, one}});
  kiln_while_builder loop = {onnx_region(builder, node),
                             kiln_size_value(builder, kiln_dimension(x, 1), KILN_I64)};
  kiln_while_value *product;
  do {
    kiln_loop_begin(&loop);
    kiln_while_value *matrices = kiln_loop_carry(&loop, x);
    product = kiln_loop_carry(&loop, ones);
    product->next = product->current;
    matrices->next =
        eliminate(&loop.body.builder, matrices->current, loop.counter->current, &product->next);
  } while (!kiln_loop_finish(&loop, NULL, NULL));
  return kiln_reshape(builder, product->final, &batch);
}

const onnx_op onnx_product_ops[] = {
    {"Det", determinant, ONNX_WIDENED},
    {"Einsum", einsum},
    {"Gemm", gemm},
    {"GroupedMatMul", grouped_matmul, ONNX_WIDENED},
    {"MatMul", matmul},
    {NULL},
};
