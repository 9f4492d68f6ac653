/* Tensor lists and TensorArrays, as buffers that are allocated once and written by scatters. */
#ifndef KILN_IMPORT_TENSORFLOW_LISTS_H
#define KILN_IMPORT_TENSORFLOW_LISTS_H

#include "import/tensorflow/call.h"

/* Gives a list that has no tensor yet one of zeros, with items like those of the tensor `other`. */
void tf_allocate_like(kiln_builder *builder, tf_value *list, const kiln_value *other);

#endif
