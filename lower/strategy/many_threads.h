/* How evenly work divides among the target's threads.

   The thread count may change how tasks are cut, and nothing that a result depends on: no form, no
   chunk of a sum, and no nest of a reduction. */
#ifndef KILN_LOWER_STRATEGY_MANY_THREADS_H
#define KILN_LOWER_STRATEGY_MANY_THREADS_H

#include "lower/strategy/tiling.h"

/* The lowering's other rules give enough tasks for two threads. */
static inline bool kiln_has_many_threads(const kiln_target *target) {
  return target->thread_count > 2;
}

/* The fraction of `tasks` equal tasks that the busiest thread takes. */
double kiln_busiest_share(int64_t tasks, const kiln_target *target);

/* A guess at `size`, which grows with the first axis of `shape`. If that may be a batch, it counts
   as one example, which is when tasks are scarce. */
int64_t kiln_guess_for_one_example(const kiln_size *size, const kiln_shape *shape);

/* Gives a tiling enough bands that its tasks divide evenly, even if its tasks were rows. Its tile
   and its panels stay. `shape` is that of the contraction's result. */
void kiln_add_bands_for_threads(kiln_tiling *tiling, const kiln_shape *shape,
                                const kiln_target *target);

/* Into how many equal parts to cut each of `rows` rows, so that there are tasks for all threads. A
   part is whole vectors, of which a row has `vectors`. */
int kiln_row_parts_for_threads(int64_t rows, int64_t vectors, const kiln_target *target);

#endif
