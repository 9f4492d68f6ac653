/* The stages of a pipeline share their tasks, which may be too few for many threads. They are then
   spread: each runs as a pipeline of its own, with the finest tasks that it has. */
#ifndef KILN_LOWER_PIPELINE_SPREADING_H
#define KILN_LOWER_PIPELINE_SPREADING_H

#include "lower/fuse/fusion.h"

typedef struct kiln_pipeline_member {
  const kiln_stage *stage;
  int task_rank; /* Or KILN_ANY_TASK_RANK, if it is alone. */
} kiln_pipeline_member;

typedef KILN_LIST(kiln_pipeline_member) kiln_pipeline_members;

/* If the members are quicker apart, it gives each the tasks that it should then have, and returns
   true. They are in the order of running, so the first writes the line buffer, if there is one. */
bool kiln_spread_if_quicker(const kiln_fusion *fusion, const kiln_line_buffer *lines,
                            kiln_pipeline_members *members);

#endif
