/* Packed copies of variables. A contraction packs a constant once at load, and any other operand in
   a pipeline of its own. When that pipeline reads only variables, its result is kept until one of
   them is written, so a mutable weight is packed once for each swap. */
#ifndef KILN_RUNTIME_EXECUTE_PACKED_VARIABLES_H
#define KILN_RUNTIME_EXECUTE_PACKED_VARIABLES_H

#include "runtime/execute/execute.h"

/* Gives a memo to each step that qualifies, whose result then leaves the arena. Raises. */
void kiln_add_memos(kiln_arena *arena, kiln_program *program);

/* Gives the step its result and returns true, if the memo is of the run's versions. */
bool kiln_memo_recall(kiln_run *run, const kiln_step *step);
void kiln_memo_keep(kiln_run *run, const kiln_step *step);

#endif
