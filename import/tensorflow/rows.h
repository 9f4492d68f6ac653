/* Rows of any lengths that lie end to end, as in a sparse or ragged tensor. All of these values
   are vectors of i64, unless they are data. */
#ifndef KILN_IMPORT_TENSORFLOW_ROWS_H
#define KILN_IMPORT_TENSORFLOW_ROWS_H

#include "import/tensorflow/call.h"

/* An input that must be a vector of integers. */
kiln_value *tf_index_vector(tf_call *call, int position);

/* The entries of the data's first axis. A position out of range fails the run. */
kiln_value *tf_pick(kiln_builder *builder, kiln_value *data, kiln_value *positions);

/* The same value, but only once `condition` has been asserted. What uses it then cannot fail first,
   with a message that hides the cause. */
kiln_value *tf_provided(kiln_builder *builder, kiln_value *value, kiln_value *condition,
                        const char *message);

/* How often each number below `count` occurs. Any other fails the run. */
kiln_value *tf_occurrences(kiln_builder *builder, kiln_value *numbers, const kiln_size *count);

/* The order that sorts such numbers, with equal ones in their own order. */
kiln_value *tf_counting_order(kiln_builder *builder, kiln_value *numbers, const kiln_size *count);

/* The order that sorts a vector, with equal elements in their own order. */
kiln_value *tf_sorting_order(kiln_builder *builder, kiln_value *keys);

/* Whether each element but the first stands in this relation to the one before it. */
kiln_value *tf_ascends(kiln_builder *builder, kiln_op relation, kiln_value *vector);

/* Where each row starts, if they lie end to end. */
kiln_value *tf_row_starts(kiln_builder *builder, kiln_value *lengths);

/* For each element of all rows: its row, and its place in that. */
typedef struct tf_members {
  kiln_value *rows;
  kiln_value *places;
} tf_members;

/* A negative length fails the run. */
tf_members tf_members_of_rows(kiln_builder *builder, kiln_value *lengths);

/* The greatest element of a vector, or 0, as a scalar. */
kiln_value *tf_longest(kiln_builder *builder, kiln_value *lengths);

#endif
