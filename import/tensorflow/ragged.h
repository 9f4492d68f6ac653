/* A ragged tensor is its flat values, and for each ragged axis a partition of the next one into
   rows. The usual partition is its splits: where each row starts, and where the last one ends. */
#ifndef KILN_IMPORT_TENSORFLOW_RAGGED_H
#define KILN_IMPORT_TENSORFLOW_RAGGED_H

#include "import/tensorflow/call.h"

/* Both are vectors of i64. */
kiln_value *tf_lengths_from_splits(kiln_builder *builder, kiln_value *splits);

#endif
