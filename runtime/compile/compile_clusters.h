/* From clusters to machine code and packed weights. */
#ifndef KILN_RUNTIME_COMPILE_COMPILE_CLUSTERS_H
#define KILN_RUNTIME_COMPILE_COMPILE_CLUSTERS_H

#include "runtime/compile/compiler.h"

/* Lowers every cluster, compiles the distinct kernels side by side, and packs the weights. Returns
   the code by node id, and counts the kernels in `tier`. Raises. */
const kiln_node_code *kiln_compile_clusters(kiln_compiler *compiler, kiln_threads threads,
                                            kiln_tier *tier);

#endif
