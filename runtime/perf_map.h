/* Tells Linux's perf the names of generated kernels. */
#ifndef KILN_RUNTIME_PERF_MAP_H
#define KILN_RUNTIME_PERF_MAP_H

#include "codegen/codegen.h"

/* `bytes` may be more than the code has. A map that cannot be written costs only the names. */
void kiln_perf_map_add(const kiln_loop_kernel *kernel, kiln_kernel_entry *code, size_t bytes);

#endif
