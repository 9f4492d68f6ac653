/* Reads a kernel's text back, so that a program need keep nothing else of the loop IR. */
#ifndef KILN_LOWER_IR_LOOP_PARSE_H
#define KILN_LOWER_IR_LOOP_PARSE_H

#include "lower/ir/loop.h"

/* `text` is what kiln_loop_print wrote. The kernel compiles to the same code as the original, but
   has no estimates of frequency. Raises. */
kiln_loop_kernel *kiln_loop_parse(kiln_arena *arena, const char *text);

#endif
