#include "lower/prepare/attention_operands.h"

#include "graph/fold/constants.h"
#include "graph/primitives.h"
#include "lower/strategy/graph_queries.h"

/* The axis before the matrices. */
static int head_axis(const kiln_value *value) {
  return kiln_rank(value) - 3;
}

/* Scales */

/* The product with a scalar that a value is, or is a view of; else NULL. The scalar is at most 1,
   so that it cannot make the queries overflow. */
static const kiln_node *find_scaling(const kiln_value *value) {
  const double least_scale = 1e-6;
  const kiln_node *node = value->node;
  if (kiln_op_has(node->op, KILN_VIEW)) return find_scaling(kiln_operand(node, 0));
  bool is_scaling = node->op == KILN_OP_MUL && kiln_rank(kiln_operand(node, 1)) == 0 &&
                    kiln_lies_within(kiln_operand(node, 1), least_scale, 1);
  return is_scaling ? node : NULL;
}

static kiln_value *without_scaling(kiln_builder *builder, const kiln_value *value) {
  const kiln_node *node = value->node;
  if (node->op == KILN_OP_MUL) return kiln_operand(node, 0);
  kiln_value *operand = without_scaling(builder, kiln_operand(node, 0));
  return kiln_build(builder, node->op, &operand, 1, node->attributes);
}

/* Repeated heads */

static bool swaps_matrices(const kiln_node *node) {
  if (node->op != KILN_OP_TRANSPOSE) return false;
  for (int axis = 0; axis <= head_axis(node->results); axis++) {
    if (node->attributes->axes.items[axis] != axis) return false;
  }
  return true;
}

/* How often each head is repeated, if the value is a reshape of [.., heads, repeats, matrix] and
   that is a broadcast of its repeats alone; else NULL. */
static const kiln_size *count_repeats(const kiln_value *value) {
  const kiln_node *node = value->node;
  if (swaps_matrices(node)) return count_repeats(kiln_operand(node, 0));
  int heads = head_axis(value);
  if (node->op != KILN_OP_RESHAPE || heads < 0) return NULL;
  const kiln_value *repeated = kiln_operand(node, 0);
  if (repeated->node->op != KILN_OP_BROADCAST) return NULL;
  const kiln_value *once = kiln_operand(repeated->node, 0);
  if (kiln_rank(once) != kiln_rank(value) + 1 || kiln_rank(once) == KILN_MAX_RANK) return NULL;
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    int own = axis <= heads ? axis : axis + 1;
    if (kiln_dimension(once, own) != kiln_dimension(repeated, own)) return NULL;
    if (axis != heads && kiln_dimension(once, own) != kiln_dimension(value, axis)) return NULL;
  }
  const kiln_size *repeats = kiln_dimension(repeated, heads + 1);
  bool is_known = kiln_size_is_constant(repeats, NULL) && repeats->bounds.low > 1;
  return is_known && kiln_size_is(kiln_dimension(once, heads + 1), 1) ? repeats : NULL;
}

static kiln_value *without_repeats(kiln_builder *builder, const kiln_value *value) {
  const kiln_node *node = value->node;
  if (node->op == KILN_OP_RESHAPE) return kiln_operand(kiln_operand(node, 0)->node, 0);
  kiln_value *once = without_repeats(builder, kiln_operand(node, 0));
  kiln_integers axes = {0};
  int heads = head_axis(value);
  for (int axis = 0; axis <= heads + 1; axis++) {
    kiln_integers_append(&axes, axis);
  }
  kiln_integers_append(&axes, node->attributes->axes.items[heads + 1] + 1);
  kiln_integers_append(&axes, node->attributes->axes.items[heads + 2] + 1);
  return kiln_transpose(builder, once, &axes);
}

kiln_value *kiln_split_like_heads(kiln_builder *builder, const kiln_attention_operands *operands,
                                  kiln_value *value) {
  if (operands->sharing_heads == NULL || kiln_rank(value) == 0) return value;
  int heads = head_axis(value);
  kiln_shape shape = value->type.shape;
  for (int axis = shape.rank++; axis > heads; axis--) {
    shape.sizes[axis] = shape.sizes[axis - 1];
  }
  if (!kiln_size_is(shape.sizes[heads], 1)) {
    shape.sizes[heads] = kiln_dimension(operands->keys, heads);
    shape.sizes[heads + 1] = operands->sharing_heads;
  }
  return kiln_reshape(builder, value, &shape);
}

kiln_attention_operands kiln_simplify_attention(kiln_builder *builder,
                                                kiln_attention_operands given) {
  const kiln_node *scaling = find_scaling(given.keys);
  if (scaling != NULL) {
    given.queries = kiln_mul(builder, given.queries, kiln_operand(scaling, 1));
    given.keys = without_scaling(builder, given.keys);
  }
  const kiln_size *repeats = count_repeats(given.keys);
  if (repeats == NULL || repeats != count_repeats(given.values)) return given;
  int heads = head_axis(given.keys);
  if (kiln_dimension(given.keys, heads) != kiln_dimension(given.values, heads)) return given;
  given.keys = without_repeats(builder, given.keys);
  given.values = without_repeats(builder, given.values);
  given.sharing_heads = repeats;
  given.queries = kiln_split_like_heads(builder, &given, given.queries);
  return given;
}
