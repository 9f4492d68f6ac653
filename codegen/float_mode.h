/* Switches between the caller's floating-point mode and one that treats denormal numbers as zero.
   On an instruction set that has no such mode, these do nothing. */
#ifndef KILN_CODEGEN_FLOAT_MODE_H
#define KILN_CODEGEN_FLOAT_MODE_H

#include "codegen/translation.h"

/* For a KILN_LOOP_FLUSH. */
void kiln_llvm_switch_float_mode(kiln_translation *state, bool flushes);

/* Before a return, which may come while the kernel flushes. */
void kiln_llvm_restore_float_mode(const kiln_translation *state);

#endif
