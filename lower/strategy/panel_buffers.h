/* Where a contraction finds its right operand. */
#ifndef KILN_LOWER_STRATEGY_PANEL_BUFFERS_H
#define KILN_LOWER_STRATEGY_PANEL_BUFFERS_H

#include "lower/strategy/contraction_plan.h"

/* A contraction has a buffer for each part that its tiling needs. */
typedef enum kiln_panel_part {
  KILN_PANEL_VALUES,
  KILN_PANEL_LIST,
  KILN_PANEL_SCALES, /* Of blocks of codes, as are the zero points. */
  KILN_PANEL_ZERO_POINTS,
  KILN_PANEL_WIDENED, /* The panel in hand as floats, in a thread's scratch memory. */
  KILN_PANEL_PARTS,
} kiln_panel_part;

/* A computed right operand as panels: [batch.., panels, panel rows.., width]. */
kiln_shape kiln_panel_shape(const kiln_value *right, const kiln_tiling *tiling);

/* What a lane of a panel is loaded as: its element, or an integer that holds several. */
kiln_dtype kiln_lane_dtype(const kiln_tiling *tiling, kiln_dtype element);

/* Returns false if the contraction has no such part. */
bool kiln_panel_storage(kiln_module *module, const kiln_node *node,
                        const kiln_contraction_plan *plan, kiln_panel_part part,
                        kiln_storage *out_storage);

#endif
