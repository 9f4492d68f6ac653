/* What each node of a function must wait for. */
#ifndef KILN_GRAPH_DEPENDENCIES_H
#define KILN_GRAPH_DEPENDENCIES_H

#include "graph/graph.h"

typedef KILN_LIST(int) kiln_position_list;

/* For each node, by its position in the function: the positions of the producers of its operands
   and control edges, and of the binders of its symbols. All are earlier, and none is repeated. */
kiln_position_list *kiln_dependencies(kiln_arena *arena, const kiln_function *function);

#endif
