#include "import/common/shapes.h"

#include <inttypes.h>

#include "graph/fold/constants.h"

int kiln_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    kiln_raise(KILN_INVALID_MODEL, "axis %" PRId64 " does not fit rank %d", axis, rank);
  }
  return (int)(axis < 0 ? axis + rank : axis);
}

kiln_integers kiln_axes(const kiln_integers *axes, int rank) {
  kiln_integers result = {0};
  for (int i = 0; i < axes->count; i++) {
    int axis = kiln_axis(axes->items[i], rank);
    if (kiln_integers_contain(&result, axis)) {
      kiln_raise(KILN_INVALID_MODEL, "axis %d is listed twice", axis);
    }
    kiln_integers_append(&result, axis);
  }
  return result;
}

kiln_integers kiln_axis_range(int begin, int end) {
  kiln_integers axes = {0};
  for (int axis = begin; axis < end; axis++) {
    kiln_integers_append(&axes, axis);
  }
  return axes;
}

static void append_sizes(kiln_shape *shape, const kiln_shape *source, int begin, int end) {
  for (int axis = begin; axis < end; axis++) {
    kiln_shape_append(shape, source->sizes[axis]);
  }
}

kiln_shape kiln_shape_splice(const kiln_shape *shape, int begin, int end,
                             const kiln_shape *middle) {
  kiln_shape result = {0};
  append_sizes(&result, shape, 0, begin);
  append_sizes(&result, middle, 0, middle->rank);
  append_sizes(&result, shape, end, shape->rank);
  return result;
}

void kiln_expect_rank(const kiln_value *value, int rank, const char *subject) {
  if (kiln_rank(value) == rank) return;
  kiln_raise(KILN_INVALID_MODEL, "%s must have rank %d, but has rank %d", subject, rank,
             kiln_rank(value));
}

void kiln_expect_floats(const kiln_value *value) {
  if (kiln_dtype_is(value->type.dtype, KILN_KIND_FLOAT)) return;
  kiln_raise(KILN_INVALID_MODEL, "expected floats, but got %s", kiln_dtype_name(value->type.dtype));
}

void kiln_assert(kiln_builder *builder, kiln_value *condition, const char *message) {
  if (kiln_lies_within(condition, 1, 1)) return;
  kiln_build(builder, KILN_OP_ASSERT, &condition, 1, &(kiln_attributes){message});
}

kiln_value *kiln_index_constant(kiln_builder *builder, int64_t index) {
  return kiln_scalar_constant(builder, KILN_I64, (kiln_scalar){.integer = index});
}

kiln_value *kiln_bool_constant(kiln_builder *builder, bool truth) {
  return kiln_scalar_constant(builder, KILN_BOOL, (kiln_scalar){.integer = truth});
}

kiln_value *kiln_zeros(kiln_builder *builder, kiln_dtype dtype, const kiln_shape *shape) {
  kiln_value *zero = kiln_scalar_constant(builder, dtype, kiln_scalar_of(dtype, 0));
  return kiln_broadcast(builder, zero, shape);
}

kiln_value *kiln_widen(kiln_builder *builder, kiln_value *value) {
  return kiln_cast(builder, value, kiln_dtype_computed(value->type.dtype));
}

kiln_value *kiln_size_value(kiln_builder *builder, const kiln_size *size, kiln_dtype dtype) {
  return kiln_cast(builder, kiln_sizes(builder, KILN_I64, &(kiln_shape){0}, &size), dtype);
}

kiln_value *kiln_shape_value(kiln_builder *builder, const kiln_shape *shape) {
  kiln_shape vector = {1, {kiln_fixed_size(builder, shape->rank)}};
  return kiln_sizes(builder, KILN_I64, &vector, shape->sizes);
}

const kiln_size *kiln_value_as_size(kiln_builder *builder, kiln_value *value, int64_t lowest) {
  return kiln_value_as_sizes(builder, kiln_as_scalar(builder, value), lowest).items[0];
}

kiln_shape kiln_value_as_shape(kiln_builder *builder, kiln_value *value, int64_t lowest) {
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), &value->type.shape);
  if (count->bounds.low > KILN_MAX_RANK) {
    kiln_raise(KILN_UNSUPPORTED, "a tensor has more than %d axes", KILN_MAX_RANK);
  }
  kiln_size_list sizes = kiln_value_as_sizes(builder, value, lowest);
  kiln_shape shape = {0};
  for (int i = 0; i < sizes.count; i++) {
    kiln_shape_append(&shape, sizes.items[i]);
  }
  return shape;
}

static kiln_shape lone_axis(kiln_builder *builder, const kiln_size *count, int axis, int rank) {
  kiln_shape shape = {0};
  while (shape.rank < rank) {
    kiln_shape_append(&shape, shape.rank == axis ? count : kiln_fixed_size(builder, 1));
  }
  return shape;
}

kiln_value *kiln_positions(kiln_builder *builder, kiln_dtype dtype, const kiln_size *count,
                           int axis, int rank) {
  kiln_shape shape = lone_axis(builder, count, axis, rank);
  return kiln_iota(builder, dtype, &shape, axis);
}

kiln_value *kiln_along_axis(kiln_builder *builder, kiln_value *vector, int axis, int rank) {
  if (kiln_rank(vector) == 0) return vector;
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(builder), &vector->type.shape);
  kiln_shape shape = lone_axis(builder, count, axis, rank);
  return kiln_reshape(builder, vector, &shape);
}

kiln_value *kiln_as_scalar(kiln_builder *builder, kiln_value *value) {
  return kiln_reshape(builder, value, &(kiln_shape){0});
}

kiln_value *kiln_flatten(kiln_builder *builder, kiln_value *value) {
  return kiln_merge_axes(builder, value, 0, kiln_rank(value));
}

kiln_value *kiln_merge_axes(kiln_builder *builder, kiln_value *value, int begin, int end) {
  const kiln_shape *shape = &value->type.shape;
  kiln_shape merged = {1, {kiln_shape_product(kiln_builder_sizes(builder), shape, begin, end)}};
  merged = kiln_shape_splice(shape, begin, end, &merged);
  return kiln_reshape(builder, value, &merged);
}

kiln_value *kiln_split_axis(kiln_builder *builder, kiln_value *value, int axis,
                            const kiln_size *count) {
  kiln_shape parts = {2, {count, kiln_size_floor_divide(kiln_dimension(value, axis), count)}};
  parts = kiln_shape_splice(&value->type.shape, axis, axis + 1, &parts);
  return kiln_reshape(builder, value, &parts);
}

kiln_value *kiln_reshape_inferring(kiln_builder *builder, kiln_value *value,
                                   const kiln_shape *shape) {
  kiln_size_pool *sizes = kiln_builder_sizes(builder);
  kiln_shape result = *shape;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (!kiln_size_is(shape->sizes[axis], -1)) continue;
    result.sizes[axis] = kiln_fixed_size(builder, 1);
    result.sizes[axis] = kiln_size_floor_divide(kiln_shape_count(sizes, &value->type.shape),
                                                kiln_shape_count(sizes, &result));
    break;
  }
  return kiln_reshape(builder, value, &result);
}

kiln_value *kiln_squeeze(kiln_builder *builder, kiln_value *value, const kiln_integers *axes) {
  kiln_shape shape = {0};
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    const kiln_size *size = kiln_dimension(value, axis);
    if (kiln_integers_contain(axes, axis)) {
      kiln_require(builder, size, KILN_EQUALS, kiln_fixed_size(builder, 1), "a squeezed size");
    } else {
      kiln_shape_append(&shape, size);
    }
  }
  return kiln_reshape(builder, value, &shape);
}

kiln_value *kiln_unsqueeze(kiln_builder *builder, kiln_value *value, const kiln_integers *axes) {
  kiln_integers added = kiln_axes(axes, kiln_rank(value) + axes->count);
  kiln_shape shape = {0};
  int kept = 0;
  while (shape.rank < kiln_rank(value) + added.count) {
    bool is_added = kiln_integers_contain(&added, shape.rank);
    kiln_shape_append(&shape,
                      is_added ? kiln_fixed_size(builder, 1) : kiln_dimension(value, kept++));
  }
  return kiln_reshape(builder, value, &shape);
}

kiln_value *kiln_insert_axis(kiln_builder *builder, kiln_value *value, int axis) {
  return kiln_unsqueeze(builder, value, &(kiln_integers){1, {axis}});
}

kiln_value *kiln_move_axis(kiln_builder *builder, kiln_value *value, int from, int to) {
  kiln_integers axes = {0};
  int next = 0;
  while (axes.count < kiln_rank(value)) {
    if (next == from) next++;
    kiln_integers_append(&axes, axes.count == to ? from : next++);
  }
  return kiln_transpose(builder, value, &axes);
}

kiln_value *kiln_reverse(kiln_builder *builder, kiln_value *value, int axis) {
  const kiln_size *count = kiln_dimension(value, axis);
  return kiln_slice_axis(builder, value, axis, kiln_size_plus(count, -1), count, -1);
}

/* A sum of many different sizes would be too complex, so the parts are joined in groups, and each
   group's length gets a name. */
kiln_value *kiln_join(kiln_builder *builder, kiln_value *const *parts, int count, int axis) {
  enum { MAX_GROUP_TERMS = 16 };
  const kiln_size *zero = kiln_fixed_size(builder, 0);
  const kiln_size *length = zero;
  kiln_value_list groups = {0};
  int first = 0;
  for (int i = 0; i < count; i++) {
    kiln_expect_rank(parts[i], kiln_rank(parts[0]), "each part of a concatenation");
    length = kiln_size_add(length, kiln_dimension(parts[i], axis));
    if (length->term_count < MAX_GROUP_TERMS || i == count - 1) continue;
    kiln_value *group = kiln_concat(builder, parts + first, i + 1 - first, axis);
    KILN_APPEND(kiln_scratch(builder), &groups,
                kiln_slice_axis(builder, group, axis, zero, kiln_name_size(builder, length), 1));
    first = i + 1;
    length = zero;
  }
  kiln_value *rest =
      count - first == 1 ? parts[first] : kiln_concat(builder, parts + first, count - first, axis);
  if (groups.count == 0) return rest;
  KILN_APPEND(kiln_scratch(builder), &groups, rest);
  return kiln_join(builder, groups.items, groups.count, axis);
}

kiln_value *kiln_splice(kiln_builder *builder, kiln_value *value, const kiln_size *begin,
                        const kiln_size *end, kiln_value *added) {
  const kiln_size *count = kiln_dimension(value, 0);
  kiln_value *parts[3] = {
      kiln_slice_axis(builder, value, 0, kiln_fixed_size(builder, 0), begin, 1)};
  int part_count = 1;
  if (added != NULL) parts[part_count++] = added;
  if (end != count) {
    parts[part_count++] =
        kiln_slice_axis(builder, value, 0, end, kiln_size_subtract(count, end), 1);
  }
  return kiln_concat(builder, parts, part_count, 0);
}

kiln_value *kiln_stack(kiln_builder *builder, kiln_value *const *parts, int count, int axis) {
  kiln_value **raised = KILN_NEW_ARRAY(kiln_scratch(builder), kiln_value *, count);
  for (int i = 0; i < count; i++) {
    raised[i] = kiln_insert_axis(builder, parts[i], axis);
  }
  return count == 1 ? raised[0] : kiln_concat(builder, raised, count, axis);
}

kiln_value *kiln_part(kiln_builder *builder, kiln_value *value, int axis, int position, int count) {
  const kiln_size *size = kiln_size_floor_over(kiln_dimension(value, axis), count);
  kiln_require(builder, kiln_dimension(value, axis), KILN_EQUALS, kiln_size_times(size, count),
               "size of an axis that is split evenly");
  return kiln_slice_axis(builder, value, axis, kiln_size_times(size, position), size, 1);
}

kiln_value *kiln_entry(kiln_builder *builder, kiln_value *value, int axis, int position,
                       int count) {
  axis = kiln_axis(axis, kiln_rank(value));
  return kiln_squeeze(builder, kiln_part(builder, value, axis, position, count),
                      &(kiln_integers){1, {axis}});
}

kiln_value_list kiln_split(kiln_builder *builder, kiln_value *value, int axis,
                           kiln_size_list lengths) {
  kiln_value_list parts = {0};
  const kiln_size *offset = kiln_fixed_size(builder, 0);
  for (int i = 0; i < lengths.count; i++) {
    KILN_APPEND(kiln_scratch(builder), &parts,
                kiln_slice_axis(builder, value, axis, offset, lengths.items[i], 1));
    offset = kiln_size_add(offset, lengths.items[i]);
  }
  kiln_require(builder, offset, KILN_EQUALS, kiln_dimension(value, axis),
               "total length of the parts");
  return parts;
}

kiln_size_list kiln_chunk_lengths(kiln_builder *builder, const kiln_size *size,
                                  const kiln_size *length, int count) {
  kiln_size_list lengths = {0};
  for (int i = 0; i < count; i++) {
    KILN_APPEND(kiln_scratch(builder), &lengths,
                i < count - 1 ? length : kiln_size_subtract(size, kiln_size_times(length, i)));
  }
  return lengths;
}

kiln_value *kiln_expand(kiln_builder *builder, kiln_value *value, const kiln_shape *shape) {
  if (kiln_rank(value) == 0) return kiln_broadcast(builder, value, shape);
  value = kiln_raise_rank(builder, value, shape->rank);
  kiln_shape joined = value->type.shape;
  for (int i = 0; i < shape->rank; i++) {
    const kiln_size **size = &joined.sizes[joined.rank - shape->rank + i];
    *size = kiln_size_broadcast(*size, shape->sizes[i]);
    kiln_require(builder, shape->sizes[i], KILN_BROADCASTS_TO, *size, "broadcast sizes");
  }
  return kiln_broadcast(builder, value, &joined);
}

/* Exact, and known at import if the three are. A step of 0 gives no elements. */
static const kiln_size *integer_range_count(kiln_builder *builder, kiln_value *start,
                                            kiln_value *limit, kiln_value *step) {
  /* The lowering guesses that a symbol is positive, so this must not be the distance backwards. */
  const kiln_size *distance =
      kiln_value_as_size(builder, kiln_sub(builder, limit, start), INT64_MIN);
  const kiln_size *stride = kiln_value_as_size(builder, step, INT64_MIN);
  const kiln_size *count =
      kiln_size_times(kiln_size_floor_divide(kiln_size_times(distance, -1), stride), -1);
  return kiln_size_max(count, kiln_fixed_size(builder, 0));
}

static const kiln_size *float_range_count(kiln_builder *builder, kiln_value *start,
                                          kiln_value *limit, kiln_value *step) {
  kiln_value *distance = kiln_cast(builder, kiln_sub(builder, limit, start), KILN_F64);
  kiln_value *steps = kiln_div(builder, distance, kiln_cast(builder, step, KILN_F64));
  kiln_value *count = kiln_cast(builder, kiln_ceil(builder, steps), KILN_I64);
  count = kiln_max(builder, count, kiln_index_constant(builder, 0));
  return kiln_value_as_size(builder, count, 0);
}

kiln_value *kiln_range(kiln_builder *builder, kiln_value *start, kiln_value *limit,
                       kiln_value *step) {
  kiln_dtype dtype = start->type.dtype;
  const kiln_size *count = kiln_dtype_is(dtype, KILN_KIND_FLOAT)
                               ? float_range_count(builder, start, limit, step)
                               : integer_range_count(builder, kiln_cast(builder, start, KILN_I64),
                                                     kiln_cast(builder, limit, KILN_I64),
                                                     kiln_cast(builder, step, KILN_I64));
  kiln_value *positions = kiln_positions(builder, dtype, count, 0, 1);
  if (!kiln_holds_number(step, 1)) positions = kiln_mul(builder, positions, step);
  return kiln_holds_number(start, 0) ? positions : kiln_add(builder, positions, start);
}

bool kiln_holds_number(const kiln_value *value, double number) {
  const kiln_tensor *literal = kiln_literal(value);
  if (literal == NULL || kiln_tensor_count(literal) != 1) return false;
  kiln_scalar element = kiln_tensor_element(literal, 0);
  if (kiln_dtype_is(literal->dtype, KILN_KIND_FLOAT)) return element.real == number;
  return (double)element.integer == number;
}
