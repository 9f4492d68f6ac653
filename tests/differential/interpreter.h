/* The reference: runs a function as it is written, with the C kernels and nothing else. */
#ifndef KILN_TESTS_DIFFERENTIAL_INTERPRETER_H
#define KILN_TESTS_DIFFERENTIAL_INTERPRETER_H

#include "graph/graph.h"

/* A dense tensor, which lives in the arena. Both functions raise. */
kiln_tensor new_tensor(kiln_arena *arena, const kiln_type *type, const int64_t *symbols);

/* Gives the function's outputs. */
kiln_tensor *interpret(kiln_arena *arena, const kiln_function *function,
                       const kiln_tensor *arguments, const int64_t *symbols);

#endif
