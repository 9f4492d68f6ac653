/* The forms that only a dot takes. */
#include "graph/permutation.h"
#include "graph/quantize/quantized.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/graph_queries.h"

enum {
  FEWEST_PANEL_COLUMNS = 3, /* Below this, a panel would be mostly padding. */
  FEW_ROWS = 32,
  FEW_COLUMNS = 4,
  SWAPPED_COLUMNS_PER_ROW = 16,
};

static kiln_value *swap_last_axes(kiln_builder *builder, kiln_value *value) {
  kiln_integers axes = {0};
  int last = kiln_rank(value) - 1;
  for (int axis = 0; axis <= last; axis++) {
    kiln_integers_append(&axes, axis < last - 1 ? axis : 2 * last - 1 - axis);
  }
  const kiln_node *node = value->node;
  if (node->op != KILN_OP_TRANSPOSE) return kiln_transpose(builder, value, &axes);
  kiln_integers both = kiln_permute_integers(&node->attributes->axes, &axes);
  return kiln_transpose(builder, kiln_operand(node, 0), &both);
}

static kiln_value *insert_unit_axis(kiln_builder *builder, kiln_value *value, int position) {
  kiln_shape shape = {0};
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    if (axis == position) kiln_shape_append(&shape, kiln_fixed_size(builder, 1));
    kiln_shape_append(&shape, kiln_dimension(value, axis));
  }
  return kiln_reshape(builder, value, &shape);
}

/* Vectors should run along the depth when there are few columns, or when one row meets a matrix
   that is stored transposed, as a query meets cached keys. */
static bool is_better_reduced(const kiln_node *dot) {
  const kiln_value *result = &dot->results[0];
  const kiln_value *right = kiln_operand(dot, 1);
  int last = kiln_rank(result) - 1;
  if (kiln_dimension(kiln_operand(dot, 0), last) != kiln_dimension(right, last - 1)) return false;
  if (right->type.dtype != KILN_F32) return false;
  if (kiln_dimension(result, last)->bounds.high < FEWEST_PANEL_COLUMNS) return true;
  return kiln_size_is(kiln_dimension(result, last - 1), 1) && !kiln_has_adjacent_columns(right);
}

static kiln_value *dot_as_reduction(kiln_builder *builder, const kiln_node *dot) {
  int rank = kiln_rank(&dot->results[0]);
  kiln_value *left = insert_unit_axis(builder, kiln_operand(dot, 0), rank - 1);
  kiln_value *right = insert_unit_axis(builder, kiln_operand(dot, 1), rank - 2);
  kiln_value *products = kiln_mul(builder, left, swap_last_axes(builder, right));
  kiln_value *sums = kiln_reduce(builder, KILN_OP_ADD, products, &(kiln_integers){1, {rank}});
  return kiln_reshape(builder, sums, &dot->results[0].type.shape);
}

/* A tile would read a large computed matrix a few columns at a time, with a long stride. Summing
   its scaled rows reads it in order. */
static bool is_one_row_by_a_large_matrix(const kiln_node *dot) {
  const kiln_value *right = kiln_operand(dot, 1);
  int last = kiln_rank(right) - 1;
  const kiln_size *depth = kiln_dimension(right, last - 1);
  const kiln_size *matrix = kiln_size_multiply(depth, kiln_dimension(right, last));
  return right->type.dtype == KILN_F32 &&
         kiln_size_is(kiln_dimension(&dot->results[0], last - 1), 1) &&
         kiln_dimension(kiln_operand(dot, 0), last) == depth &&
         matrix->bounds.low > KILN_MOST_UNCHUNKED_ELEMENTS;
}

static kiln_value *sum_scaled_rows(kiln_builder *builder, const kiln_node *dot) {
  kiln_value *products =
      kiln_mul(builder, swap_last_axes(builder, kiln_operand(dot, 0)), kiln_operand(dot, 1));
  kiln_value *sums =
      kiln_reduce(builder, KILN_OP_ADD, products, &(kiln_integers){1, {kiln_rank(products) - 2}});
  kiln_value *chunked = kiln_prepare_reduction(builder, sums->node);
  return chunked != NULL ? chunked : sums;
}

/* For a few rows, packing a large matrix that is stored transposed costs more than the product.
   With the operands swapped, it is read where it lies. */
static bool is_better_swapped_for_rows(const kiln_node *dot) {
  const kiln_value *right = kiln_operand(dot, 1);
  int last = kiln_rank(right) - 1;
  int64_t rows = kiln_dimension(&dot->results[0], last - 1)->bounds.high;
  if (right->type.dtype != KILN_F32) return false;
  for (int axis = 0; axis < last - 1; axis++) {
    if (kiln_dimension(right, axis) != kiln_dimension(&dot->results[0], axis)) return false;
  }
  return !kiln_has_adjacent_columns(right) && rows <= FEW_ROWS &&
         kiln_size_guess(kiln_dimension(right, last)) >= SWAPPED_COLUMNS_PER_ROW * rows &&
         kiln_size_guess(kiln_dimension(right, last - 1)) >= 2 * rows;
}

static bool is_stored_transposed(const kiln_value *matrix) {
  const kiln_node *node = matrix->node;
  int last = kiln_rank(matrix) - 1;
  return node->op == KILN_OP_TRANSPOSE && node->attributes->axes.items[last - 1] == last &&
         kiln_has_adjacent_columns(kiln_operand(node, 0));
}

/* A few columns leave most of a vector idle. If the left operand is stored transposed, swapping
   makes its rows the columns, and they are read where they lie. */
static bool is_better_swapped_for_columns(const kiln_node *dot) {
  const kiln_value *left = kiln_operand(dot, 0);
  int last = kiln_rank(left) - 1;
  int64_t columns = kiln_dimension(&dot->results[0], last)->bounds.high;
  if (left->type.dtype != KILN_F32 || kiln_operand(dot, 1)->type.dtype != KILN_F32) return false;
  return is_stored_transposed(left) && columns > 1 && columns <= FEW_COLUMNS &&
         kiln_size_guess(kiln_dimension(left, last - 1)) >= SWAPPED_COLUMNS_PER_ROW * columns;
}

static kiln_value *swap_operands(kiln_builder *builder, const kiln_node *dot, kiln_choices choices,
                                 const kiln_preparation *setting) {
  const kiln_node *swapped = kiln_dot(builder, swap_last_axes(builder, kiln_operand(dot, 1)),
                                      swap_last_axes(builder, kiln_operand(dot, 0)), KILN_F32)
                                 ->node;
  kiln_contraction_plan plan = kiln_plan_contraction(swapped, setting->target, choices);
  return swap_last_axes(builder, kiln_follow_plan(builder, swapped, plan, setting));
}

kiln_value *kiln_reform_dot(kiln_builder *builder, const kiln_node *dot,
                            const kiln_contraction_plan *direct, const kiln_preparation *setting) {
  if (dot->attributes->dtype != KILN_F32) return NULL;
  if (direct->weights == NULL && is_better_swapped_for_columns(dot)) {
    return swap_operands(builder, dot, direct->choices, setting);
  }
  if (is_better_reduced(dot)) return dot_as_reduction(builder, dot);
  if (direct->weights != NULL) return NULL;
  if (is_one_row_by_a_large_matrix(dot)) return sum_scaled_rows(builder, dot);
  return is_better_swapped_for_rows(dot) ? swap_operands(builder, dot, direct->choices, setting)
                                         : NULL;
}

kiln_value *kiln_left_byte_blocks(kiln_builder *builder, const kiln_value *left) {
  const kiln_node *rows = kiln_under_reshapes(left)->node;
  const kiln_type *type = &left->type;
  kiln_value *codes = kiln_operand(rows, 0);
  kiln_value *centred =
      kiln_sub(builder, codes, kiln_number_like(builder, codes, KILN_SIGN_OFFSET));
  kiln_value *bytes = kiln_cast(builder, centred, KILN_I8);
  kiln_value *sums = kiln_reduce(builder, KILN_OP_ADD, kiln_cast(builder, bytes, KILN_I32),
                                 &(kiln_integers){1, {2}});
  kiln_shape per_block = type->shape;
  per_block.sizes[per_block.rank - 1] = kiln_dimension(codes, 1);
  kiln_value *parts[] = {kiln_reshape(builder, bytes, &type->shape),
                         kiln_reshape(builder, kiln_operand(rows, 1), &per_block),
                         kiln_reshape(builder, kiln_cast(builder, sums, KILN_F32), &per_block)};
  kiln_node_spec spec = {KILN_OP_BYTE_BLOCKS, parts, KILN_COUNT_OF(parts), .result_types = type,
                         .result_count = 1};
  return kiln_build_node(builder, &spec)->results;
}
