#ifndef KILN_CLUSTER_CLUSTER_H
#define KILN_CLUSTER_CLUSTER_H

#include "base/flags/flags.h"
#include "graph/graph.h"

/* Why the compiler cannot take a node with all that its regions hold; NULL if it can. */
typedef const char *kiln_refusal(const kiln_node *node);

/* Finds the compilable subgraphs of every function, and outlines each into a cluster op. A body
   holds its own copy of each constant that it uses. Nodes that are left get their `outside` reason.
   Raises. */
void kiln_cluster(kiln_module *module, const kiln_flags *flags, kiln_refusal *refuse);

#endif
