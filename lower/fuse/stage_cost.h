/* Rough costs of stages, for dividing work among threads and pipelines. */
#ifndef KILN_LOWER_FUSE_STAGE_COST_H
#define KILN_LOWER_FUSE_STAGE_COST_H

#include "lower/fuse/fusion.h"

/* For an If or While, one pass through its regions. */
const kiln_size *kiln_stage_cycles(const kiln_fusion *fusion, const kiln_stage *stage);

/* Two for each product of a contraction; other stages count none. */
const kiln_size *kiln_stage_flops(const kiln_fusion *fusion, const kiln_stage *stage);

/* For templates. Sizes are integers, so costs are added up in ticks, which are fractions of a
 * cycle. */

int64_t kiln_ticks_of(double cycles);

/* The cost of loading, computing and storing one element of the stage, its anchor aside. */
int64_t kiln_element_ticks(const kiln_fusion *fusion, const kiln_stage *stage);

/* How many elements the stage's domain has, and how many terms its anchor folds into them. */
const kiln_size *kiln_count_elements(const kiln_fusion *fusion, const kiln_stage *stage);
const kiln_size *kiln_count_terms(const kiln_fusion *fusion, const kiln_stage *stage);

/* The cycles of a stage whose anchor takes `anchor_ticks`. */
const kiln_size *kiln_cycles_with_anchor(const kiln_fusion *fusion, const kiln_stage *stage,
                                         const kiln_size *anchor_ticks);

#endif
