/* From a fused stage to a kernel. */
#ifndef KILN_LOWER_STAGE_H
#define KILN_LOWER_STAGE_H

#include "lower/fusion.h"

enum { KILN_ANY_TASK_RANK = -1 };

/* The most leading axes of its domain that a stage can take as tasks; 0 if its tasks are its own
   affair. */
int kiln_finest_task_rank(const kiln_fused *stage);

/* Roughly what the whole stage costs. */
const kiln_size *kiln_stage_cycles(const kiln_fusion *fusion, const kiln_fused *stage);

/* Adds the stage to `pipeline`, whose tasks are the positions along `task_rank` leading axes of its
   domain. A stage that is alone in its pipeline may be left to choose. */
void kiln_add_stage(const kiln_fusion *fusion, const kiln_fused *stage, int task_rank,
                    kiln_pipeline *pipeline);

#endif
