#ifndef KILN_IMPORT_STABLEHLO_OPS_REDUCTIONS_H
#define KILN_IMPORT_STABLEHLO_OPS_REDUCTIONS_H

#include "import/stablehlo/body.h"

/* What `reduce` and `reduce_window` share: tensors of one shape, and a first value for each. */
typedef struct hlo_reduction {
  const hlo_body *body;
  kiln_value_list tensors;
  kiln_value_list initial;
  kiln_op combiner; /* KILN_NO_OP unless the body is a plain one. */
} hlo_reduction;

/* From the first 2 * `count` operands. */
hlo_reduction hlo_read_reduction(const hlo_node *node, const hlo_block *body, int count);

/* For a plain combiner: combines its results with the first value. */
kiln_value *hlo_with_initial(kiln_builder *builder, const hlo_reduction *reduction,
                             kiln_value *totals);

#endif
