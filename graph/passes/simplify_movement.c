/* Rules for ops that only move elements. */
#include "base/integer.h"
#include "graph/passes/simplify.h"
#include "graph/permutation.h"

/* Flattening a long chain of concats one link at a time would take quadratic time. */
enum { MAX_FLATTENED_PARTS = 64 };

static bool keeps_shape(const kiln_node *node) {
  return kiln_shape_equal(&node->results[0].type.shape, &kiln_operand(node, 0)->type.shape);
}

bool kiln_adds_leading_axes(const kiln_node *reshape) {
  const kiln_value *operand = kiln_operand(reshape, 0);
  int added = kiln_rank(reshape->results) - kiln_rank(operand);
  for (int axis = 0; added > 0 && axis < kiln_rank(operand); axis++) {
    if (kiln_dimension(operand, axis) != kiln_dimension(reshape->results, added + axis)) {
      return false;
    }
  }
  return added > 0;
}

static kiln_value *drop_if_shape_is_kept(kiln_rewriter *rewriter, kiln_node *node) {
  return keeps_shape(node) ? kiln_operand(node, 0) : NULL;
}

/* The rewrite driver keeps control edges on a reshape, so such a reshape is not looked through. */
static kiln_value *simplify_reshape(kiln_rewriter *rewriter, kiln_node *node) {
  if (keeps_shape(node)) return kiln_operand(node, 0);
  const kiln_node *inner = kiln_produced_by(kiln_operand(node, 0), KILN_OP_RESHAPE);
  if (inner == NULL || inner->after.count > 0) return NULL;
  return kiln_reshape(rewriter->builder, kiln_operand(inner, 0), &node->attributes->shape);
}

kiln_value *kiln_cancel_transposes(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_TRANSPOSE) return NULL;
  const kiln_integers *axes = &node->attributes->axes;
  if (kiln_permutation_is_identity(axes)) return kiln_operand(node, 0);
  const kiln_node *inner = kiln_produced_by(kiln_operand(node, 0), KILN_OP_TRANSPOSE);
  if (inner == NULL) return NULL;
  kiln_integers both = kiln_permute_integers(&inner->attributes->axes, axes);
  return kiln_transpose(rewriter->builder, kiln_operand(inner, 0), &both);
}

/* An empty slice may start anywhere, and arithmetic on its offset could overflow. */
static bool is_modest(const kiln_size *offset) {
  return offset->bounds.low >= -KILN_MAX_DIMENSION && offset->bounds.high <= KILN_MAX_DIMENSION;
}

static bool takes_whole_axis(const kiln_node *slice, int axis) {
  return kiln_size_is(slice->attributes->offsets.sizes[axis], 0) &&
         slice->attributes->strides.items[axis] == 1 &&
         kiln_dimension(slice->results, axis) == kiln_dimension(kiln_operand(slice, 0), axis);
}

static kiln_value *merge_slices(kiln_rewriter *rewriter, const kiln_node *outer,
                                const kiln_node *inner) {
  kiln_attributes merged = *outer->attributes;
  for (int axis = 0; axis < merged.shape.rank; axis++) {
    int64_t inner_stride = inner->attributes->strides.items[axis];
    int64_t stride = merged.strides.items[axis] * inner_stride;
    const kiln_size *offset = merged.offsets.sizes[axis];
    const kiln_size *inner_offset = inner->attributes->offsets.sizes[axis];
    if (stride > INT32_MAX || stride < -INT32_MAX || !is_modest(offset) ||
        !is_modest(inner_offset)) {
      return NULL;
    }
    merged.strides.items[axis] = stride;
    merged.offsets.sizes[axis] = kiln_size_add(inner_offset, kiln_size_times(offset, inner_stride));
  }
  return kiln_rebuild(rewriter, outer, inner->operands.items, &merged);
}

/* A slice that lies inside one part of a concat reads that part. */
static kiln_value *slice_one_part(kiln_rewriter *rewriter, const kiln_node *slice,
                                  const kiln_node *concat) {
  int64_t axis = concat->attributes->axis;
  kiln_attributes inside = *slice->attributes;
  const kiln_size **offset = &inside.offsets.sizes[axis];
  if (inside.strides.items[axis] != 1 || concat->operands.count > MAX_FLATTENED_PARTS ||
      !is_modest(*offset)) {
    return NULL;
  }
  for (int i = 0; i < concat->operands.count && (*offset)->bounds.low >= 0; i++) {
    const kiln_size *extent = kiln_dimension(kiln_operand(concat, i), axis);
    if (kiln_size_is_at_most(kiln_size_add(*offset, inside.shape.sizes[axis]), extent)) {
      return kiln_rebuild(rewriter, slice, &concat->operands.items[i], &inside);
    }
    *offset = kiln_size_subtract(*offset, extent);
  }
  return NULL;
}

static kiln_value *simplify_slice(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_value *operand = kiln_operand(node, 0);
  bool takes_all = true;
  for (int axis = 0; axis < kiln_rank(operand); axis++) {
    takes_all = takes_all && takes_whole_axis(node, axis);
  }
  if (takes_all) return operand;
  if (operand->node->op == KILN_OP_SLICE) return merge_slices(rewriter, node, operand->node);
  return operand->node->op == KILN_OP_CONCAT ? slice_one_part(rewriter, node, operand->node) : NULL;
}

/* One slice for two, if the second goes on along `axis` where the first stops; else NULL. */
static kiln_value *join_slices(kiln_rewriter *rewriter, const kiln_value *first_value,
                               const kiln_value *second_value, int64_t axis) {
  const kiln_node *first = kiln_produced_by(first_value, KILN_OP_SLICE);
  const kiln_node *second = kiln_produced_by(second_value, KILN_OP_SLICE);
  if (first == NULL || second == NULL || kiln_operand(first, 0) != kiln_operand(second, 0)) {
    return NULL;
  }
  kiln_attributes joined = *first->attributes;
  const kiln_attributes *next = second->attributes;
  for (int i = 0; i < joined.shape.rank; i++) {
    const kiln_size *offset = joined.offsets.sizes[i];
    if (joined.strides.items[i] != next->strides.items[i]) return NULL;
    if (i == axis && is_modest(offset)) {
      offset =
          kiln_size_add(offset, kiln_size_times(joined.shape.sizes[i], joined.strides.items[i]));
      joined.shape.sizes[i] = kiln_size_add(joined.shape.sizes[i], next->shape.sizes[i]);
    } else if (i == axis || joined.shape.sizes[i] != next->shape.sizes[i]) {
      return NULL;
    }
    if (offset != next->offsets.sizes[i]) return NULL;
  }
  return kiln_rebuild(rewriter, first, first->operands.items, &joined);
}

static void append_part(kiln_rewriter *rewriter, kiln_value_list *parts, kiln_value *part,
                        int64_t axis) {
  if (kiln_size_is(kiln_dimension(part, axis), 0)) return;
  kiln_value *joined =
      parts->count == 0 ? NULL : join_slices(rewriter, parts->items[parts->count - 1], part, axis);
  if (joined != NULL) parts->count--;
  KILN_APPEND(&rewriter->optimizer->module->scratch, parts, joined != NULL ? joined : part);
}

/* Drops empty parts, takes in inner concats, and joins adjacent slices. */
static kiln_value *simplify_concat(kiln_rewriter *rewriter, kiln_node *node) {
  int64_t axis = node->attributes->axis;
  kiln_value_list parts = {0};
  bool is_flattened = false;
  for (int i = 0; i < node->operands.count; i++) {
    kiln_value *part = kiln_operand(node, i);
    const kiln_node *inner = kiln_produced_by(part, KILN_OP_CONCAT);
    bool flattens = inner != NULL && inner->attributes->axis == axis &&
                    inner->operands.count < MAX_FLATTENED_PARTS &&
                    kiln_use_count(rewriter, part) == 1;
    const kiln_value_list *pieces = flattens ? &inner->operands : &(kiln_value_list){&part, 1};
    for (int j = 0; j < pieces->count; j++) {
      append_part(rewriter, &parts, pieces->items[j], axis);
    }
    is_flattened = is_flattened || flattens;
  }
  if (parts.count <= 1) return parts.count == 0 ? kiln_operand(node, 0) : parts.items[0];
  if (!is_flattened && parts.count == node->operands.count) return NULL;
  return kiln_concat(rewriter->builder, parts.items, parts.count, (int)axis);
}

/* Zeros around the spatial axes are the convolution's own padding. */
static kiln_value *absorb_padding(kiln_rewriter *rewriter, kiln_node *node) {
  const kiln_node *pad = kiln_produced_by(kiln_operand(node, 0), KILN_OP_PAD);
  if (pad == NULL || !kiln_is_number(kiln_operand(pad, 1), 0)) return NULL;
  kiln_value *operands[] = {kiln_operand(pad, 0), kiln_operand(node, 1)};
  int channels = kiln_rank(operands[0]) - 1;
  if (kiln_dimension(operands[0], 0) != kiln_dimension(pad->results, 0) ||
      kiln_dimension(operands[0], channels) != kiln_dimension(pad->results, channels)) {
    return NULL;
  }
  kiln_attributes attributes = *node->attributes;
  for (int i = 0; i < attributes.offsets.rank; i++) {
    const kiln_size **offset = &attributes.offsets.sizes[i];
    *offset = kiln_size_add(*offset, pad->attributes->offsets.sizes[i + 1]);
  }
  return kiln_rebuild(rewriter, node, operands, &attributes);
}

/* On a small image, a wide or dilated filter has outer taps that never meet anything but padding.
 */
static kiln_value *drop_idle_taps(kiln_rewriter *rewriter, kiln_node *node, int axis) {
  kiln_builder *builder = rewriter->builder;
  kiln_attributes attributes = *node->attributes;
  kiln_value *operands[] = {kiln_operand(node, 0), kiln_operand(node, 1)};
  int64_t taps;
  int64_t offset;
  int64_t extent;
  int64_t results;
  if (!kiln_size_is_constant(kiln_dimension(operands[1], axis), &taps) ||
      !kiln_size_is_constant(attributes.offsets.sizes[axis], &offset) ||
      !kiln_size_is_constant(kiln_dimension(operands[0], 1 + axis), &extent) ||
      !kiln_size_is_constant(attributes.shape.sizes[axis], &results) || offset < 0 || extent == 0 ||
      results == 0) {
    return NULL;
  }
  int64_t dilation = attributes.dilations.items[axis];
  int64_t stride = attributes.strides.items[axis];
  int64_t least_padding = results - 1 > offset / stride ? 0 : offset - (results - 1) * stride;
  int64_t first = kiln_smaller(kiln_ceil_divide(least_padding, dilation), offset / dilation);
  int64_t end = kiln_smaller(kiln_ceil_divide(offset + extent, dilation), taps);
  if (end <= first || end - first == taps) return NULL;
  operands[1] = kiln_slice_axis(builder, operands[1], axis, kiln_fixed_size(builder, first),
                                kiln_fixed_size(builder, end - first), 1);
  attributes.offsets.sizes[axis] = kiln_fixed_size(builder, offset - first * dilation);
  return kiln_rebuild(rewriter, node, operands, &attributes);
}

static kiln_value *simplify_convolution(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_value *simpler = absorb_padding(rewriter, node);
  for (int axis = 0; simpler == NULL && axis < node->attributes->shape.rank; axis++) {
    simpler = drop_idle_taps(rewriter, node, axis);
  }
  return simpler;
}

kiln_value *kiln_simplify_movement(kiln_rewriter *rewriter, kiln_node *node) {
  static kiln_rewrite_rule *const rules[KILN_OP_LIMIT] = {
      [KILN_OP_RESHAPE] = simplify_reshape,        [KILN_OP_TRANSPOSE] = kiln_cancel_transposes,
      [KILN_OP_BROADCAST] = drop_if_shape_is_kept, [KILN_OP_SLICE] = simplify_slice,
      [KILN_OP_PAD] = drop_if_shape_is_kept,       [KILN_OP_CONCAT] = simplify_concat,
      [KILN_OP_REDUCE] = drop_if_shape_is_kept,    [KILN_OP_CONVOLUTION] = simplify_convolution,
  };
  return rules[node->op] == NULL ? NULL : rules[node->op](rewriter, node);
}
