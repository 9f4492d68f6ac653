#ifndef KILN_RUNTIME_COMPILE_COMPILE_CLUSTERS_H
#define KILN_RUNTIME_COMPILE_COMPILE_CLUSTERS_H

#include "runtime/compile/executable.h"

/* Lowers every cluster, compiles the distinct kernels side by side, and prepares the weights. The
   edition has no routines yet. Raises. */
kiln_tier *kiln_compile_clusters(kiln_executable *executable, kiln_threads threads);

#endif
