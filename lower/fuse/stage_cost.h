/* Rough costs of stages, for dividing work among threads and pipelines. */
#ifndef KILN_LOWER_FUSE_STAGE_COST_H
#define KILN_LOWER_FUSE_STAGE_COST_H

#include "lower/fuse/fusion.h"

/* For an If or While, one pass through its regions. */
const kiln_size *kiln_stage_cycles(const kiln_fusion *fusion, const kiln_stage *stage);

/* Two for each product of a contraction; other stages count none. */
const kiln_size *kiln_stage_flops(const kiln_fusion *fusion, const kiln_stage *stage);

#endif
