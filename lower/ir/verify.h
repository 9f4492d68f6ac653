/* Checks the loop IR, for --verify_ir. LLVM takes ill-formed code without a word, and then crashes
   or miscompiles far from the cause. */
#ifndef KILN_LOWER_IR_VERIFY_H
#define KILN_LOWER_IR_VERIFY_H

#include "lower/ir/loop.h"

/* Raises KILN_INTERNAL unless operands dominate their uses, types and lanes agree, and the bodies
   of loops and branches yield what their results need. The message names `phase`, the last to have
   changed the kernel. */
void kiln_verify_kernel(kiln_arena *scratch, const kiln_loop_kernel *kernel, const char *phase);

/* Likewise for each kernel that the schedule calls, and that each call passes the buffers and sizes
   that its kernel reads. */
void kiln_verify_schedule(kiln_arena *scratch, const kiln_schedule *schedule, const char *phase);

#endif
