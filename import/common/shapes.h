/* The NumPy-like operations on shapes that every source format has. */
#ifndef KILN_IMPORT_COMMON_SHAPES_H
#define KILN_IMPORT_COMMON_SHAPES_H

#include "graph/fold/fold.h"
#include "graph/primitives.h"

static inline kiln_arena *kiln_scratch(const kiln_builder *builder) {
  return &kiln_builder_module(builder)->scratch;
}

/* Whether it is a constant of one element, equal to `number`. */
bool kiln_holds_number(const kiln_value *value, double number);

/* An axis that may count from the end. Raises if it does not fit. */
int kiln_axis(int64_t axis, int rank);

/* Likewise for each of a list, which must not repeat one. */
kiln_integers kiln_axes(const kiln_integers *axes, int rank);
kiln_integers kiln_axis_range(int begin, int end);

/* `shape` with the axes from `begin` up to `end` replaced by `middle`. */
kiln_shape kiln_shape_splice(const kiln_shape *shape, int begin, int end, const kiln_shape *middle);

/* Raises unless the value, which `subject` names, has this rank. */
void kiln_expect_rank(const kiln_value *value, int rank, const char *subject);

/* For an op that is defined on floats alone, but whose primitives would take integers too. */
void kiln_expect_floats(const kiln_value *value);

/* Fails the run with `message` unless every element of `condition` holds. It builds nothing if
   that is known at import. */
void kiln_assert(kiln_builder *builder, kiln_value *condition, const char *message);

kiln_value *kiln_index_constant(kiln_builder *builder, int64_t index);
kiln_value *kiln_bool_constant(kiln_builder *builder, bool truth);
kiln_value *kiln_zeros(kiln_builder *builder, kiln_dtype dtype, const kiln_shape *shape);

/* In the type that arithmetic is done in: f32 for a 16-bit float. */
kiln_value *kiln_widen(kiln_builder *builder, kiln_value *value);

/* A size as a scalar of any type, and a shape as an i64 vector. */
kiln_value *kiln_size_value(kiln_builder *builder, const kiln_size *size, kiln_dtype dtype);
kiln_value *kiln_shape_value(kiln_builder *builder, const kiln_shape *shape);

/* kiln_value_as_sizes, for one element, and for at most one for each axis. */
const kiln_size *kiln_value_as_size(kiln_builder *builder, kiln_value *value, int64_t lowest);
kiln_shape kiln_value_as_shape(kiln_builder *builder, kiln_value *value, int64_t lowest);

/* 0, 1, .. `count` - 1 along `axis` of a tensor whose other sizes are 1. */
kiln_value *kiln_positions(kiln_builder *builder, kiln_dtype dtype, const kiln_size *count,
                           int axis, int rank);

/* A vector along `axis` of a tensor whose other sizes are 1. A scalar stays as it is. */
kiln_value *kiln_along_axis(kiln_builder *builder, kiln_value *vector, int axis, int rank);

kiln_value *kiln_as_scalar(kiln_builder *builder, kiln_value *value);
kiln_value *kiln_flatten(kiln_builder *builder, kiln_value *value);

/* Joins the axes from `begin` up to `end` into one, and splits one axis into `count` equal parts:
   [.., count, part, ..]. */
kiln_value *kiln_merge_axes(kiln_builder *builder, kiln_value *value, int begin, int end);
kiln_value *kiln_split_axis(kiln_builder *builder, kiln_value *value, int axis,
                            const kiln_size *count);

/* One size may be the constant -1, which takes what the others leave. */
kiln_value *kiln_reshape_inferring(kiln_builder *builder, kiln_value *value,
                                   const kiln_shape *shape);

/* `axes` are those of the larger of the two shapes. */
kiln_value *kiln_squeeze(kiln_builder *builder, kiln_value *value, const kiln_integers *axes);
kiln_value *kiln_unsqueeze(kiln_builder *builder, kiln_value *value, const kiln_integers *axes);

/* Adds an axis of size 1. */
kiln_value *kiln_insert_axis(kiln_builder *builder, kiln_value *value, int axis);
kiln_value *kiln_move_axis(kiln_builder *builder, kiln_value *value, int from, int to);
kiln_value *kiln_reverse(kiln_builder *builder, kiln_value *value, int axis);

/* A concat of any number of parts, however many different symbolic lengths they have. */
kiln_value *kiln_join(kiln_builder *builder, kiln_value *const *parts, int count, int axis);

/* The first axis without its entries from `begin` up to `end`, and with `added` there if any. */
kiln_value *kiln_splice(kiln_builder *builder, kiln_value *value, const kiln_size *begin,
                        const kiln_size *end, kiln_value *added);

/* Joins values of one shape along a new axis. */
kiln_value *kiln_stack(kiln_builder *builder, kiln_value *const *parts, int count, int axis);

/* Part `position` of `count` equal ones. */
kiln_value *kiln_part(kiln_builder *builder, kiln_value *value, int axis, int position, int count);

/* Entry `position` of an axis of `count`, without that axis. */
kiln_value *kiln_entry(kiln_builder *builder, kiln_value *value, int axis, int position, int count);

/* Consecutive parts, whose lengths add up to the axis. */
kiln_value_list kiln_split(kiln_builder *builder, kiln_value *value, int axis,
                           kiln_size_list lengths);

/* `count` lengths that add up to `size`: all are `length`, but for the last. */
kiln_size_list kiln_chunk_lengths(kiln_builder *builder, const kiln_size *size,
                                  const kiln_size *length, int count);

/* Broadcasts both ways: a size of 1 in `shape` keeps the value's. */
kiln_value *kiln_expand(kiln_builder *builder, kiln_value *value, const kiln_shape *shape);

/* `start`, `start + step`, .. short of `limit`, from three scalars. */
kiln_value *kiln_range(kiln_builder *builder, kiln_value *start, kiln_value *limit,
                       kiln_value *step);

#endif
