/* Applies Winograd's transform to a filter and writes the result straight into panels, so that the
   transformed weights, which are larger, exist only once. */
#ifndef KILN_LOWER_PACK_WINOGRAD_FILTERS_H
#define KILN_LOWER_PACK_WINOGRAD_FILTERS_H

#include "base/threads/pool.h"
#include "lower/ir/schedule.h"

int64_t kiln_winograd_weights_bytes(const kiln_storage *storage);
void kiln_winograd_weights_pack(const kiln_storage *storage, kiln_threads threads, void *memory);

#endif
