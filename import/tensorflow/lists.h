/* Tensor lists and TensorArrays, as buffers that are allocated once and written by scatters. */
#ifndef KILN_IMPORT_TENSORFLOW_LISTS_H
#define KILN_IMPORT_TENSORFLOW_LISTS_H

#include "import/tensorflow/call.h"

/* Gives a list the form of another: a tensor of zeros if it has none yet, and places if the other
   is uneven. Both must be uneven if the other's items have sizes that `builder` cannot name, which
   are those with symbols from `first_foreign_symbol` on. Returns whether the list has changed. */
bool tf_conform_list(kiln_builder *builder, tf_value *list, const tf_value *other,
                     int first_foreign_symbol);

#endif
