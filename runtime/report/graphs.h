/* The "graphs" of a report: how data flows between the things that run. A node there is a pipeline
   of kernels, an op that is not compiled, or a function's input or output. Constants are left out.
 */
#ifndef KILN_RUNTIME_REPORT_GRAPHS_H
#define KILN_RUNTIME_REPORT_GRAPHS_H

#include <jansson.h>

#include "runtime/execute/program.h"

/* Adds a graph to the list for each entry function. `code` is by node id. Raises. */
void kiln_describe_flow(kiln_arena *arena, json_t *graphs, const kiln_module *module,
                        const kiln_node_code *code);

#endif
