/* What any template needs whose anchor slides a window over an image. */
#ifndef KILN_LOWER_TEMPLATES_WINDOW_H
#define KILN_LOWER_TEMPLATES_WINDOW_H

#include "lower/emit/emitter.h"

/* A template's `aligned_axes`: the batch, and the spatial axes up to the first with a real window.
 */
int kiln_window_aligned_axes(const kiln_node *node, int position);

/* Where tap `tap` of the window at `position` reads, along a spatial axis. */
const kiln_size *kiln_tap_position(kiln_emitter *emitter, const kiln_node *node, int spatial_axis,
                                   const kiln_size *position, const kiln_size *tap);

/* A loop over those of the first `tap_count` taps that fall inside an input of `extent`. */
kiln_counted_loop kiln_open_taps(kiln_emitter *emitter, const kiln_node *node, int spatial_axis,
                                 const kiln_size *position, const kiln_size *tap_count,
                                 const kiln_size *extent, kiln_loop_values carried);

#endif
