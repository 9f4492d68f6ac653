/* A sparse tensor is three dense ones, and its ops are built from those. */
#ifndef KILN_IMPORT_TENSORFLOW_SPARSE_H
#define KILN_IMPORT_TENSORFLOW_SPARSE_H

#include "import/decompose/indexing.h"
#include "import/tensorflow/call.h"

typedef struct tf_sparse {
  kiln_value *indices;      /* i64[entries, rank] */
  kiln_indices coordinates; /* Its columns. */
  kiln_value *values;       /* [entries] */
  kiln_value *extents;      /* i64[rank]. They may be too large for sizes. */
} tf_sparse;

/* Takes the positions of the three inputs. */
tf_sparse tf_sparse_input(tf_call *call, int indices, int values, int extents);

/* The extent of one axis, as a size. */
const kiln_size *tf_sparse_size(kiln_builder *builder, const tf_sparse *sparse, int axis);

/* The order that sorts entries by their coordinates, with equal ones in their own order. */
kiln_value *tf_row_major_order(kiln_builder *builder, const kiln_indices *coordinates);

#endif
