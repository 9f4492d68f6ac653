/* Puts constants in the layouts that kernels read. */
#ifndef KILN_LOWER_PACK_WEIGHTS_H
#define KILN_LOWER_PACK_WEIGHTS_H

#include "base/threads/pool.h"
#include "lower/ir/schedule.h"

/* Some panels or rows of one buffer. Any thread may write them, at any time. */
typedef struct kiln_weights_part {
  struct kiln_weights_job *job;
  int64_t begin;
  int64_t end;
} kiln_weights_part;

typedef KILN_LIST(kiln_weights_part) kiln_weights_part_list;

typedef struct kiln_weights {
  void *data;
  size_t bytes;
} kiln_weights;

/* Returns where the data of each of the schedule's buffers is, if it holds weights. The data lives
   in `lasting`, and all else in `work`. Appends the parts that are yet to be written. Raises. */
kiln_weights *kiln_weights_reserve(kiln_arena *lasting, kiln_arena *work,
                                   const kiln_schedule *schedule, kiln_weights_part_list *parts);

void kiln_weights_write(const kiln_weights_part *part);

/* Once all parts are written, this makes the buffers that are lists, and sets their `weights`.
 * Raises.
 */
void kiln_weights_make_lists(kiln_arena *lasting, const kiln_schedule *schedule,
                             kiln_threads threads, kiln_weights *weights);

#endif
