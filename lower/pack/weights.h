/* Puts constants in the layouts that kernels read. */
#ifndef KILN_LOWER_PACK_WEIGHTS_H
#define KILN_LOWER_PACK_WEIGHTS_H

#include "base/threads/pool.h"
#include "lower/ir/schedule.h"

/* Sets `out_data[i]` for each of the schedule's buffers that holds weights. The data lives until
   `arena` is released. Raises. */
void kiln_weights_prepare(kiln_arena *arena, const kiln_schedule *schedule, kiln_threads threads,
                          void **out_data);

#endif
