/* A program keeps no assembly, so the report's is compiled again from a kernel's loop IR. */
#ifndef KILN_RUNTIME_JIT_LISTING_H
#define KILN_RUNTIME_JIT_LISTING_H

#include "runtime/session/session.h"

/* Raises. */
kiln_kernel_listing kiln_list_kernel(kiln_arena *arena, const char *loop_ir);

#endif
