/* Checks that every value and symbol is defined before its use, and that every type is right. */
#ifndef KILN_GRAPH_VERIFY_H
#define KILN_GRAPH_VERIFY_H

#include "graph/graph.h"

/* For a graph that a user wrote. Raises KILN_INVALID_MODEL. */
void kiln_verify(kiln_module *module);

/* For a graph that Kiln made, under --verify_ir. A fault is then Kiln's own, so these raise
   KILN_INTERNAL, and the message names `phase`, the last to have changed the graph. */
void kiln_verify_after(kiln_module *module, const char *phase);

/* The region stands apart from its node, so it may use any symbol. */
void kiln_verify_region_after(const kiln_function *region, const char *phase);

#endif
