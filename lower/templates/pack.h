#ifndef KILN_LOWER_TEMPLATES_PACK_H
#define KILN_LOWER_TEMPLATES_PACK_H

#include "lower/fuse/fusion.h"
#include "lower/strategy/tiling.h"

/* Adds a stage that writes a contraction's right operand to the buffer `panels`. `tiling` must last
   as long as the fusion. */
void kiln_add_packing(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *contraction,
                      const kiln_tiling *tiling, int panels);

#endif
