/* Rules for scatters whose indices count along their axes, as exporters write `x[a:b, c] = y`. That
   one is a concat of the updates and of the slices around them, which compiles and fuses. */
#include "graph/fold/sizes.h"
#include "graph/passes/simplify.h"

/* A scatter may write in place, which beats copying more than this many times what it writes. */
enum { MAX_COPIED_PER_WRITTEN = 16, MAX_TRACED_NODES = 8 };
enum { FIRST_INDEX = 2 };

static kiln_value *without_broadcast(kiln_value *value) {
  return value->node->op == KILN_OP_BROADCAST ? kiln_operand(value->node, 0) : value;
}

/* The one axis whose size is not 1; the rank if there is none, and -1 if there are several. */
static int lone_wide_axis(const kiln_value *value) {
  int found = kiln_rank(value);
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    if (kiln_size_is(kiln_dimension(value, axis), 1)) continue;
    if (found < kiln_rank(value)) return -1;
    found = axis;
  }
  return found;
}

/* An index may be anything in a scatter that never runs, and arithmetic on it could overflow. */
static bool is_modest(const kiln_size *index) {
  return index != NULL && index->bounds.low >= -KILN_MAX_DIMENSION &&
         index->bounds.high <= KILN_MAX_DIMENSION;
}

static const kiln_size *first_of_known_run(kiln_builder *builder, const kiln_value *vector) {
  int count = kiln_small_count(vector);
  const kiln_size *first = count > 0 ? kiln_known_element(builder, vector, 0) : NULL;
  if (!is_modest(first)) return NULL;
  for (int i = 1; i < count; i++) {
    if (kiln_known_element(builder, vector, i) != kiln_size_plus(first, i)) return NULL;
  }
  return first;
}

/* The first element of a vector, along any axis, that counts up by 1; else NULL. */
static const kiln_size *first_of_run(kiln_builder *builder, const kiln_value *vector, int depth) {
  const kiln_node *node = vector->node;
  int axis = lone_wide_axis(vector);
  if (axis < 0 || depth == 0) return NULL;
  if (kiln_is_known(vector)) return first_of_known_run(builder, vector);
  if (node->op == KILN_OP_IOTA) {
    return node->attributes->axis == axis ? kiln_fixed_size(builder, 0) : NULL;
  }
  const kiln_size *shift = NULL;
  if (node->op == KILN_OP_RESHAPE) shift = kiln_fixed_size(builder, 0);
  if (node->op == KILN_OP_ADD && kiln_small_count(kiln_operand(node, 1)) == 1) {
    shift = kiln_known_element(builder, kiln_operand(node, 1), 0);
  }
  if (node->op == KILN_OP_SLICE && kiln_rank(vector) == 1 &&
      node->attributes->strides.items[0] == 1) {
    shift = node->attributes->offsets.sizes[0];
  }
  if (!is_modest(shift)) return NULL;
  const kiln_size *first = first_of_run(builder, kiln_operand(node, 0), depth - 1);
  return first == NULL ? NULL : kiln_size_add(first, shift);
}

/* The part of the data that is written. */
typedef struct box {
  const kiln_size *offsets[KILN_MAX_RANK];
  kiln_shape shape;
} box;

/* Narrows one axis of the box to what an index addresses. Indices must count along their own
   axes in order, so that the updates lie as the box does. */
static bool narrow_to_index(kiln_builder *builder, const kiln_node *scatter, int operand,
                            int *last_counted_axis, box *written) {
  int axis = (int)scatter->attributes->axis + operand - FIRST_INDEX;
  kiln_value *index = kiln_operand(scatter, operand);
  const kiln_value *vector = without_broadcast(index);
  const kiln_size *first = first_of_run(builder, vector, MAX_TRACED_NODES);
  if (first == NULL) return false;
  const kiln_size *count = kiln_fixed_size(builder, 1);
  int counted_axis = lone_wide_axis(vector);
  if (counted_axis < kiln_rank(vector)) {
    count = kiln_dimension(vector, counted_axis);
    if (counted_axis <= *last_counted_axis || count != kiln_dimension(index, counted_axis)) {
      return false;
    }
    *last_counted_axis = counted_axis;
  }
  const kiln_size *extent = written->shape.sizes[axis];
  if (!scatter->attributes->from_start && kiln_size_add(first, count)->bounds.high <= 0) {
    first = kiln_size_add(first, extent);
  }
  written->offsets[axis] = first;
  written->shape.sizes[axis] = count;
  return first->bounds.low >= 0 && kiln_size_is_at_most(kiln_size_add(first, count), extent);
}

/* Whether the scatter writes each element of a box once, and nothing else. */
static bool find_box(kiln_builder *builder, const kiln_node *scatter, box *out_box) {
  out_box->shape = scatter->results[0].type.shape;
  int last_counted_axis = -1;
  for (int i = FIRST_INDEX; i < scatter->operands.count; i++) {
    if (!narrow_to_index(builder, scatter, i, &last_counted_axis, out_box)) return false;
  }
  kiln_size_pool *sizes = kiln_builder_sizes(builder);
  return kiln_shape_count(sizes, &out_box->shape) ==
         kiln_shape_count(sizes, &kiln_operand(scatter, 1)->type.shape);
}

static bool is_worth_copying(kiln_builder *builder, const kiln_value *data, const box *written) {
  kiln_size_pool *sizes = kiln_builder_sizes(builder);
  const kiln_size *most_copied =
      kiln_size_times(kiln_shape_count(sizes, &written->shape), MAX_COPIED_PER_WRITTEN);
  return data->node->op != KILN_OP_READ &&
         kiln_size_is_at_most(kiln_shape_count(sizes, &data->type.shape), most_copied);
}

/* `data` has the box's sizes on the axes before `axis`. */
static kiln_value *splice(kiln_builder *builder, const kiln_node *scatter, const box *written,
                          kiln_value *data, int axis) {
  if (axis == kiln_rank(data)) {
    kiln_value *updates = kiln_reshape(builder, kiln_operand(scatter, 1), &written->shape);
    kiln_op combiner = scatter->attributes->combiner;
    return combiner == KILN_NO_OP ? updates : kiln_binary(builder, combiner, data, updates);
  }
  const kiln_size *count = written->shape.sizes[axis];
  if (count == kiln_dimension(data, axis)) return splice(builder, scatter, written, data, axis + 1);
  const kiln_size *start = written->offsets[axis];
  const kiln_size *end = kiln_size_add(start, count);
  const kiln_size *rest = kiln_size_subtract(kiln_dimension(data, axis), end);
  kiln_value *before = kiln_slice_axis(builder, data, axis, kiln_fixed_size(builder, 0), start, 1);
  kiln_value *inside = kiln_slice_axis(builder, data, axis, start, count, 1);
  inside = splice(builder, scatter, written, inside, axis + 1);
  kiln_value *parts[] = {before, inside, kiln_slice_axis(builder, data, axis, end, rest, 1)};
  return kiln_concat(builder, parts, KILN_COUNT_OF(parts), axis);
}

/* Whether the last of several indices counts through a whole row, along which the others repeat. */
static bool writes_whole_rows(kiln_builder *builder, const kiln_node *scatter) {
  int64_t axis = scatter->attributes->axis;
  int index_count = scatter->operands.count - FIRST_INDEX;
  const kiln_value *columns = without_broadcast(kiln_operand(scatter, scatter->operands.count - 1));
  int last = kiln_rank(columns) - 1;
  if (index_count < 2 || last < 0 || lone_wide_axis(columns) != last) return false;
  const kiln_size *first = first_of_run(builder, columns, MAX_TRACED_NODES);
  if (first == NULL || !kiln_size_is(first, 0)) return false;
  const kiln_size *width = kiln_dimension(scatter->results, axis + index_count - 1);
  if (kiln_dimension(columns, last) != width) return false;
  if (kiln_dimension(kiln_operand(scatter, 1), axis + last) != width) return false;
  for (int i = FIRST_INDEX; i < scatter->operands.count - 1; i++) {
    const kiln_value *index = without_broadcast(kiln_operand(scatter, i));
    if (kiln_rank(index) == 0 || !kiln_size_is(kiln_dimension(index, last), 1)) return false;
  }
  return true;
}

/* Drops that index. Graph networks add up their messages so, and rows are far faster. */
static kiln_value *scatter_rows(kiln_builder *builder, const kiln_node *scatter) {
  int axis = (int)scatter->attributes->axis;
  int index_count = scatter->operands.count - FIRST_INDEX - 1;
  kiln_value *updates = kiln_operand(scatter, 1);
  kiln_shape picks = {0};
  while (picks.rank < kiln_rank(kiln_operand(scatter, FIRST_INDEX)) - 1) {
    kiln_shape_append(&picks, kiln_dimension(updates, axis + picks.rank));
  }
  kiln_value *indices[KILN_MAX_RANK];
  for (int i = 0; i < index_count; i++) {
    kiln_value *index = without_broadcast(kiln_operand(scatter, FIRST_INDEX + i));
    kiln_shape shape = index->type.shape;
    shape.rank--;
    indices[i] = kiln_broadcast(builder, kiln_reshape(builder, index, &shape), &picks);
  }
  return kiln_scatter_with(builder, kiln_operand(scatter, 0), updates, indices, index_count,
                           scatter->attributes);
}

kiln_value *kiln_simplify_scatters(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_SCATTER) return NULL;
  kiln_builder *builder = rewriter->builder;
  kiln_value *data = kiln_operand(node, 0);
  box written = {0};
  if (find_box(builder, node, &written) && is_worth_copying(builder, data, &written)) {
    return splice(builder, node, &written, data, 0);
  }
  return writes_whole_rows(builder, node) ? scatter_rows(builder, node) : NULL;
}
