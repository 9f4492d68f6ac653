#include "lower/strategy/graph_queries.h"

#include "base/integer.h"

const kiln_value *kiln_under_reshapes(const kiln_value *value) {
  while (value->node->op == KILN_OP_RESHAPE) {
    value = kiln_operand(value->node, 0);
  }
  return value;
}

/* NULL if all sizes are 1. */
static const kiln_size *inner_size(const kiln_value *value) {
  for (int axis = kiln_rank(value) - 1; axis >= 0; axis--) {
    if (!kiln_size_is(kiln_dimension(value, axis), 1)) return kiln_dimension(value, axis);
  }
  return NULL;
}

bool kiln_is_single(const kiln_value *value) {
  return inner_size(value) == NULL;
}

bool kiln_same_inner_size(const kiln_value *first, const kiln_value *second) {
  return inner_size(first) == inner_size(second);
}

static kiln_shape without_unit_axes(const kiln_value *value) {
  kiln_shape shape = {0};
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    const kiln_size *size = kiln_dimension(value, axis);
    if (!kiln_size_is(size, 1)) kiln_shape_append(&shape, size);
  }
  return shape;
}

bool kiln_splits_or_merges_axes(const kiln_node *reshape) {
  kiln_shape before = without_unit_axes(kiln_operand(reshape, 0));
  kiln_shape after = without_unit_axes(reshape->results);
  return !kiln_shape_equal(&before, &after);
}

bool kiln_has_adjacent_columns(const kiln_value *value) {
  for (; kiln_op_has(value->node->op, KILN_VIEW); value = kiln_operand(value->node, 0)) {
    const kiln_attributes *attributes = value->node->attributes;
    int last = kiln_rank(value) - 1;
    if (value->node->op == KILN_OP_RESHAPE && kiln_splits_or_merges_axes(value->node)) break;
    if (value->node->op == KILN_OP_TRANSPOSE && attributes->axes.items[last] != last) return false;
    if (value->node->op == KILN_OP_SLICE && attributes->strides.items[last] != 1) return false;
  }
  return true;
}

bool kiln_multiplies_bytes(const kiln_node *node) {
  return node->attributes->dtype == KILN_I32 && kiln_operand(node, 0)->type.dtype == KILN_U8 &&
         kiln_operand(node, 1)->type.dtype == KILN_I8;
}

bool kiln_is_depthwise(const kiln_node *node) {
  if (node->op != KILN_OP_CONVOLUTION || node->attributes->groups == 1) return false;
  const kiln_value *filter = kiln_operand(node, 1);
  return kiln_size_is(kiln_dimension(filter, kiln_rank(filter) - 2), 1);
}

bool kiln_is_pointwise_along(const kiln_node *node, int spatial_axis) {
  const kiln_attributes *attributes = node->attributes;
  return spatial_axis < attributes->shape.rank && attributes->strides.items[spatial_axis] == 1 &&
         kiln_size_is(attributes->offsets.sizes[spatial_axis], 0) &&
         kiln_size_is(kiln_tap_count(node, spatial_axis), 1);
}

bool kiln_windows_stay_inside(const kiln_node *node) {
  for (int i = 0; i < node->attributes->shape.rank; i++) {
    const kiln_size *extent = kiln_dimension(kiln_operand(node, 0), 1 + i);
    if (!kiln_size_is(node->attributes->offsets.sizes[i], 0)) return false;
    if (!kiln_size_is_at_most(kiln_window_reach(node, i), extent)) return false;
  }
  return true;
}

static int count_in(const kiln_value_list *values, const kiln_value *wanted) {
  int count = 0;
  for (int i = 0; i < values->count; i++) {
    count += values->items[i] == wanted;
  }
  return count;
}

static int count_uses(const kiln_function *function, const kiln_value *value) {
  int count = count_in(&function->outputs, value);
  for (int i = 0; i < function->nodes.count; i++) {
    count += count_in(&function->nodes.items[i]->operands, value);
  }
  return count;
}

bool kiln_is_only_user(const kiln_function *function, const kiln_node *user,
                       const kiln_value *value) {
  return count_uses(function, value) == count_in(&user->operands, value);
}

static int count_partial_reads(const kiln_function *function, const kiln_value *value) {
  int count = 0;
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    bool reads_part = node->op == KILN_OP_GATHER || node->op == KILN_OP_SLICE;
    count += reads_part && kiln_operand(node, 0) == value;
  }
  return count;
}

bool kiln_is_collector(const kiln_function *body, int position) {
  const kiln_value *present = body->inputs.items[position];
  const kiln_value *next = body->outputs.items[1 + position];
  const kiln_node *scatter = next->node;
  if (scatter->op != KILN_OP_SCATTER || scatter->attributes->combiner != KILN_NO_OP) return false;
  for (int i = 2; i < scatter->operands.count; i++) {
    if (kiln_rank(kiln_operand(scatter, i)) > 0) return false;
  }
  return kiln_operand(scatter, 0) == present && count_uses(body, next) == 1 &&
         count_uses(body, present) == 1 + count_partial_reads(body, present);
}

const kiln_size *kiln_depth_of(kiln_size_pool *pool, const kiln_node *node) {
  const kiln_size *depth = kiln_size_constant(pool, 1);
  const kiln_attributes *attributes = node->attributes;
  switch (node->op) {
    case KILN_OP_DOT:
      return kiln_dimension(kiln_operand(node, 0), kiln_rank(&node->results[0]) - 1);
    case KILN_OP_CONVOLUTION:
      return kiln_shape_product(pool, &kiln_operand(node, 1)->type.shape, 0,
                                kiln_rank(&node->results[0]) - 1);
    case KILN_OP_REDUCE_CHUNKS:
      return kiln_size_constant(pool, attributes->window.items[0]);
    case KILN_OP_ARG_REDUCE:
      return kiln_dimension(kiln_operand(node, 0), attributes->axis);
    case KILN_OP_REDUCE:
      for (int i = 0; i < attributes->axes.count; i++) {
        const kiln_size *size = kiln_dimension(kiln_operand(node, 0), attributes->axes.items[i]);
        depth = kiln_size_multiply(depth, size);
      }
      return depth;
    default:
      for (int i = 0; i < attributes->window.count; i++) {
        depth = kiln_size_times(depth, attributes->window.items[i]);
      }
      return depth;
  }
}

int64_t kiln_expected_extent(const kiln_size *size) {
  int64_t least = kiln_size_is_hinted(size) ? 1 : KILN_SHORTEST_DEFAULT_EXTENT;
  return kiln_larger(kiln_size_guess(size), kiln_smaller(size->bounds.high, least));
}

int64_t kiln_nonzero_guess(const kiln_size *size) {
  int64_t guess = kiln_size_guess(size);
  return guess > 0 || kiln_size_is_constant(size, NULL) ? guess : kiln_expected_extent(size);
}
