/* Builds a contraction's list of panel rows (lower/layout/panel_layout.h) from its panels. */
#ifndef KILN_LOWER_PACK_SPARSE_LISTS_H
#define KILN_LOWER_PACK_SPARSE_LISTS_H

#include "base/threads/pool.h"
#include "lower/layout/panel_layout.h"

typedef struct kiln_packed_panels {
  const kiln_panel_layout *layout;
  kiln_dtype dtype;
  int64_t panel_count;
  int64_t panel_row_count; /* Of one panel. */
  int64_t panel_row_bytes;
  char *data;
} kiln_packed_panels;

/* Panel rows are counted through all panels. */
char *kiln_packed_panel_row(const kiln_packed_panels *panels, int64_t panel_row);

/* Moves the panel rows that the layout lists out of the panels. */
kiln_status *kiln_list_panel_rows(const kiln_packed_panels *panels, kiln_threads threads,
                                  kiln_buffer **out_list);

#endif
