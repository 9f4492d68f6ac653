#ifndef KILN_IMPORT_STABLEHLO_OPS_WINDOWS_H
#define KILN_IMPORT_STABLEHLO_OPS_WINDOWS_H

#include "import/stablehlo/node.h"

/* A window's padding, from the attribute `padding` or from the operand at `position`. */
void hlo_read_padding(const hlo_node *node, int position, int rank, kiln_shape *out_before,
                      kiln_shape *out_after);

/* How many windows fit into `padded` elements. */
const kiln_size *hlo_window_count(const kiln_size *padded, const kiln_size *taps,
                                  const kiln_size *stride, const kiln_size *dilation);

#endif
