#include "import/stablehlo/slices.h"

#include "graph/fold/constants.h"
#include "graph/fold/sizes.h"
#include "import/decompose/indexing.h"

/* As i32 or i64, whichever can hold every position along the axis. */
static kiln_value *as_index(kiln_builder *builder, kiln_value *start, const kiln_size *extent) {
  kiln_dtype dtype = start->type.dtype;
  hlo_expect(kiln_dtype_is(dtype, KILN_KIND_INTEGER), "integers as indices");
  if (dtype == KILN_U64) {
    kiln_scalar highest = kiln_scalar_highest(KILN_I64);
    start = kiln_min(builder, start, kiln_scalar_constant(builder, dtype, highest));
  }
  bool is_narrow = dtype == KILN_I32 || kiln_dtype_bits(dtype) < kiln_dtype_bits(KILN_I32);
  bool fits = is_narrow && extent->bounds.high <= INT32_MAX;
  return kiln_cast(builder, start, fits ? KILN_I32 : KILN_I64);
}

/* Whether it is known that no start lies outside 0 to `room`. */
static bool is_inside(const kiln_value *start, const kiln_size *room) {
  if (start->node->op == KILN_OP_IOTA) {
    const kiln_size *count = kiln_dimension(start, start->node->attributes->axis);
    return kiln_size_is_at_most(kiln_size_plus(count, -1), room);
  }
  return kiln_lies_within(start, 0, (double)room->bounds.low);
}

void hlo_clamp_slices(kiln_builder *builder, hlo_slices *slices, const kiln_shape *shape,
                      kiln_value **out_was_inside) {
  hlo_expect(slices->window.rank == shape->rank, "a slice with a size for each axis");
  kiln_value *was_inside = NULL;
  for (int axis = 0; axis < shape->rank; axis++) {
    const kiln_size *room = kiln_size_subtract(shape->sizes[axis], slices->window.sizes[axis]);
    kiln_require(builder, slices->window.sizes[axis], KILN_AT_MOST, shape->sizes[axis],
                 "sizes of a slice and of its tensor");
    if (slices->starts[axis] == NULL) continue;
    kiln_value *start = as_index(builder, slices->starts[axis], shape->sizes[axis]);
    kiln_value *clamped = start;
    if (!is_inside(start, room)) {
      clamped = kiln_clamp_index(builder, start, kiln_size_plus(room, 1));
      kiln_value *stays = kiln_equal(builder, start, clamped);
      was_inside = was_inside == NULL ? stays : kiln_and(builder, was_inside, stays);
    }
    bool is_zero = kiln_size_is(room, 0) || kiln_holds_number(clamped, 0);
    slices->starts[axis] = is_zero ? NULL : clamped;
  }
  if (out_was_inside != NULL) *out_was_inside = was_inside;
}

/* The operands of a gather or scatter primitive. They address the axes from `begin` up to `end`,
   and have the shape [batch.., those sizes of the window there that are not 1..]. */
typedef struct addressing {
  int begin;
  int end;
  kiln_indices indices;
  kiln_shape shape;
} addressing;

static kiln_value *with_rank(kiln_builder *builder, kiln_value *value, int rank) {
  if (kiln_rank(value) == 0) return value;
  kiln_integers trailing = kiln_axis_range(kiln_rank(value), rank);
  return kiln_unsqueeze(builder, value, &trailing);
}

static kiln_value *coordinates(kiln_builder *builder, kiln_value *start, const kiln_size *size,
                               int window_axis, int rank) {
  kiln_dtype dtype = start == NULL ? KILN_I64 : start->type.dtype;
  if (start != NULL) start = with_rank(builder, start, rank);
  if (kiln_size_is(size, 1)) return start != NULL ? start : kiln_index_constant(builder, 0);
  return kiln_add_optional(builder, kiln_positions(builder, dtype, size, window_axis, rank), start);
}

static bool is_whole(const kiln_value *data, const hlo_slices *slices, int axis) {
  return slices->starts[axis] == NULL && slices->window.sizes[axis] == kiln_dimension(data, axis);
}

/* Axes that are whole at either end need no index, but one axis always gets one. */
static addressing address(kiln_builder *builder, const kiln_value *data, const hlo_slices *slices) {
  addressing result = {0, kiln_rank(data), .shape = slices->batch};
  while (result.end > 1 && is_whole(data, slices, result.end - 1)) {
    result.end--;
  }
  while (result.begin < result.end - 1 && is_whole(data, slices, result.begin)) {
    result.begin++;
  }
  int window_axes[KILN_MAX_RANK];
  for (int axis = result.begin; axis < result.end; axis++) {
    window_axes[axis] = result.shape.rank;
    const kiln_size *size = slices->window.sizes[axis];
    if (!kiln_size_is(size, 1)) kiln_shape_append(&result.shape, size);
  }
  for (int axis = result.begin; axis < result.end; axis++) {
    kiln_value *start = slices->starts[axis];
    /* One index has the whole batch, so that the result does too. */
    if (axis == result.end - 1 && slices->batch.rank > 0) {
      start = kiln_broadcast(builder, start != NULL ? start : kiln_index_constant(builder, 0),
                             &slices->batch);
    }
    result.indices.items[result.indices.count++] = coordinates(
        builder, start, slices->window.sizes[axis], window_axes[axis], result.shape.rank);
  }
  return result;
}

/* For [batch.., window..], the order that has the batch after the first `begin` of the window. */
static kiln_integers primitive_order(const hlo_slices *slices, int begin) {
  int batch_rank = slices->batch.rank;
  kiln_integers before = kiln_axis_range(batch_rank, batch_rank + begin);
  kiln_integers rest = hlo_other_axes(&before, batch_rank + slices->window.rank);
  return hlo_joined_axes(&before, &rest);
}

/* A view serves each axis on which all boxes start at one known place. */
static kiln_value *cut_known_axes(kiln_builder *builder, kiln_value *data, hlo_slices *slices) {
  for (int axis = 0; axis < kiln_rank(data); axis++) {
    const kiln_value *start = slices->starts[axis];
    const kiln_size *offset = start == NULL ? kiln_fixed_size(builder, 0) : NULL;
    if (start != NULL && kiln_small_count(start) == 1) {
      offset = kiln_known_element(builder, start, 0);
    }
    if (offset == NULL) continue;
    data = kiln_slice_axis(builder, data, axis, offset, slices->window.sizes[axis], 1);
    slices->starts[axis] = NULL;
  }
  return data;
}

kiln_value *hlo_read_slices(kiln_builder *builder, kiln_value *data, const hlo_slices *slices) {
  hlo_slices rest = *slices;
  data = cut_known_axes(builder, data, &rest);
  bool is_cut = true;
  for (int axis = 0; axis < kiln_rank(data); axis++) {
    is_cut = is_cut && rest.starts[axis] == NULL;
  }
  if (is_cut) {
    kiln_shape content = kiln_shape_splice(&rest.window, 0, 0, &rest.batch);
    return kiln_broadcast(builder, data, &content);
  }
  addressing picks = address(builder, data, &rest);
  kiln_value *picked =
      kiln_gather_with(builder, data, picks.indices.items, picks.indices.count,
                       &(kiln_attributes){.axis = picks.begin, .from_start = true});
  kiln_shape in_order = kiln_shape_splice(&rest.window, picks.begin, picks.begin, &rest.batch);
  kiln_integers order = primitive_order(&rest, picks.begin);
  return hlo_place_axes(builder, kiln_reshape(builder, picked, &in_order), &order);
}

/* A batch of one box, as that box. A loop compiles only if its scatters have scalar indices. */
static hlo_slices without_batch(kiln_builder *builder, const hlo_slices *slices) {
  hlo_slices single = {.window = slices->window};
  for (int axis = 0; axis < single.window.rank; axis++) {
    if (slices->starts[axis] == NULL) continue;
    single.starts[axis] = kiln_as_scalar(builder, slices->starts[axis]);
  }
  return single;
}

kiln_value *hlo_write_slices(kiln_builder *builder, kiln_value *data, const hlo_slices *slices,
                             kiln_value *content, kiln_op combiner) {
  if (slices->batch.rank == 1 && kiln_size_is(slices->batch.sizes[0], 1)) {
    hlo_slices single = without_batch(builder, slices);
    content = kiln_reshape(builder, content, &single.window);
    return hlo_write_slices(builder, data, &single, content, combiner);
  }
  if (kiln_rank(data) == 0) {
    hlo_slices raised = {slices->batch, {1, {kiln_fixed_size(builder, 1)}}};
    content = kiln_insert_axis(builder, content, kiln_rank(content));
    data = hlo_write_slices(builder, kiln_raise_rank(builder, data, 1), &raised, content, combiner);
    return kiln_as_scalar(builder, data);
  }
  addressing picks = address(builder, data, slices);
  kiln_integers order = primitive_order(slices, picks.begin);
  kiln_shape shape = kiln_shape_splice(&slices->window, picks.begin, picks.end, &picks.shape);
  kiln_value *updates = kiln_reshape(builder, kiln_transpose(builder, content, &order), &shape);
  kiln_attributes attributes = {.axis = picks.begin, .combiner = combiner, .from_start = true};
  return kiln_scatter_with(builder, data, updates, picks.indices.items, picks.indices.count,
                           &attributes);
}

kiln_value *hlo_dilate(kiln_builder *builder, kiln_value *value, int axis, const kiln_size *gap,
                       kiln_value *filler) {
  if (kiln_size_is(gap, 0)) return value;
  value = kiln_insert_axis(builder, value, axis + 1);
  kiln_shape offsets = kiln_zero_sizes(builder, kiln_rank(value));
  kiln_shape padded = value->type.shape;
  padded.sizes[axis + 1] = kiln_size_plus(gap, 1);
  value = kiln_pad(builder, value, filler, &offsets, &padded);
  value = kiln_merge_axes(builder, value, axis, axis + 2);
  const kiln_size *zero = kiln_fixed_size(builder, 0);
  const kiln_size *length = kiln_size_subtract(kiln_dimension(value, axis), gap);
  return kiln_slice_axis(builder, value, axis, zero, kiln_size_max(length, zero), 1);
}
