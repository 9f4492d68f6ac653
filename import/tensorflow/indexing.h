/* TensorFlow's gathers and scatters, which ops on tensors and on variables share. A negative
   index is out of range in all of them. */
#ifndef KILN_IMPORT_TENSORFLOW_INDEXING_H
#define KILN_IMPORT_TENSORFLOW_INDEXING_H

#include "import/tensorflow/call.h"

/* Integers of any width, in a type that gathers and scatters take. */
kiln_value *tf_as_index(kiln_builder *builder, kiln_value *indices);

/* The same indices, by way of a gather that fails the run if one lies outside an axis of this size.
   Unlike an assertion, that compiles along with its users. */
kiln_value *tf_checked_index(kiln_builder *builder, kiln_value *indices, const kiln_size *size);

/* The least size of an axis that has a place for each of the indices. */
const kiln_size *tf_size_to_hold(kiln_builder *builder, kiln_value *indices);

/* The first `batch_rank` axes of the data and the indices are shared. */
kiln_value *tf_gather(kiln_builder *builder, kiln_value *data, kiln_value *indices, int64_t axis,
                      int64_t batch_rank);

/* Fails the run if there is known to be no `room` for a `count` of things that is not 0. An op
   whose result is known to be empty is folded away, and its check of indices with it. */
void tf_expect_room(kiln_builder *builder, const kiln_size *room, const kiln_size *count);

/* The indices address the first axes. `combiner` is KILN_NO_OP to overwrite. */
kiln_value *tf_scatter(kiln_builder *builder, kiln_value *data, kiln_value *updates,
                       kiln_value *const *indices, int index_count, kiln_op combiner);

/* The last axis of `tuples` lists coordinates on the first axes of the data. This and the next
   heed the node's `bad_indices_policy`. */
kiln_value *tf_gather_tuples(tf_call *call, kiln_value *data, kiln_value *tuples);

/* `combiner` may also be KILN_OP_SUB, and `updates` may be a scalar. */
kiln_value *tf_scatter_tuples(tf_call *call, kiln_value *data, kiln_value *tuples,
                              kiln_value *updates, kiln_op combiner);

#endif
