/* The forms that only a dot takes. */
#include <limits.h>

#include "graph/permutation.h"
#include "graph/primitives.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/graph_queries.h"
#include "lower/strategy/tiling.h"

enum {
  FEWEST_PANEL_COLUMNS = 3, /* Below this, a panel would be mostly padding. */
  FEW_ROWS = 32,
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

/* A tile would take a narrow strip of a large computed matrix, and so read it against its grain. */
static bool is_one_row_by_a_large_matrix(const kiln_node *dot) {
  const kiln_value *right = kiln_operand(dot, 1);
  int last = kiln_rank(right) - 1;
  const kiln_size *depth = kiln_dimension(right, last - 1);
  const kiln_size *matrix = kiln_size_multiply(depth, kiln_dimension(right, last));
  return right->type.dtype == KILN_F32 && kiln_weights_of(dot) == NULL &&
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
static bool is_better_swapped(const kiln_node *dot) {
  const kiln_value *right = kiln_operand(dot, 1);
  int last = kiln_rank(right) - 1;
  int64_t rows = kiln_dimension(&dot->results[0], last - 1)->bounds.high;
  if (right->type.dtype != KILN_F32 || kiln_weights_of(dot) != NULL) return false;
  for (int axis = 0; axis < last - 1; axis++) {
    if (kiln_dimension(right, axis) != kiln_dimension(&dot->results[0], axis)) return false;
  }
  return !kiln_has_adjacent_columns(right) && rows <= FEW_ROWS &&
         kiln_size_guess(kiln_dimension(right, last)) >= SWAPPED_COLUMNS_PER_ROW * rows &&
         kiln_size_guess(kiln_dimension(right, last - 1)) >= 2 * rows;
}

static kiln_value *swap_operands(kiln_builder *builder, const kiln_node *dot) {
  kiln_value *swapped = kiln_dot(builder, swap_last_axes(builder, kiln_operand(dot, 1)),
                                 swap_last_axes(builder, kiln_operand(dot, 0)), KILN_F32);
  return swap_last_axes(builder, swapped);
}

/* The dequantize_blocks that a dot's left operand is, if it has bytes in the weights' blocks. */
static const kiln_node *left_byte_blocks(const kiln_node *node) {
  const kiln_node *right = kiln_operand(node, 1)->node;
  const kiln_node *transpose = kiln_under_reshapes(kiln_operand(node, 0))->node;
  if (right->op != KILN_OP_DEQUANTIZE_BLOCKS || kiln_weights_of(node) == NULL) return NULL;
  if (right->attributes->bits < CHAR_BIT / 2 || transpose->op != KILN_OP_TRANSPOSE) return NULL;
  const kiln_node *left = kiln_operand(transpose, 0)->node;
  if (left->op != KILN_OP_DEQUANTIZE_BLOCKS || left->attributes->bits != CHAR_BIT) return NULL;
  if (left->attributes->axis != 0 || transpose->attributes->axes.items[0] != 1) return NULL;
  const kiln_tensor *zero_point = kiln_literal(kiln_operand(left, 2));
  if (zero_point == NULL || zero_point->rank != 0) return NULL;
  const kiln_tensor *codes = kiln_weights_of(node);
  int64_t length = codes->extents[2] * CHAR_BIT / right->attributes->bits;
  bool has_same_blocks =
      kiln_size_is(kiln_dimension(kiln_operand(left, 0), 1), codes->extents[1]) &&
      kiln_size_is(kiln_dimension(kiln_operand(left, 0), 2), length);
  bool is_centred = kiln_tensor_element(zero_point, 0).real == -INT8_MIN;
  return has_same_blocks && is_centred && length % KILN_BYTE_BLOCK_GRAIN == 0 ? left : NULL;
}

static kiln_value *multiply_byte_blocks(kiln_builder *builder, const kiln_node *node) {
  const kiln_node *blocks = left_byte_blocks(node);
  const kiln_type *type = &kiln_operand(node, 0)->type;
  kiln_value *codes = kiln_operand(blocks, 0);
  kiln_value *centred = kiln_sub(builder, codes, kiln_number_like(builder, codes, -INT8_MIN));
  kiln_value *bytes = kiln_cast(builder, centred, KILN_I8);
  kiln_value *sums = kiln_reduce(builder, KILN_OP_ADD, kiln_cast(builder, bytes, KILN_I32),
                                 &(kiln_integers){1, {2}});
  kiln_shape per_block = type->shape;
  per_block.sizes[per_block.rank - 1] = kiln_dimension(codes, 1);
  kiln_value *parts[] = {kiln_reshape(builder, bytes, &type->shape),
                         kiln_reshape(builder, kiln_operand(blocks, 1), &per_block),
                         kiln_reshape(builder, kiln_cast(builder, sums, KILN_F32), &per_block)};
  kiln_node_spec spec = {KILN_OP_BYTE_BLOCKS, parts, KILN_COUNT_OF(parts), .result_types = type,
                         .result_count = 1};
  kiln_value *left = &kiln_build_node(builder, &spec)->results[0];
  return kiln_dot(builder, left, kiln_operand(node, 1), KILN_F32);
}

kiln_value *kiln_prepare_dot(kiln_builder *builder, const kiln_node *dot) {
  if (dot->attributes->dtype != KILN_F32) return NULL;
  if (is_better_reduced(dot)) return dot_as_reduction(builder, dot);
  if (is_one_row_by_a_large_matrix(dot)) return sum_scaled_rows(builder, dot);
  if (is_better_swapped(dot)) return swap_operands(builder, dot);
  return left_byte_blocks(dot) != NULL ? multiply_byte_blocks(builder, dot) : NULL;
}
