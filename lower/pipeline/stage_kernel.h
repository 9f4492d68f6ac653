/* From a fused stage to a kernel. */
#ifndef KILN_LOWER_PIPELINE_STAGE_KERNEL_H
#define KILN_LOWER_PIPELINE_STAGE_KERNEL_H

#include "lower/pipeline/nest_search.h"

/* Adds the stage to `pipeline`, whose tasks are the positions along `task_rank` leading axes of its
   domain. A stage that is alone in its pipeline may be left to choose. */
void kiln_add_stage(const kiln_fusion *fusion, const kiln_stage *stage, int task_rank,
                    kiln_pipeline *pipeline);

#endif
