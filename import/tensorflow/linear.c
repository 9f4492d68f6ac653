/* Products, bands and diagonals of matrices. */
#include "import/decompose/products.h"

#include "import/decompose/elementwise.h"
#include "import/decompose/indexing.h"
#include "import/tensorflow/call.h"

static kiln_value *matrices(tf_call *call, int position) {
  kiln_value *value = tf_input(call, position);
  if (kiln_rank(value) >= 2) return value;
  kiln_raise(KILN_INVALID_MODEL, "input %d must hold matrices, but has rank %d", position,
             kiln_rank(value));
}

static kiln_value *factor(tf_call *call, int position, const char *flag, const char *batch_flag) {
  kiln_value *value = matrices(call, position);
  bool is_transposed = tf_truth(call, flag, tf_truth(call, batch_flag, false));
  return is_transposed ? kiln_transpose_matrices(call->builder, value) : value;
}

static kiln_value *import_matmul(tf_call *call) {
  kiln_value *left = factor(call, 0, "transpose_a", "adj_x");
  kiln_value *right = factor(call, 1, "transpose_b", "adj_y");
  return kiln_matmul(call->builder, left, right, tf_type(call, "Tout", left->type.dtype));
}

static kiln_value *import_einsum(tf_call *call) {
  int count = call->inputs.count;
  return kiln_einsum(call->builder, tf_needed_attribute(call->node, "equation")->text,
                     tf_inputs(call, 0, count), count);
}

/* A negative limit keeps the whole triangle. */
static kiln_value *is_within(kiln_builder *builder, kiln_value *distance, kiln_value *limit) {
  limit = kiln_cast(builder, limit, KILN_I64);
  return kiln_or(builder, kiln_with_number(builder, KILN_OP_LESS, limit, 0),
                 kiln_less_equal(builder, distance, limit));
}

static kiln_value *import_band(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = matrices(call, 0);
  kiln_value *diagonals = kiln_diagonal_numbers(builder, &x->type.shape);
  kiln_value *below = is_within(builder, kiln_neg(builder, diagonals), tf_input(call, 1));
  kiln_value *above = is_within(builder, diagonals, tf_input(call, 2));
  return kiln_select(builder, kiln_and(builder, below, above), x, kiln_number_like(builder, x, 0));
}

static void expect_main_diagonal(tf_call *call, int position) {
  if (position >= call->inputs.count || tf_constant_integer(call, position) == 0) return;
  kiln_raise(KILN_UNSUPPORTED, "only the main diagonal is supported");
}

static kiln_value *with_diagonal(kiln_builder *builder, kiln_value *rest, kiln_value *diagonal) {
  kiln_value *numbers = kiln_diagonal_numbers(builder, &rest->type.shape);
  kiln_value *clamped = kiln_positions(builder, KILN_I64, kiln_dimension(numbers, 0), 0, 1);
  int last = kiln_axis(-1, kiln_rank(diagonal));
  clamped = kiln_clamp_index(builder, clamped, kiln_dimension(diagonal, last));
  kiln_value *by_row = kiln_gather(builder, diagonal, &clamped, 1, last);
  return kiln_select(builder, kiln_with_number(builder, KILN_OP_EQUAL, numbers, 0),
                     kiln_insert_axis(builder, by_row, last + 1), rest);
}

static kiln_value *import_set_diagonal(tf_call *call) {
  expect_main_diagonal(call, 2);
  return with_diagonal(call->builder, matrices(call, 0), tf_input(call, 1));
}

static kiln_value *import_from_diagonal(tf_call *call) {
  expect_main_diagonal(call, 1);
  kiln_value *diagonal = tf_input(call, 0);
  const kiln_size *length = kiln_dimension(diagonal, kiln_axis(-1, kiln_rank(diagonal)));
  kiln_shape shape = {2, {length, length}};
  kiln_value *filler = kiln_number_like(call->builder, diagonal, 0);
  if (call->inputs.count > 2) {
    shape.sizes[0] = kiln_size_max(length, tf_size(call, 2, -1));
    shape.sizes[1] = kiln_size_max(length, tf_size(call, 3, -1));
    filler = tf_input(call, 4);
  }
  return with_diagonal(call->builder, kiln_broadcast(call->builder, filler, &shape), diagonal);
}

static kiln_value *import_diagonal(tf_call *call) {
  expect_main_diagonal(call, 1);
  kiln_value *x = matrices(call, 0);
  int rows = kiln_rank(x) - 2;
  const kiln_size *length = kiln_size_min(kiln_dimension(x, rows), kiln_dimension(x, rows + 1));
  kiln_value *positions = kiln_positions(call->builder, KILN_I64, length, 0, 1);
  return kiln_gather(call->builder, x, (kiln_value *[]){positions, positions}, 2, rows);
}

const tf_op tf_linear_ops[] = {
    {"MatMul", import_matmul},
    {"BatchMatMul", import_matmul},
    {"BatchMatMulV2", import_matmul},
    {"BatchMatMulV3", import_matmul},
    {"Einsum", import_einsum},
    {"MatrixBandPart", import_band},
    {"MatrixDiag", import_from_diagonal},
    {"MatrixDiagV3", import_from_diagonal},
    {"MatrixDiagPart", import_diagonal},
    {"MatrixDiagPartV3", import_diagonal},
    {"MatrixSetDiag", import_set_diagonal},
    {"MatrixSetDiagV3", import_set_diagonal},
    {0},
};
