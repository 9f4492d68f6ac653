/* Runs one pipeline of compiled kernels on the pool. */
#ifndef KILN_RUNTIME_EXECUTE_LAUNCH_H
#define KILN_RUNTIME_EXECUTE_LAUNCH_H

#include "base/system/target.h"
#include "base/threads/pool.h"
#include "runtime/program/pipeline.h"

/* A pipeline, fitted to the sizes of one run. One run uses it at a time. */
typedef struct kiln_launch kiln_launch;

/* The launch lives in the arena. Raises. */
kiln_launch *kiln_launch_create(kiln_arena *arena, const kiln_linked_pipeline *pipeline);

/* Evaluates the sizes and divides the work. It is cheap, and allocates nothing. */
kiln_status *kiln_launch_plan(kiln_launch *launch, const int64_t *symbols, kiln_threads threads,
                              const kiln_target *target, size_t *out_scratch_bytes);

/* `buffers` has a pointer for each operand of the pipeline's step. A native loop
   pauses every so often and sets `out_paused`: the caller checks whether the run was cancelled, and
   calls again with the same memory. */
kiln_status *kiln_launch_run(const kiln_launch *launch, void *const *buffers, void *scratch,
                             bool *out_paused);

#endif
