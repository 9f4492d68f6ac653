/* Packed copies of variables. A contraction packs a constant once at load, and any other operand in
   a pipeline of its own. When that pipeline reads only variables, its result is kept until one of
   them is written, so a mutable weight is packed once for each swap. */
#ifndef KILN_RUNTIME_EXECUTE_PACKED_VARIABLES_H
#define KILN_RUNTIME_EXECUTE_PACKED_VARIABLES_H

#include "runtime/execute/execute.h"

/* `reads` has the slots of the variables that are packed. Raises. */
kiln_packed_copy *kiln_packed_copy_create(kiln_arena *arena, kiln_index_list reads);

kiln_index_list kiln_packed_copy_reads(const kiln_packed_copy *copy);

/* Gives the step its result and returns true, if its copy is of the versions that the run reads. */
bool kiln_reuse_packed_copy(kiln_run *run, const kiln_step *step);
void kiln_keep_packed_copy(kiln_run *run, const kiln_step *step);

#endif
