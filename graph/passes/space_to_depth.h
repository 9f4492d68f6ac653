/* Moves patches between the spatial axes of a tensor and its channels. `patch` has a patch's size
   on each spatial axis, and the channels are ordered by position in the patch first. */
#ifndef KILN_GRAPH_PASSES_SPACE_TO_DEPTH_H
#define KILN_GRAPH_PASSES_SPACE_TO_DEPTH_H

#include "base/flags/flags.h"
#include "graph/primitives.h"

/* Each spatial axis is split in two on the way. */
enum { KILN_MAX_PATCH_AXES = (KILN_MAX_RANK - 2) / 2 };

/* The spatial axes start at `first_axis`, and their sizes are multiples of the patch's. The patch
   goes into the axis `channel_axis`, which comes after them. */
kiln_value *kiln_space_to_depth(kiln_builder *builder, kiln_value *value, int first_axis,
                                int channel_axis, const kiln_integers *patch);

/* For [N, spatial.., channels]. */
kiln_value *kiln_depth_to_space(kiln_builder *builder, kiln_value *value,
                                const kiln_integers *patch);

/* Not if constants are left unfolded, or if oneDNN is to run all contractions. */
bool kiln_may_rearrange_filters(const kiln_flags *flags);

#endif
