#ifndef KILN_IMPORT_STABLEHLO_OPS_SCATTER_H
#define KILN_IMPORT_STABLEHLO_OPS_SCATTER_H

#include "import/stablehlo/body.h"
#include "import/stablehlo/slices.h"

/* Combines `updates`, which are [batch.., window..], into the boxes of `tensors` by a body. As in
   XLA, a box that does not lie wholly inside is left out. `are_unique` promises that no two boxes
   overlap. */
kiln_value_list hlo_scatter(const hlo_body *body, kiln_region_builder *region,
                            kiln_value_list tensors, hlo_slices slices, kiln_value_list updates,
                            bool are_unique);

#endif
