/* Plans each contraction, and builds the nodes that its plan calls for. */
#include <math.h>

#include "base/integer.h"
#include "graph/contraction_key.h"
#include "graph/permutation.h"
#include "graph/primitives.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/graph_queries.h"

static kiln_node *with_operands(kiln_builder *builder, const kiln_node *node, kiln_value *left,
                                kiln_value *right) {
  kiln_value *operands[] = {left, right};
  return kiln_build(builder, node->op, operands, 2, node->attributes)->node;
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

static kiln_value *fill_lanes(kiln_builder *builder, kiln_value *bytes, int axis) {
  if (kiln_literal(bytes) != NULL) return pad_constant(builder, kiln_literal(bytes), axis);
  kiln_shape shape = bytes->type.shape;
  shape.sizes[axis] = kiln_size_times(kiln_size_ceil_over(shape.sizes[axis], KILN_BYTES_PER_LANE),
                                      KILN_BYTES_PER_LANE);
  kiln_shape offsets = kiln_zero_sizes(builder, shape.rank);
  return kiln_pad(builder, bytes, kiln_number_like(builder, bytes, 0), &offsets, &shape);
}

static bool has_ragged_bytes(const kiln_node *node) {
  int last = kiln_rank(&node->results[0]) - 1;
  const kiln_size *depth = kiln_dimension(kiln_operand(node, 0), last);
  return kiln_multiplies_bytes(node) && depth == kiln_dimension(kiln_operand(node, 1), last - 1) &&
         !kiln_size_is_multiple(depth, KILN_BYTES_PER_LANE);
}

/* Bytes are multiplied four at a time, so their depth is padded with zeros to a multiple of that.
 */
static kiln_node *pad_bytes(kiln_builder *builder, const kiln_node *node) {
  int last = kiln_rank(&node->results[0]) - 1;
  kiln_value *left = fill_lanes(builder, kiln_operand(node, 0), last);
  return with_operands(builder, node, left, fill_lanes(builder, kiln_operand(node, 1), last - 1));
}

/* Skipping a zero weight is exact unless it meets NaN or an infinity. A sum of the left operand is
   finite only if all of its elements are. */
static kiln_value *is_all_finite(kiln_builder *builder, kiln_value *left) {
  kiln_integers axes = kiln_permutation_identity(kiln_rank(left));
  kiln_value *sum =
      kiln_reshape(builder, kiln_reduce(builder, KILN_OP_ADD, left, &axes), &(kiln_shape){0});
  return kiln_less(builder, kiln_abs(builder, sum), kiln_number_like(builder, sum, INFINITY));
}

kiln_value *kiln_follow_plan(kiln_builder *builder, const kiln_node *node,
                             kiln_contraction_plan plan, const kiln_preparation *setting) {
  kiln_value *left = kiln_operand(node, 0);
  if (plan.tiling.product == KILN_PRODUCT_WORDS) left = kiln_cast(builder, left, KILN_I16);
  if (plan.tiling.product == KILN_PRODUCT_BYTE_BLOCKS) left = kiln_left_byte_blocks(builder, left);
  if (plan.tiling.listing == KILN_LIST_NONZERO && node->attributes->dtype == KILN_F32) {
    plan.finite_guard = is_all_finite(builder, left);
  }
  /* The contraction must come after its guard, as it does after its operands. */
  if (left != kiln_operand(node, 0) || plan.finite_guard != NULL) {
    node = with_operands(builder, node, left, kiln_operand(node, 1));
  }
  if (node->op == KILN_OP_CONVOLUTION && !kiln_windows_stay_inside(node)) {
    node = kiln_pad_convolution(builder, node);
  }
  kiln_keep_plan(setting->plans, node, &plan);
  return node->results;
}

kiln_value *kiln_prepare_contraction(kiln_builder *builder, const kiln_node *node,
                                     const kiln_preparation *setting) {
  kiln_choices choices =
      kiln_choices_of(&kiln_builder_module(builder)->scratch, setting->flags, node);
  if (choices.tile_vectors == 0) {
    choices.tile_vectors = (int)kiln_smaller(setting->flags->tile_vectors, KILN_MAX_TILE_VECTORS);
  }
  if (has_ragged_bytes(node)) node = pad_bytes(builder, node);
  kiln_contraction_plan direct = kiln_plan_contraction(node, setting->target, choices);
  kiln_value *reformed = node->op == KILN_OP_DOT
                             ? kiln_reform_dot(builder, node, &direct, setting)
                             : kiln_reform_convolution(builder, node, &direct, setting);
  return reformed != NULL ? reformed : kiln_follow_plan(builder, node, direct, setting);
}
