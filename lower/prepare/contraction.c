/* The forms that both kinds of contraction take, for the types and contents of their operands. */
#include <math.h>

#include "base/integer.h"
#include "graph/permutation.h"
#include "graph/primitives.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/graph_queries.h"
#include "lower/strategy/tiling.h"

/* The contraction on other operands, itself rewritten as far as it goes. */
static kiln_value *contract(kiln_builder *builder, const kiln_node *node, kiln_value *left,
                            kiln_value *right, const kiln_preparation *setting) {
  kiln_value *operands[] = {left, right};
  kiln_value *result = kiln_build(builder, node->op, operands, 2, node->attributes);
  kiln_value *rewritten = kiln_prepare_contraction(builder, result->node, setting);
  return rewritten != NULL ? rewritten : result;
}

kiln_tensor kiln_blank_constant(kiln_builder *builder, const kiln_tensor *model) {
  kiln_arena *arena = &kiln_builder_module(builder)->arena;
  return *kiln_tensor_within(arena, model->dtype, model->rank, model->extents);
}

static kiln_value *pad_constant(kiln_builder *builder, const kiln_tensor *constant, int axis) {
  kiln_tensor padded = *constant;
  padded.extents[axis] = kiln_round_up(padded.extents[axis], KILN_BYTES_PER_LANE);
  padded = kiln_blank_constant(builder, &padded);
  memset(padded.data, 0, kiln_tensor_bytes(&padded));
  kiln_tensor filled = padded;
  filled.extents[axis] = constant->extents[axis];
  kiln_tensor_copy(constant, &filled);
  return kiln_constant(builder, &padded);
}

static kiln_shape zeros_like(kiln_builder *builder, const kiln_shape *shape) {
  kiln_shape zeros = {0};
  while (zeros.rank < shape->rank) {
    kiln_shape_append(&zeros, kiln_fixed_size(builder, 0));
  }
  return zeros;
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
  if (!kiln_multiplies_bytes(node) || setting->target->byte_products == KILN_BYTES_FUSED) {
    return false;
  }
  kiln_tiling tiling = kiln_choose_tiling(node, setting->target, setting->flags->tile_vectors);
  return tiling.product == KILN_PRODUCT_BYTES && tiling.listing == KILN_LIST_NOTHING;
}

/* Skipping a zero weight is exact unless it meets NaN or an infinity. A sum of the left operand is
   finite only if all of its elements are. */
static kiln_value *guard_pruned(kiln_builder *builder, const kiln_node *node,
                                const kiln_preparation *setting) {
  kiln_value *left = kiln_operand(node, 0);
  kiln_value *weights = kiln_operand(node, 1);
  kiln_integers axes = kiln_permutation_identity(kiln_rank(left));
  kiln_value *sum =
      kiln_reshape(builder, kiln_reduce(builder, KILN_OP_ADD, left, &axes), &(kiln_shape){0});
  kiln_value *is_finite =
      kiln_less(builder, kiln_abs(builder, sum), kiln_number_like(builder, sum, INFINITY));
  kiln_node_spec spec = {KILN_OP_PRUNED, (kiln_value *[]){weights, is_finite}, 2,
                         .result_types = &weights->type, .result_count = 1};
  return contract(builder, node, left, &kiln_build_node(builder, &spec)->results[0], setting);
}

kiln_value *kiln_prepare_contraction(kiln_builder *builder, const kiln_node *node,
                                     const kiln_preparation *setting) {
  if (has_ragged_bytes(node)) return pad_bytes(builder, node, setting);
  if (is_better_widened(node, setting)) {
    kiln_value *words = kiln_cast(builder, kiln_operand(node, 0), KILN_I16);
    return contract(builder, node, words, kiln_operand(node, 1), setting);
  }
  kiln_value *other_form = node->op == KILN_OP_DOT ? kiln_prepare_dot(builder, node) : NULL;
  if (other_form != NULL) return other_form;
  bool is_guarded = kiln_operand(node, 1)->node->op == KILN_OP_PRUNED;
  if (node->attributes->dtype == KILN_F32 && !is_guarded && kiln_is_pruned(node, setting->target)) {
    return guard_pruned(builder, node, setting);
  }
  return node->op == KILN_OP_DOT ? NULL : kiln_prepare_convolution(builder, node, setting);
}
