/* A look-up and the sum over each segment of its rows, as one primitive. That is the heart of
   embedding_lookup_sparse, which spells it in several ways. */
#ifndef KILN_IMPORT_TENSORFLOW_POOLING_H
#define KILN_IMPORT_TENSORFLOW_POOLING_H

#include "import/tensorflow/call.h"

typedef struct tf_segment_sums {
  kiln_value *sums;
  kiln_value *sizes; /* The i64 number of rows in each segment, along the first axis of the sums. */
} tf_segment_sums;

/* Sums rows of f32 by their segments, which must ascend. If the rows come from a gather, perhaps
   times a weight each, the gather and the product are not computed. */
tf_segment_sums tf_pool_rows(tf_call *call, kiln_value *rows, kiln_value *segments,
                             const kiln_size *count);

#endif
