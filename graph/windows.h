/* The extent of a convolution's or a pooling's windows, and the padding that they cover. */
#ifndef KILN_GRAPH_WINDOWS_H
#define KILN_GRAPH_WINDOWS_H

#include "graph/builder.h"

/* The number of taps along a spatial axis of a convolution or window. */
const kiln_size *kiln_tap_count(const kiln_node *node, int spatial_axis);

/* How far the windows reach along a spatial axis, from the start of the padding. */
const kiln_size *kiln_window_reach(const kiln_node *node, int spatial_axis);

/* Surrounds `input`, which has the shape of the node's first operand, with `filler` wherever a
   window reaches. `out_attributes` are those with which the node reads the result. */
kiln_value *kiln_write_out_padding(kiln_builder *builder, const kiln_node *node, kiln_value *input,
                                   kiln_value *filler, kiln_attributes *out_attributes);

#endif
