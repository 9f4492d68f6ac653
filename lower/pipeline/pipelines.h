#ifndef KILN_LOWER_PIPELINE_PIPELINES_H
#define KILN_LOWER_PIPELINE_PIPELINES_H

#include "lower/fuse/fusion.h"

/* Groups the stages into the schedule's pipelines, and emits their kernels. */
void kiln_build_pipelines(const kiln_fusion *fusion, const kiln_stage_list *stages);

#endif
