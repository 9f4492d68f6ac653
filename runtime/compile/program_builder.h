/* From an entry function to the program that runs it. */
#ifndef KILN_RUNTIME_COMPILE_PROGRAM_BUILDER_H
#define KILN_RUNTIME_COMPILE_PROGRAM_BUILDER_H

#include "runtime/compile/compiler.h"

/* `code` is by node id. The program lives in the copier's arena, with a copy of what it needs from
   the model's files; an interim one, which a compiled program will replace, reads them instead.
   Raises. */
kiln_program *kiln_program_build(kiln_copier *copier, const kiln_function *entry,
                                 const kiln_node_code *code, const kiln_flags *flags,
                                 bool is_interim);

#endif
