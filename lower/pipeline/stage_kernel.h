/* From a fused stage to a kernel. */
#ifndef KILN_LOWER_PIPELINE_STAGE_KERNEL_H
#define KILN_LOWER_PIPELINE_STAGE_KERNEL_H

#include "lower/emit/nest_search.h"

/* Emits the stage's kernel, and adds a call of it to `pipeline`. A stage that is alone in its
   pipeline may have KILN_ANY_TASK_RANK. */
void kiln_add_kernel_call(const kiln_fusion *fusion, const kiln_stage *stage, int task_rank,
                          kiln_pipeline *pipeline);

#endif
