/* Builds a contraction's list of steps (lower/layout/panel_layout.h) from its panels. */
#ifndef KILN_LOWER_PACK_SPARSE_LISTS_H
#define KILN_LOWER_PACK_SPARSE_LISTS_H

#include "base/threads/pool.h"
#include "lower/layout/panel_layout.h"

typedef struct kiln_packed_panels {
  const kiln_panel_layout *layout;
  kiln_dtype dtype;
  int64_t panel_count;
  int64_t step_count; /* Of one panel. */
  int64_t step_bytes;
  char *data;
} kiln_packed_panels;

/* Steps are counted through all panels. */
char *kiln_packed_step(const kiln_packed_panels *panels, int64_t step);

/* Moves the steps that the layout lists out of the panels. */
kiln_status *kiln_list_steps(const kiln_packed_panels *panels, kiln_threads threads,
                             kiln_buffer **out_list);

#endif
