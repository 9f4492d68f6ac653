/* Broadcasts sink towards the outputs, so that work is done on the small tensor, until an op that
   broadcasts by itself takes them in. */
#include "graph/fold/constants.h"
#include "graph/passes/simplify.h"

/* A constant that repeats one element is a broadcast of a scalar. */
static kiln_value *as_scalar(kiln_builder *builder, kiln_value *value) {
  const kiln_tensor *literal = kiln_literal(value);
  if (literal == NULL || literal->rank == 0 || !kiln_tensor_is_uniform(literal)) return value;
  return kiln_constant(builder, &(kiln_tensor){.dtype = literal->dtype, .data = literal->data});
}

/* The value without a broadcast of the constant size 1 along its first `axis_count` axes. A size
   that may be 1 only at run time keeps its broadcast. */
static kiln_value *narrowed(kiln_builder *builder, kiln_value *value, int axis_count) {
  const kiln_node *broadcast = kiln_produced_by(value, KILN_OP_BROADCAST);
  if (broadcast == NULL) return value;
  kiln_value *source = kiln_operand(broadcast, 0);
  if (kiln_rank(source) == 0 && axis_count == kiln_rank(value)) return source;
  kiln_shape shape = value->type.shape;
  for (int axis = 0; axis < axis_count; axis++) {
    if (kiln_rank(source) == 0 || kiln_size_is(kiln_dimension(source, axis), 1)) {
      shape.sizes[axis] = kiln_fixed_size(builder, 1);
    }
  }
  if (kiln_shape_equal(&shape, &value->type.shape)) return value;
  return kiln_broadcast(builder, source, &shape);
}

static kiln_value *sink_below(kiln_rewriter *rewriter, const kiln_node *node, int kept_axes) {
  enum { MAX_OPERANDS = 3 };
  kiln_builder *builder = rewriter->builder;
  kiln_value *operands[MAX_OPERANDS];
  bool is_narrower = false;
  for (int i = 0; i < node->operands.count; i++) {
    kiln_value *operand = kiln_operand(node, i);
    operands[i] = narrowed(builder, operand, kiln_rank(operand) - kept_axes);
    if (kept_axes == 0) operands[i] = as_scalar(builder, operands[i]);
    is_narrower = is_narrower || operands[i] != operand;
  }
  if (!is_narrower) return NULL;
  kiln_value *narrow = kiln_rebuild(rewriter, node, operands, node->attributes);
  return kiln_broadcast(builder, narrow, &node->results[0].type.shape);
}

static int next_wide_axis(const kiln_shape *shape, int axis) {
  while (axis < shape->rank && kiln_size_is(shape->sizes[axis], 1)) {
    axis++;
  }
  return axis;
}

/* Only for a reshape that adds and removes axes of size 1. */
static kiln_value *sink_below_reshape(kiln_builder *builder, const kiln_node *node,
                                      kiln_value *source) {
  const kiln_shape *before = &kiln_operand(node, 0)->type.shape;
  const kiln_shape *after = &node->attributes->shape;
  kiln_shape narrow = *after;
  int from = next_wide_axis(before, 0);
  for (int to = next_wide_axis(after, 0); to < after->rank; to = next_wide_axis(after, to + 1)) {
    if (from == before->rank || before->sizes[from] != after->sizes[to]) return NULL;
    narrow.sizes[to] = kiln_dimension(source, from);
    from = next_wide_axis(before, from + 1);
  }
  if (from < before->rank) return NULL;
  return kiln_broadcast(builder, kiln_reshape(builder, source, &narrow), after);
}

static kiln_value *sink_below_view(kiln_builder *builder, const kiln_node *node) {
  const kiln_node *broadcast = kiln_produced_by(kiln_operand(node, 0), KILN_OP_BROADCAST);
  if (broadcast == NULL) return NULL;
  kiln_value *source = kiln_operand(broadcast, 0);
  const kiln_shape *shape = &node->results[0].type.shape;
  if (kiln_rank(source) == 0) return kiln_broadcast(builder, source, shape);
  switch (node->op) {
    case KILN_OP_BROADCAST:
      return kiln_broadcast(builder, source, shape);
    case KILN_OP_TRANSPOSE:
      return kiln_broadcast(builder, kiln_transpose(builder, source, &node->attributes->axes),
                            shape);
    case KILN_OP_RESHAPE:
      return sink_below_reshape(builder, node, source);
    default:
      return NULL;
  }
}

kiln_value *kiln_simplify_broadcasts(kiln_rewriter *rewriter, kiln_node *node) {
  enum { MATRIX_AXES = 2 };
  /* Weights that happen to be uniform must fold to a constant, not to a broadcast. */
  if (kiln_folding_bytes(node) >= 0) return NULL;
  if (kiln_op_has(node->op, KILN_ELEMENTWISE)) return sink_below(rewriter, node, 0);
  if (node->op == KILN_OP_DOT) return sink_below(rewriter, node, MATRIX_AXES);
  return kiln_op_has(node->op, KILN_VIEW) ? sink_below_view(rewriter->builder, node) : NULL;
}
