/* Triangular systems and Cholesky's factor, by elimination in a loop over the columns. Only the
   triangle that an op names has any bearing on its result. */
#include "import/decompose/indexing.h"
#include "import/decompose/products.h"
#include "import/stablehlo/ops.h"

/* Row or column `position` of each matrix, which keeps its axis. */
static kiln_value *line(kiln_builder *builder, kiln_value *matrices, int axis,
                        kiln_value *position) {
  position = kiln_raise_rank(builder, position, 1);
  return kiln_gather(builder, matrices, &position, 1, axis);
}

static kiln_value *positions_along(kiln_builder *builder, const kiln_value *matrices, int axis) {
  return kiln_positions(builder, KILN_I64, kiln_dimension(matrices, axis), axis,
                        kiln_rank(matrices));
}

/* Solves `lower` x = `b`. Each trip settles a row of x, and takes it out of the rows below. */
static kiln_value *solve_lower(kiln_region_builder *region, kiln_value *lower, kiln_value *b,
                               bool has_unit_diagonal) {
  int rows = kiln_rank(b) - 2;
  kiln_while_builder loop = {region,
                             kiln_size_value(&region->builder, kiln_dimension(b, rows), KILN_I64)};
  kiln_builder *builder = &loop.body.builder;
  kiln_loop_begin(&loop);
  kiln_value *trip = loop.body.trip;
  kiln_while_value *x = kiln_loop_carry(&loop, b);
  kiln_value *column = line(builder, kiln_region_capture(&loop.body, lower), rows + 1, trip);
  kiln_value *settled = line(builder, x->current, rows, trip);
  if (!has_unit_diagonal) settled = kiln_div(builder, settled, line(builder, column, rows, trip));
  kiln_value *reduced = kiln_sub(builder, x->current, kiln_mul(builder, column, settled));
  kiln_value *row = positions_along(builder, b, rows);
  kiln_value *done = kiln_select(builder, kiln_equal(builder, row, trip), settled, x->current);
  x->next = hlo_with_shape(
      builder, kiln_select(builder, kiln_less(builder, trip, row), reduced, done), &b->type.shape);
  kiln_loop_finish(&loop, NULL, NULL);
  return x->final;
}

static kiln_value *triangular_solve(kiln_builder *builder, hlo_node *node) {
  enum { NO_TRANSPOSE = 1 };
  kiln_value *a = kiln_widen(builder, hlo_operand(node, 0));
  kiln_value *b = kiln_widen(builder, hlo_operand(node, 1));
  kiln_expect_floats(a);
  int rows = kiln_axis(-2, kiln_rank(b));
  /* x a = b is the same as a' x' = b'. */
  bool is_on_right = hlo_integer(node, "left_side") == 0;
  bool transposes = (hlo_integer(node, "transpose_a") != NO_TRANSPOSE) != is_on_right;
  if (is_on_right) b = kiln_transpose_matrices(builder, b);
  if (transposes) a = kiln_transpose_matrices(builder, a);
  kiln_shape square = b->type.shape;
  square.sizes[rows + 1] = square.sizes[rows];
  a = hlo_with_shape(builder, a, &square);
  /* An upper triangle is a lower one, read from the other end. */
  bool is_upper = (hlo_integer(node, "lower") != 0) == transposes;
  if (is_upper) {
    a = kiln_reverse(builder, kiln_reverse(builder, a, rows), rows + 1);
    b = kiln_reverse(builder, b, rows);
  }
  kiln_value *x = solve_lower(node->region, a, b, hlo_integer(node, "unit_diagonal") != 0);
  if (is_upper) x = kiln_reverse(builder, x, rows);
  if (is_on_right) x = kiln_transpose_matrices(builder, x);
  return kiln_narrow(builder, x, hlo_result_dtype(node, 0));
}

/* Each trip settles a column, and takes its square out of the columns to its right. */
static kiln_value *factor_lower(kiln_region_builder *region, kiln_value *a) {
  int rows = kiln_rank(a) - 2;
  kiln_while_builder loop = {region,
                             kiln_size_value(&region->builder, kiln_dimension(a, rows), KILN_I64)};
  kiln_builder *builder = &loop.body.builder;
  kiln_loop_begin(&loop);
  kiln_value *trip = loop.body.trip;
  kiln_while_value *factor = kiln_loop_carry(&loop, a);
  kiln_value *settled = line(builder, factor->current, rows + 1, trip);
  settled = kiln_div(builder, settled, kiln_sqrt(builder, line(builder, settled, rows, trip)));
  kiln_value *square = kiln_mul(builder, settled, kiln_transpose_matrices(builder, settled));
  kiln_value *reduced = kiln_sub(builder, factor->current, square);
  kiln_value *column = positions_along(builder, a, rows + 1);
  kiln_value *done =
      kiln_select(builder, kiln_equal(builder, column, trip), settled, factor->current);
  factor->next = kiln_select(builder, kiln_less(builder, trip, column), reduced, done);
  kiln_loop_finish(&loop, NULL, NULL);
  return factor->final;
}

static kiln_value *cholesky(kiln_builder *builder, hlo_node *node) {
  kiln_value *a = kiln_widen(builder, hlo_operand(node, 0));
  int rows = kiln_axis(-2, kiln_rank(a));
  kiln_shape square = a->type.shape;
  square.sizes[rows + 1] = square.sizes[rows];
  a = hlo_with_shape(builder, a, &square);
  bool is_upper = hlo_integer(node, "lower") == 0;
  kiln_value *factor =
      factor_lower(node->region, is_upper ? kiln_transpose_matrices(builder, a) : a);
  kiln_value *is_above = kiln_is_positive(builder, kiln_diagonal_numbers(builder, &square));
  factor = kiln_select(builder, is_above, kiln_number_like(builder, a, 0), factor);
  if (is_upper) factor = kiln_transpose_matrices(builder, factor);
  return kiln_narrow(builder, factor, hlo_result_dtype(node, 0));
}

const hlo_op hlo_triangular_ops[] = {
    {"triangular_solve", triangular_solve, {"left_side lower transpose_a unit_diagonal"}},
    {"cholesky", cholesky, {"lower"}},
    {NULL},
};
