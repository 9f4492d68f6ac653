/* Tells Linux's perf the names of generated kernels. */
#ifndef KILN_RUNTIME_JIT_PERF_MAP_H
#define KILN_RUNTIME_JIT_PERF_MAP_H

#include "codegen/codegen.h"

enum { KILN_PERF_NAME_BYTES = 48 };

typedef struct kiln_perf_name {
  char text[KILN_PERF_NAME_BYTES];
} kiln_perf_name;

/* As "kiln_reduce_5f0c21d7": the template, and a hash that is the same in every process. */
kiln_perf_name kiln_perf_name_of(const kiln_loop_kernel *kernel);

/* `bytes` may be more than the code has. A map that cannot be written costs only the names. */
void kiln_perf_map_add(const kiln_loop_kernel *kernel, kiln_kernel_entry *code, size_t bytes);

#endif
