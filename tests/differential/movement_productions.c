#include "base/integer.h"
#include "tests/differential/generator.h"

static int pick_axis(generator *graph, const term *operand) {
  return pick(graph, 0, shape_of(operand)->rank - 1);
}

/* The shape with the axes from `begin` up to `end` replaced by `count` others. */
static kiln_shape spliced(const kiln_shape *shape, int begin, int end,
                          const kiln_size *const *sizes, int count) {
  kiln_shape result = *shape;
  result.rank = begin;
  for (int i = 0; i < count; i++) {
    kiln_shape_append(&result, sizes[i]);
  }
  for (int axis = end; axis < shape->rank; axis++) {
    kiln_shape_append(&result, shape->sizes[axis]);
  }
  return result;
}

/* Merges a run of axes, which may be empty, and may split it again elsewhere. */
term *reshape_production(generator *graph, term *operand) {
  const kiln_shape *shape = shape_of(operand);
  int begin = pick(graph, 0, shape->rank);
  int end = pick(graph, begin, (int)kiln_smaller(begin + 3, shape->rank));
  const kiln_size *merged = kiln_shape_product(&graph->module->sizes, shape, begin, end);
  const kiln_size *parts[] = {merged, merged};
  int count = kiln_size_is(merged, 1) && end > begin ? 0 : 1;
  for (int factor = pick(graph, 1, 8); factor > 1 && count == 1; factor--) {
    if (!kiln_size_is_multiple(merged, factor)) continue;
    int place = pick(graph, 0, 1);
    parts[place] = fixed(graph, factor);
    parts[1 - place] = kiln_size_floor_over(merged, factor);
    count = 2;
  }
  if (count == 1 && end - begin == 2 && one_in(graph, 3)) {
    parts[0] = shape->sizes[begin + 1];
    parts[1] = shape->sizes[begin];
    count = 2;
  }
  kiln_shape reshaped = spliced(shape, begin, end, parts, count);
  return make_term(graph, kiln_reshape(&graph->builder, operand->value, &reshaped), operand->known);
}

term *transpose_production(generator *graph, term *operand) {
  kiln_integers axes = {shape_of(operand)->rank};
  if (axes.count < 2) return NULL;
  for (int i = 0; i < axes.count; i++) {
    int other = pick(graph, 0, i);
    axes.items[i] = axes.items[other];
    axes.items[other] = i;
  }
  return make_term(graph, kiln_transpose(&graph->builder, operand->value, &axes), operand->known);
}

term *broadcast_production(generator *graph, term *operand) {
  kiln_shape shape = *shape_of(operand);
  if (shape.rank > 0 && dtype_of(operand) != KILN_BOOL && one_in(graph, 2)) {
    term *other = stretching_input(graph, dtype_of(operand), &shape, pick_axis(graph, operand));
    if (other == NULL) return NULL;
    other = make_term(graph, kiln_broadcast(&graph->builder, other->value, &shape), other->known);
    return apply_binary(graph, KILN_OP_ADD, operand, other);
  }
  if (shape.rank == 0) kiln_shape_append(&shape, fixed(graph, 1));
  for (int axis = 0; axis < shape.rank; axis++) {
    if (kiln_size_is(shape.sizes[axis], 1)) shape.sizes[axis] = pick_size(graph);
  }
  return make_term(graph, kiln_broadcast(&graph->builder, operand->value, &shape), operand->known);
}

term *slice_production(generator *graph, term *operand) {
  static const int64_t strides[] = {1, 1, 1, 2, 3, -1, -2};
  if (shape_of(operand)->rank == 0) return NULL;
  int axis = pick_axis(graph, operand);
  const kiln_size *extent = shape_of(operand)->sizes[axis];
  int64_t stride = RANDOM_ITEM(&graph->random, strides);
  const kiln_size *skipped =
      one_in(graph, 4) ? kiln_size_floor_over(extent, 2) : fixed(graph, pick(graph, 0, 2));
  const kiln_size *room = kiln_size_subtract(extent, skipped);
  const kiln_size *count =
      kiln_size_ceil_over(kiln_size_max(room, fixed(graph, 0)), stride < 0 ? -stride : stride);
  if (one_in(graph, 3)) count = kiln_size_min(count, pick_size(graph));
  if (most_of(graph, count) == 0 && !one_in(graph, 8)) return NULL;
  const kiln_size *offset = stride > 0 ? skipped : kiln_size_plus(room, -1);
  return make_term(graph,
                   kiln_slice_axis(&graph->builder, operand->value, axis, offset, count, stride),
                   operand->known);
}

term *pad_production(generator *graph, term *operand) {
  kiln_shape shape = *shape_of(operand);
  kiln_shape offsets = {shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) {
    int most = one_in(graph, 2) ? 0 : 3;
    offsets.sizes[axis] = one_in(graph, 12) ? pick_size(graph) : fixed(graph, pick(graph, 0, most));
    shape.sizes[axis] =
        kiln_size_plus(kiln_size_add(shape.sizes[axis], offsets.sizes[axis]), pick(graph, 0, most));
  }
  term *filler = one_in(graph, 2) ? number_like(graph, operand, 0)
                                  : term_of_type(graph, dtype_of(operand), &(kiln_shape){0});
  return make_term(graph,
                   kiln_pad(&graph->builder, operand->value, filler->value, &offsets, &shape),
                   bounds_of_either(operand->known, filler->known));
}

term *concat_production(generator *graph, term *operand) {
  enum { MOST_PARTS = 4 };
  if (shape_of(operand)->rank == 0) return NULL;
  int axis = pick_axis(graph, operand);
  int count = pick(graph, 2, MOST_PARTS);
  int own_place = pick(graph, 0, count - 1);
  kiln_value *parts[MOST_PARTS];
  bounds known = operand->known;
  for (int i = 0; i < count; i++) {
    kiln_shape shape = *shape_of(operand);
    if (one_in(graph, 2)) shape.sizes[axis] = pick_size(graph);
    term *part = i == own_place ? operand : term_of_type(graph, dtype_of(operand), &shape);
    if (one_in(graph, 4)) {
      part = apply_unary(graph, dtype_of(operand) == KILN_BOOL ? KILN_OP_NOT : KILN_OP_NEG, part);
    }
    if (part == NULL) return NULL;
    parts[i] = part->value;
    known = bounds_of_either(known, part->known);
  }
  return make_term(graph, kiln_concat(&graph->builder, parts, count, axis), known);
}

typedef struct indexing {
  int axis;
  int count;
  kiln_value *indices[2];
} indexing;

/* A remainder is in range whatever its sign. */
static bool pick_indices(generator *graph, const term *data, indexing *out_indexing) {
  if (shape_of(data)->rank == 0) return false;
  indexing picked = {pick_axis(graph, data), 1};
  if (picked.axis + 1 < shape_of(data)->rank && one_in(graph, 4)) picked.count = 2;
  kiln_shape shape = {pick(graph, 0, 2), {pick_size(graph), pick_size(graph)}};
  for (int i = 0; i < picked.count; i++) {
    const kiln_size *extent = shape_of(data)->sizes[picked.axis + i];
    kiln_dtype dtype = one_in(graph, 2) ? KILN_I32 : KILN_I64;
    term *numbers = partner_of_type(graph, dtype, &shape);
    if (numbers == NULL || least_of(graph, extent) == 0) return false;
    kiln_value *limit = kiln_sizes(&graph->builder, dtype, &(kiln_shape){0}, &extent);
    picked.indices[i] = kiln_rem(&graph->builder, numbers->value, limit);
  }
  *out_indexing = picked;
  return true;
}

static term *gather_at(generator *graph, term *data, const indexing *at) {
  return make_term(graph,
                   kiln_gather(&graph->builder, data->value, at->indices, at->count, at->axis),
                   data->known);
}

term *gather_production(generator *graph, term *operand) {
  indexing at;
  return pick_indices(graph, operand, &at) ? gather_at(graph, operand, &at) : NULL;
}

term *scatter_production(generator *graph, term *operand) {
  static const kiln_op combiners[] = {KILN_OP_ADD, KILN_OP_MIN, KILN_OP_MAX, KILN_OP_OR};
  kiln_dtype dtype = dtype_of(operand);
  indexing at;
  term *replaced = pick_indices(graph, operand, &at) ? gather_at(graph, operand, &at) : NULL;
  term *updates = replaced != NULL ? term_of_type(graph, dtype, shape_of(replaced)) : NULL;
  if (updates == NULL) return NULL;
  kiln_op combiner =
      one_in(graph, 2) ? KILN_NO_OP : pick_op(graph, dtype, combiners, KILN_COUNT_OF(combiners));
  bounds known = bounds_of_either(operand->known, updates->known);
  if (combiner == KILN_OP_ADD) {
    const kiln_size *count = kiln_shape_count(&graph->module->sizes, shape_of(updates));
    known = bounds_of_total(dtype, known, most_of(graph, count) + 1);
    if (known.error > 0) return NULL;
  }
  return make_term(graph,
                   kiln_scatter(&graph->builder, operand->value, updates->value, at.indices,
                                at.count, at.axis, combiner),
                   known);
}
