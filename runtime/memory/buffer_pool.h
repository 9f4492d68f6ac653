/* The buffers of runs: outputs, arenas, and values that outlive a segment. Those that are given
   back are kept for the next run, up to a bound for the whole process, since fresh pages cost more
   to fault in than to fill. Any thread may call these. */
#ifndef KILN_RUNTIME_MEMORY_BUFFER_POOL_H
#define KILN_RUNTIME_MEMORY_BUFFER_POOL_H

#include "base/tensor/buffer.h"

/* Memory that this many runs in a row have done without is freed. A workload that needs it more
   often keeps it, and one that needs it less often faults it in for under one run in this many. */
enum { KILN_RUNS_BEFORE_FREEING = 256 };

/* Buffers are kept only while there is a user, and all are freed whenever one leaves. */
void kiln_buffer_pool_join(void);
void kiln_buffer_pool_leave(void);

/* Call it after each run. Now and then it frees the buffers that no run has taken for long. */
void kiln_buffer_pool_count_run(void);

/* A buffer of at least `bytes`. */
kiln_status *kiln_buffer_pool_take(size_t bytes, kiln_buffer **out_buffer);

/* As kiln_buffer_release, for any buffer. */
void kiln_buffer_pool_release(kiln_buffer *buffer);

static inline bool kiln_buffer_is_shared(const kiln_buffer *buffer) {
  return atomic_load(&buffer->references) > 1;
}

#endif
