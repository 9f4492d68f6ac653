#ifndef KILN_GRAPH_VERIFY_H
#define KILN_GRAPH_VERIFY_H

#include "graph/graph.h"

/* Raises unless every value and symbol is defined before its use, and every type is right. */
void kiln_verify(kiln_module *module);

#endif
