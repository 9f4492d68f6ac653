/* Which buffers a stage reads, and whether each of its tasks keeps to its own rows of them. */
#ifndef KILN_LOWER_PIPELINE_ALIGNED_READS_H
#define KILN_LOWER_PIPELINE_ALIGNED_READS_H

#include "lower/fuse/fusion.h"

/* A set of task ranks, with one bit for each. */
typedef unsigned kiln_rank_set;

typedef struct kiln_aligned_read {
  int buffer;
  kiln_rank_set aligned; /* The task ranks at which a task reads only its own rows of it. */
} kiln_aligned_read;

typedef KILN_LIST(kiln_aligned_read) kiln_aligned_reads;

/* A buffer that is read in several ways is listed for each. */
kiln_aligned_reads kiln_find_aligned_reads(const kiln_fusion *fusion, const kiln_stage *stage);

/* The fewest leading axes that make `rows` rows, or -1. */
int kiln_rank_for_rows(kiln_size_pool *pool, const kiln_shape *shape, const kiln_size *rows);

#endif
