/* `reduce_window`, which is how JAX writes both pooling and running sums, and its gradient. */
#include "import/stablehlo/ops/windows.h"

#include "import/decompose/indexing.h"
#include "import/stablehlo/ops.h"
#include "import/stablehlo/ops/reductions.h"
#include "import/stablehlo/ops/scatter.h"
#include "import/stablehlo/tree.h"

/* Each list has an entry for every axis of the tensor. */
typedef struct window {
  kiln_shape taps;
  kiln_shape strides;
  kiln_shape dilations;
  kiln_shape before;
  kiln_shape after;
} window;

void hlo_read_padding(const hlo_node *node, int position, int rank, kiln_shape *out_before,
                      kiln_shape *out_after) {
  kiln_builder *builder = &node->region->builder;
  kiln_size_list pairs = kiln_value_as_sizes(
      builder, hlo_attribute_or_operand(node, "padding", position), -KILN_MAX_TENSOR_BYTES);
  hlo_expect(pairs.count == 2 * rank, "padding for both ends of each axis");
  *out_before = *out_after = (kiln_shape){0};
  for (int axis = 0; axis < rank; axis++) {
    kiln_shape_append(out_before, pairs.items[2 * axis]);
    kiln_shape_append(out_after, pairs.items[2 * axis + 1]);
  }
}

const kiln_size *hlo_window_count(const kiln_size *padded, const kiln_size *taps,
                                  const kiln_size *stride, const kiln_size *dilation) {
  const kiln_size *reach =
      kiln_size_plus(kiln_size_multiply(kiln_size_plus(taps, -1), dilation), 1);
  const kiln_size *room = kiln_size_subtract(padded, reach);
  const kiln_size *count = kiln_size_plus(kiln_size_floor_divide(room, stride), 1);
  return kiln_size_max(count, kiln_size_constant(padded->pool, 0));
}

static const kiln_size *count_along(const window *sliding, const kiln_value *x, int axis) {
  const kiln_size *margins = kiln_size_add(sliding->before.sizes[axis], sliding->after.sizes[axis]);
  return hlo_window_count(kiln_size_add(kiln_dimension(x, axis), margins),
                          sliding->taps.sizes[axis], sliding->strides.sizes[axis],
                          sliding->dilations.sizes[axis]);
}

/* The axes along which the window does anything. */
static kiln_integers sliding_axes(const window *sliding) {
  kiln_integers axes = {0};
  for (int axis = 0; axis < sliding->taps.rank; axis++) {
    bool is_still = kiln_size_is(sliding->taps.sizes[axis], 1) &&
                    kiln_size_is(sliding->strides.sizes[axis], 1) &&
                    kiln_size_is(sliding->before.sizes[axis], 0) &&
                    kiln_size_is(sliding->after.sizes[axis], 0);
    if (!is_still) kiln_integers_append(&axes, axis);
  }
  return axes;
}

/* Gives [windows.., taps], with the taps of each window in row-major order. */
static kiln_value *unfold(kiln_builder *builder, const window *sliding, kiln_value *x,
                          kiln_value *filler) {
  int rank = kiln_rank(x);
  kiln_value *taps =
      kiln_pad_by(builder, x, &sliding->before, &sliding->after, KILN_PAD_CONSTANT, filler);
  taps = kiln_insert_axis(builder, taps, rank);
  kiln_integers axes = sliding_axes(sliding);
  for (int i = 0; i < axes.count; i++) {
    int axis = (int)axes.items[i];
    kiln_value *starts =
        kiln_mul(builder, kiln_positions(builder, KILN_I64, count_along(sliding, x, axis), 0, 2),
                 kiln_size_value(builder, sliding->strides.sizes[axis], KILN_I64));
    kiln_value *offsets =
        kiln_mul(builder, kiln_positions(builder, KILN_I64, sliding->taps.sizes[axis], 1, 2),
                 kiln_size_value(builder, sliding->dilations.sizes[axis], KILN_I64));
    kiln_value *positions = kiln_add(builder, starts, offsets);
    taps = kiln_move_axis(builder, kiln_gather(builder, taps, &positions, 1, axis), axis + 1,
                          rank + 1);
    taps = kiln_merge_axes(builder, taps, rank, rank + 2);
  }
  return taps;
}

/* Running results */

/* Whether each window holds all elements up to its own along one axis, or from its own on. */
static bool is_running(const window *sliding, const kiln_value *x, int *out_axis,
                       bool *out_reverse) {
  kiln_integers axes = sliding_axes(sliding);
  if (axes.count != 1) return false;
  int axis = *out_axis = (int)axes.items[0];
  const kiln_size *length = kiln_dimension(x, axis);
  *out_reverse = kiln_size_is(sliding->before.sizes[axis], 0);
  const kiln_size *margin = (*out_reverse ? sliding->after : sliding->before).sizes[axis];
  return sliding->taps.sizes[axis] == length && margin == kiln_size_plus(length, -1) &&
         (*out_reverse || kiln_size_is(sliding->after.sizes[axis], 0)) &&
         kiln_size_is(sliding->strides.sizes[axis], 1) &&
         kiln_size_is(sliding->dilations.sizes[axis], 1);
}

/* Pooling */

static bool append_step(kiln_integers *steps, const kiln_size *size) {
  int64_t step;
  if (!kiln_size_is_constant(size, &step)) return false;
  kiln_integers_append(steps, step);
  return true;
}

/* NULL if the primitive cannot serve. It has one axis before those that slide, and one after. */
static kiln_value *pool(kiln_builder *builder, const window *sliding, kiln_value *x,
                        kiln_op combiner) {
  kiln_integers axes = sliding_axes(sliding);
  if (axes.count == 0) return x;
  kiln_attributes attributes = {.combiner = combiner};
  for (int i = 0; i < axes.count; i++) {
    int axis = (int)axes.items[i];
    if (!append_step(&attributes.window, sliding->taps.sizes[axis]) ||
        !append_step(&attributes.strides, sliding->strides.sizes[axis]) ||
        !append_step(&attributes.dilations, sliding->dilations.sizes[axis])) {
      return NULL;
    }
    kiln_shape_append(&attributes.offsets, sliding->before.sizes[axis]);
    kiln_shape_append(&attributes.shape, count_along(sliding, x, axis));
  }
  int rank = kiln_rank(x);
  kiln_integers batch = kiln_axis_range(0, axes.items[0] > 0);
  kiln_integers leading = hlo_joined_axes(&batch, &axes);
  kiln_integers channels = hlo_other_axes(&leading, rank);
  kiln_integers order = hlo_joined_axes(&leading, &channels);
  x = kiln_transpose(builder, x, &order);
  kiln_shape shape =
      kiln_shape_splice(&x->type.shape, batch.count, leading.count, &attributes.shape);
  x = kiln_merge_axes(builder, kiln_merge_axes(builder, x, leading.count, rank), 0, batch.count);
  x = kiln_build(builder, KILN_OP_REDUCE_WINDOW, &x, 1, &attributes);
  return hlo_place_axes(builder, kiln_reshape(builder, x, &shape), &order);
}

static kiln_value *reduce_plainly(kiln_builder *builder, kiln_op combiner, const window *sliding,
                                  kiln_value *x, kiln_value *filler) {
  int axis;
  bool reverse;
  if (is_running(sliding, x, &axis, &reverse)) {
    return kiln_accumulate(builder, combiner, x, axis, false, reverse);
  }
  kiln_value *pooled = pool(builder, sliding, x, combiner);
  if (pooled != NULL) return pooled;
  kiln_integers last = {1, {kiln_rank(x)}};
  kiln_value *taps = unfold(builder, sliding, x, filler);
  return kiln_squeeze(builder, kiln_reduce(builder, combiner, taps, &last), &last);
}

static kiln_value_list reduce_by_body(kiln_region_builder *region, const hlo_reduction *reduction,
                                      const window *sliding) {
  kiln_value_list tensors = reduction->tensors;
  int axis;
  bool reverse;
  if (is_running(sliding, tensors.items[0], &axis, &reverse)) {
    tensors = hlo_scan_by_doubling(reduction->body, region, tensors, axis, reverse);
    return hlo_apply_to_pairs(reduction->body, region, reduction->initial, tensors);
  }
  for (int i = 0; i < tensors.count; i++) {
    tensors.items[i] =
        unfold(&region->builder, sliding, tensors.items[i], reduction->initial.items[i]);
  }
  return hlo_reduce_from(reduction->body, region, reduction->initial, tensors);
}

/* What stands in padding and in the gaps of a dilated tensor. XLA skips those places, so the first
   value counts only once. Of any other body, the first value is taken for the identity. */
static kiln_value *filler_for(kiln_builder *builder, const hlo_reduction *reduction, int position) {
  kiln_value *initial = reduction->initial.items[position];
  if (reduction->combiner == KILN_NO_OP) return initial;
  kiln_dtype dtype = initial->type.dtype;
  return kiln_scalar_constant(builder, dtype, kiln_op_identity(reduction->combiner, dtype));
}

/* The dynamic form has these lists as its last operands. */
enum { TAPS, STRIDES, BASE_DILATIONS, DILATIONS, PADDING, LIST_COUNT };

static kiln_value *reduce_windows(kiln_builder *builder, hlo_node *node, const hlo_block *body,
                                  int first_list) {
  hlo_reduction reduction = hlo_read_reduction(node, body, first_list / 2);
  int rank = kiln_rank(reduction.tensors.items[0]);
  window sliding = {hlo_sizes(node, "window_dimensions", first_list + TAPS, rank, 1),
                    hlo_sizes(node, "window_strides", first_list + STRIDES, rank, 1),
                    hlo_sizes(node, "window_dilations", first_list + DILATIONS, rank, 1)};
  hlo_read_padding(node, first_list + PADDING, rank, &sliding.before, &sliding.after);
  kiln_shape spread = hlo_sizes(node, "base_dilations", first_list + BASE_DILATIONS, rank, 1);
  kiln_value **tensors = reduction.tensors.items;
  for (int i = 0; i < reduction.tensors.count; i++) {
    for (int axis = 0; axis < rank; axis++) {
      const kiln_size *gap = kiln_size_plus(spread.sizes[axis], -1);
      tensors[i] = hlo_dilate(builder, tensors[i], axis, gap, filler_for(builder, &reduction, i));
    }
  }
  if (reduction.combiner != KILN_NO_OP) {
    kiln_value *totals = reduce_plainly(builder, reduction.combiner, &sliding, tensors[0],
                                        filler_for(builder, &reduction, 0));
    return hlo_with_initial(builder, &reduction, totals);
  }
  node->results = reduce_by_body(node->region, &reduction, &sliding);
  return NULL;
}

static kiln_value *reduce_window(kiln_builder *builder, hlo_node *node) {
  return reduce_windows(builder, node, hlo_region(node, 0), node->operands.count);
}

static kiln_value *dynamic_reduce_window(kiln_builder *builder, hlo_node *node) {
  return reduce_windows(builder, node, hlo_callee(node), node->operands.count - LIST_COUNT);
}

/* Selecting and scattering */

/* Each side is a value and its row-major position, which is negative for padding. */
static kiln_value_list keep_selected(const hlo_body *select, kiln_region_builder *region,
                                     kiln_value_list left, kiln_value_list right) {
  kiln_builder *builder = &region->builder;
  kiln_value_list values = {(kiln_value *[]){left.items[0], right.items[0]}, 2};
  kiln_value *prefers_left = hlo_apply(select, region, values).items[0];
  kiln_value *has_left =
      kiln_not(builder, kiln_with_number(builder, KILN_OP_LESS, left.items[1], 0));
  kiln_value *lacks_right = kiln_with_number(builder, KILN_OP_LESS, right.items[1], 0);
  kiln_value *keeps_left = kiln_or(builder, lacks_right, kiln_and(builder, has_left, prefers_left));
  kiln_value_list kept = {0};
  for (int i = 0; i < left.count; i++) {
    KILN_APPEND(kiln_scratch(builder), &kept,
                kiln_select(builder, keeps_left, left.items[i], right.items[i]));
  }
  return kept;
}

static kiln_value *select_in_windows(kiln_builder *builder, const hlo_node *node, kiln_value *x) {
  int rank = kiln_rank(x);
  int no_operand = node->operands.count;
  window sliding = {hlo_sizes(node, "window_dimensions", no_operand, rank, 1),
                    hlo_sizes(node, "window_strides", no_operand, rank, 1)};
  while (sliding.dilations.rank < rank) {
    kiln_shape_append(&sliding.dilations, kiln_fixed_size(builder, 1));
  }
  hlo_read_padding(node, no_operand, rank, &sliding.before, &sliding.after);
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), &x->type.shape);
  kiln_dtype dtype = count->bounds.high <= INT32_MAX ? KILN_I32 : KILN_I64;
  kiln_value *positions =
      kiln_reshape(builder, kiln_positions(builder, dtype, count, 0, 1), &x->type.shape);
  kiln_value *taps[] = {
      unfold(builder, &sliding, x, NULL),
      unfold(builder, &sliding, positions, kiln_number_like(builder, positions, -1))};
  const hlo_body *select = hlo_read_body(node, hlo_region(node, 0), 2, 1);
  return hlo_reduce_by_tree(select, keep_selected, node->region, (kiln_value_list){taps, 2})
      .items[1];
}

static kiln_value *select_and_scatter(kiln_builder *builder, hlo_node *node) {
  kiln_value *x = hlo_operand(node, 0);
  kiln_value *chosen = select_in_windows(builder, node, x);
  hlo_slices slices = {chosen->type.shape, {1, {kiln_fixed_size(builder, 1)}}, {chosen}};
  kiln_value *updates = hlo_with_shape(builder, hlo_operand(node, 1), &slices.batch);
  updates = kiln_insert_axis(builder, updates, kiln_rank(updates));
  kiln_value *flat =
      kiln_flatten(builder, kiln_broadcast(builder, hlo_operand(node, 2), &x->type.shape));
  const hlo_body *combine = hlo_read_body(node, hlo_region(node, 1), 2, 1);
  kiln_value_list results = hlo_scatter(combine, node->region, (kiln_value_list){&flat, 1}, slices,
                                        (kiln_value_list){&updates, 1}, false);
  return kiln_reshape(builder, results.items[0], &x->type.shape);
}

const hlo_op hlo_windows_ops[] = {
    {"reduce_window",
     reduce_window,
     {"base_dilations padding window_dilations window_dimensions window_strides"}},
    {"@stablehlo.dynamic_reduce_window", dynamic_reduce_window},
    {"select_and_scatter", select_and_scatter, {"padding window_dimensions window_strides"}},
    {NULL},
};
