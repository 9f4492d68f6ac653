/* The work of loading that any thread can do: compiling kernels and writing weights. */
#ifndef KILN_RUNTIME_COMPILE_BACKLOG_H
#define KILN_RUNTIME_COMPILE_BACKLOG_H

#include <stdatomic.h>

#include "lower/pack/weights.h"
#include "runtime/jit/kernel_table.h"

typedef struct kiln_kernel_job {
  const kiln_loop_kernel *kernel;
  kiln_acquisition *code; /* Where the result goes. */
  kiln_status *failure;   /* The job's owner destroys it. */
} kiln_kernel_job;

/* Its owner appends to the lists, between the calls below. */
typedef struct kiln_backlog {
  kiln_threads threads;
  const kiln_flags *flags;
  const kiln_target *processor;
  KILN_LIST(kiln_kernel_job *) kernels;
  kiln_weights_part_list weights;
  atomic_int next_kernel;
  atomic_int next_weights;
} kiln_backlog;

/* Calls `work` on one of the threads, and raises what it raises. Meanwhile the others write
   weights. */
void kiln_backlog_reduce_during(kiln_backlog *backlog, void (*work)(void *context), void *context);

/* Does all that is left. */
void kiln_backlog_clear(kiln_backlog *backlog);

#endif
