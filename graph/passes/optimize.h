#ifndef KILN_GRAPH_PASSES_OPTIMIZE_H
#define KILN_GRAPH_PASSES_OPTIMIZE_H

#include "base/flags/flags.h"
#include "graph/graph.h"

/* Runs the passes that come before placement, on every function and region. Raises. */
void kiln_optimize(kiln_module *module, const kiln_flags *flags);

#endif
