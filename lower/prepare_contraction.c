/* The forms that a dot or convolution is rewritten to. */
#include <limits.h>
#include <math.h>

#include "base/integer.h"
#include "graph/passes/permutation.h"
#include "graph/primitives.h"

#include "lower/prepare.h"
#include "lower/structure.h"
#include "lower/tiling.h"

#include "lower/winograd.h"

/* Below this many columns, a panel would be mostly padding. */
enum { FEWEST_PANEL_COLUMNS = 3 };
enum { FEW_CHANNELS = 4, FEW_ROWS = 32, SWAPPED_COLUMNS_PER_ROW = 16 };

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
  if (result->type.dtype != KILN_F32 || right->type.dtype != KILN_F32) return false;
  if (kiln_dimension(result, last)->bounds.high < FEWEST_PANEL_COLUMNS) return true;
  return kiln_size_is(kiln_dimension(result, last - 1), 1) && !kiln_has_adjacent_columns(right);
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
         kiln_typical(kiln_dimension(right, last)) >= SWAPPED_COLUMNS_PER_ROW * rows &&
         kiln_typical(kiln_dimension(right, last - 1)) >= 2 * rows;
}

static kiln_value *swap_operands(kiln_builder *builder, const kiln_node *dot) {
  kiln_value *swapped = kiln_dot(builder, swap_last_axes(builder, kiln_operand(dot, 1)),
                                 swap_last_axes(builder, kiln_operand(dot, 0)), KILN_F32);
  return swap_last_axes(builder, swapped);
}

static kiln_value *dot_as_reduction(kiln_builder *builder, const kiln_node *dot) {
  int rank = kiln_rank(&dot->results[0]);
  kiln_value *left = insert_unit_axis(builder, kiln_operand(dot, 0), rank - 1);
  kiln_value *right = insert_unit_axis(builder, kiln_operand(dot, 1), rank - 2);
  kiln_value *products = kiln_mul(builder, left, swap_last_axes(builder, right));
  kiln_value *sums = kiln_reduce(builder, KILN_OP_ADD, products, &(kiln_integers){1, {rank}});
  return kiln_reshape(builder, sums, &dot->results[0].type.shape);
}

static kiln_shape zeros_like(kiln_builder *builder, const kiln_shape *shape) {
  kiln_shape zeros = {0};
  while (zeros.rank < shape->rank) {
    kiln_shape_append(&zeros, kiln_fixed_size(builder, 0));
  }
  return zeros;
}

/* Transposing a few channels to the end takes scalar moves, while a tile reads them from anywhere.
   So such an image is padded in the layout that it has. */
static kiln_value *pad_before_transposing(kiln_builder *builder, const kiln_node *pad) {
  const kiln_node *transpose = kiln_operand(pad, 0)->node;
  const kiln_integers *axes = &transpose->attributes->axes;
  kiln_integers back = kiln_permutation_inverse(axes);
  kiln_shape offsets = kiln_permute_shape(&pad->attributes->offsets, &back);
  kiln_shape shape = kiln_permute_shape(&pad->attributes->shape, &back);
  kiln_value *padded =
      kiln_pad(builder, kiln_operand(transpose, 0), kiln_operand(pad, 1), &offsets, &shape);
  return kiln_transpose(builder, padded, axes);
}

/* With its padding written out, every address in a convolution's inner loops is affine. */
static kiln_value *pad_convolution(kiln_builder *builder, const kiln_node *convolution) {
  kiln_attributes attributes;
  kiln_value *input = kiln_operand(convolution, 0);
  kiln_value *zero = kiln_number_like(builder, input, 0);
  kiln_value *padded = kiln_write_out_padding(builder, convolution, input, zero, &attributes);
  bool has_few_channels = kiln_dimension(input, kiln_rank(input) - 1)->bounds.high <= FEW_CHANNELS;
  if (has_few_channels && input->node->op == KILN_OP_TRANSPOSE && padded != input &&
      input->type.dtype == KILN_F32) {
    padded = pad_before_transposing(builder, padded->node);
  }
  kiln_value *operands[] = {padded, kiln_operand(convolution, 1)};
  return kiln_build(builder, KILN_OP_CONVOLUTION, operands, 2, &attributes);
}

/* The contraction on other operands, itself rewritten as far as it goes. */
static kiln_value *contract(kiln_builder *builder, const kiln_node *node, kiln_value *left,
                            kiln_value *right, const kiln_preparation *setting) {
  kiln_attributes attributes = *node->attributes;
  attributes.dtype = kiln_dtype_computed(attributes.dtype);
  kiln_value *result = kiln_build(builder, node->op, (kiln_value *[]){left, right}, 2, &attributes);
  kiln_value *rewritten = kiln_prepare_contraction(builder, result->node, setting);
  return kiln_cast(builder, rewritten != NULL ? rewritten : result, node->attributes->dtype);
}

/* A tile would convert each left element once for every panel. */
static kiln_value *widen_halves(kiln_builder *builder, const kiln_node *node,
                                const kiln_preparation *setting) {
  return contract(builder, node, kiln_cast(builder, kiln_operand(node, 0), KILN_F32),
                  kiln_cast(builder, kiln_operand(node, 1), KILN_F32), setting);
}

static kiln_value *pad_constant(kiln_builder *builder, const kiln_tensor *constant, int axis) {
  kiln_tensor padded = *constant;
  padded.extents[axis] = kiln_round_up(padded.extents[axis], KILN_BYTES_PER_LANE);
  kiln_raise_if_error(kiln_tensor_describe(padded.dtype, padded.rank, padded.extents, &padded));
  kiln_raise_if_error(kiln_tensor_allocate(&padded));
  kiln_buffer_release_with(&kiln_builder_module(builder)->arena, padded.buffer);
  memset(padded.data, 0, kiln_tensor_bytes(&padded));
  kiln_tensor filled = padded;
  filled.extents[axis] = constant->extents[axis];
  kiln_tensor_copy(constant, &filled);
  return kiln_constant(builder, &padded);
}

static kiln_value *fill_lanes(kiln_builder *builder, kiln_value *bytes, int axis) {
  if (kiln_literal(bytes) != NULL) return pad_constant(builder, kiln_literal(bytes), axis);
  kiln_shape shape = bytes->type.shape;
  shape.sizes[axis] = kiln_size_times(kiln_size_ceil_over(shape.sizes[axis], KILN_BYTES_PER_LANE),
                                      KILN_BYTES_PER_LANE);
  kiln_shape offsets = zeros_like(builder, &shape);
  return kiln_pad(builder, bytes, kiln_number_like(builder, bytes, 0), &offsets, &shape);
}

static bool has_ragged_bytes(const kiln_node *node) {
  int last = kiln_rank(&node->results[0]) - 1;
  const kiln_size *depth = kiln_dimension(kiln_operand(node, 0), last);
  return kiln_multiplies_bytes(node) && depth == kiln_dimension(kiln_operand(node, 1), last - 1) &&
         !kiln_size_is_multiple(depth, KILN_BYTES_PER_LANE);
}

static kiln_value *pad_bytes(kiln_builder *builder, const kiln_node *node,
                             const kiln_preparation *setting) {
  int last = kiln_rank(&node->results[0]) - 1;
  return contract(builder, node, fill_lanes(builder, kiln_operand(node, 0), last),
                  fill_lanes(builder, kiln_operand(node, 1), last - 1), setting);
}

/* Bytes that cannot be summed in 16 bits are multiplied as 16-bit numbers. The left ones are then
   widened once, and not for every panel. */
static bool is_better_widened(const kiln_node *node, const kiln_preparation *setting) {
  if (!kiln_multiplies_bytes(node) || setting->target->byte_products == KILN_BYTES_FUSED)
    return false;
  kiln_tiling tiling = kiln_choose_tiling(node, setting->target, setting->flags->tile_vectors);
  return tiling.product == KILN_PRODUCT_BYTES && tiling.listing == KILN_LIST_NOTHING;
}

/* Skipping a zero weight is exact unless it meets NaN or an infinity. A sum of the left operand is
   finite only if all of its elements are. */
static kiln_value *guard_pruned(kiln_builder *builder, const kiln_node *node,
                                const kiln_preparation *setting) {
  kiln_value *left = kiln_operand(node, 0);
  kiln_value *weights = kiln_operand(node, 1);
  kiln_integers axes = {0};
  for (int axis = 0; axis < kiln_rank(left); axis++) {
    kiln_integers_append(&axes, axis);
  }
  kiln_value *sum =
      kiln_reshape(builder, kiln_reduce(builder, KILN_OP_ADD, left, &axes), &(kiln_shape){0});
  kiln_value *is_finite =
      kiln_less(builder, kiln_abs(builder, sum), kiln_number_like(builder, sum, INFINITY));
  kiln_node_spec spec = {KILN_OP_PRUNED, (kiln_value *[]){weights, is_finite}, 2,
                         .result_types = &weights->type, .result_count = 1};
  return contract(builder, node, left, &kiln_build_node(builder, &spec)->results[0], setting);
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

kiln_value *kiln_prepare_contraction(kiln_builder *builder, const kiln_node *node,
                                     const kiln_preparation *setting) {
  kiln_dtype dtype = node->attributes->dtype;
  bool is_convolution = node->op == KILN_OP_CONVOLUTION;
  if (kiln_dtype_computed(dtype) != dtype) return widen_halves(builder, node, setting);
  if (has_ragged_bytes(node)) return pad_bytes(builder, node, setting);
  if (is_better_widened(node, setting)) {
    kiln_value *words = kiln_cast(builder, kiln_operand(node, 0), KILN_I16);
    return contract(builder, node, words, kiln_operand(node, 1), setting);
  }
  if (!is_convolution && is_better_reduced(node)) return dot_as_reduction(builder, node);
  bool is_float_dot = !is_convolution && dtype == KILN_F32;
  if (is_float_dot && is_one_row_by_a_large_matrix(node)) return sum_scaled_rows(builder, node);
  if (is_float_dot && is_better_swapped(node)) return swap_operands(builder, node);
  if (left_byte_blocks(node) != NULL) return multiply_byte_blocks(builder, node);
  bool is_guarded = kiln_operand(node, 1)->node->op == KILN_OP_PRUNED;
  if (dtype == KILN_F32 && !is_guarded && kiln_is_pruned(node)) {
    return guard_pruned(builder, node, setting);
  }
  if (!is_convolution) return NULL;
  kiln_value *transformed =
      setting->flags->winograd ? kiln_rewrite_as_winograd(builder, node) : NULL;
  if (transformed != NULL || kiln_windows_stay_inside(node)) return transformed;
  return pad_convolution(builder, node);
}
