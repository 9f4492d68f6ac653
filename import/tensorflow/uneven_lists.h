/* Lists whose items differ in shape, though not in rank. The list's `tensor` is a vector of the
   elements of all items, which each write lengthens. Its `places` are i64[length, 2 + rank]: for
   each item whether it has been written, where it starts, and its sizes. */
#ifndef KILN_IMPORT_TENSORFLOW_UNEVEN_LISTS_H
#define KILN_IMPORT_TENSORFLOW_UNEVEN_LISTS_H

#include "import/tensorflow/call.h"

int tf_uneven_item_rank(const tf_value *list);

/* Gives a list this form, with items of this rank, unless it has it already. */
void tf_make_uneven(kiln_builder *builder, tf_value *list, int item_rank);

/* Adds the elements of some items, which lie along a first axis. Gives their rows for `places`. */
kiln_value *tf_add_uneven_items(kiln_builder *builder, tf_value *list, kiln_value *items);

/* Makes the list's items the consecutive parts of a tensor's first axis. */
void tf_split_into_items(kiln_builder *builder, tf_value *list, kiln_value *whole,
                         kiln_value *lengths);

/* In the rest, `stated` is the shape that the op declares for an item, with -1 for each size that
   it leaves open. One of another rank declares nothing. */

/* Stacks the items at a vector of indices. They must have been written, and have one shape. */
kiln_value *tf_read_uneven(kiln_builder *builder, const tf_value *list, kiln_value *indices,
                           const kiln_shape *stated);

/* Likewise for all items, but those that were never written are zeros. */
kiln_value *tf_stack_uneven(kiln_builder *builder, const tf_value *list, const kiln_shape *stated);

/* Joins all items along their first axis, and gives each one's size on that axis too. */
kiln_value *tf_concat_uneven(kiln_builder *builder, const tf_value *list, const kiln_shape *stated,
                             kiln_value **out_lengths);

/* The shape of each part of `value` along its first axis. */
kiln_shape tf_shape_of_items(const kiln_value *value);

#endif
