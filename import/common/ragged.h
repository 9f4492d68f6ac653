/* Lists whose length may be symbolic, and whose items have one rank but any sizes. */
#ifndef KILN_IMPORT_COMMON_RAGGED_H
#define KILN_IMPORT_COMMON_RAGGED_H

#include "graph/primitives.h"

typedef struct kiln_ragged {
  kiln_value *elements; /* A vector of the items' elements, one item after another. */
  kiln_value *shapes;   /* i64[length, rank] */
  kiln_shape known;     /* The sizes that all items have. The others are NULL. */
} kiln_ragged;

/* The sizes in which two shapes of one rank agree. The others are NULL. */
kiln_shape kiln_shared_sizes(const kiln_shape *first, const kiln_shape *second);

/* Raises unless the two are equal. */
void kiln_expect_item_rank(int rank, int expected);

kiln_ragged kiln_ragged_empty(kiln_builder *builder, kiln_dtype dtype, const kiln_shape *known);

/* There must be at least one item. */
kiln_ragged kiln_ragged_of_items(kiln_builder *builder, const kiln_value_list *items);

/* The entries of a tensor's first axis. */
kiln_ragged kiln_ragged_of_stack(kiln_builder *builder, kiln_value *stack);

/* Consecutive parts of an axis, with a vector of their lengths. */
kiln_ragged kiln_ragged_split(kiln_builder *builder, kiln_value *value, int axis,
                              kiln_value *lengths);

/* Fails the run unless the three fields agree. It is for a list that a caller has put together. */
void kiln_ragged_check(kiln_builder *builder, const kiln_ragged *list);

static inline const kiln_size *kiln_ragged_length(const kiln_ragged *list) {
  return kiln_dimension(list->shapes, 0);
}

/* `position` is an integer scalar, which counts from the end if it is negative. */
kiln_value *kiln_ragged_item(kiln_builder *builder, const kiln_ragged *list, kiln_value *position);

/* Takes `removed` items out at `position`, and puts `added` there unless it is NULL. */
kiln_ragged kiln_ragged_splice(kiln_builder *builder, const kiln_ragged *list,
                               const kiln_size *position, int removed, kiln_value *added);

/* Join the items along one of their axes, or along a new first one. A run fails unless their other
   sizes are equal. */
kiln_value *kiln_ragged_concat(kiln_builder *builder, const kiln_ragged *list, int axis);
kiln_value *kiln_ragged_stack(kiln_builder *builder, const kiln_ragged *list);

#endif
