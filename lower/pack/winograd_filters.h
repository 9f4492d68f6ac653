/* Applies Winograd's transform to a filter and writes the result straight into panels, so that the
   transformed weights, which are larger, exist only once. */
#ifndef KILN_LOWER_PACK_WINOGRAD_FILTERS_H
#define KILN_LOWER_PACK_WINOGRAD_FILTERS_H

#include "lower/ir/schedule.h"

int64_t kiln_winograd_weights_bytes(const kiln_storage *storage);

/* Each point has this many panels. */
int64_t kiln_winograd_panel_count(const kiln_storage *storage);

/* Writes the panels from `begin` up to `end`, of all points. */
void kiln_winograd_weights_pack(const kiln_storage *storage, int64_t begin, int64_t end,
                                void *memory);

#endif
