/* TensorFlow's gathers and scatters, which ops on tensors and on variables share. */
#ifndef KILN_IMPORT_TENSORFLOW_INDEXING_H
#define KILN_IMPORT_TENSORFLOW_INDEXING_H

#include "import/tensorflow/call.h"

/* The first `batch_rank` axes of the data and the indices are shared. */
kiln_value *tf_gather(kiln_builder *builder, kiln_value *data, kiln_value *indices, int64_t axis,
                      int64_t batch_rank);

/* The last axis of `tuples` lists coordinates on the first axes of the data. */
kiln_value *tf_gather_tuples(kiln_builder *builder, kiln_value *data, kiln_value *tuples);

/* `combiner` may also be KILN_OP_SUB, and `updates` may be a scalar. */
kiln_value *tf_scatter_tuples(kiln_builder *builder, kiln_value *data, kiln_value *tuples,
                              kiln_value *updates, kiln_op combiner);

#endif
