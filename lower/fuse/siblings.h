/* Finds anchors that can run in one loop nest, and so read their common operand once. */
#ifndef KILN_LOWER_FUSE_SIBLINGS_H
#define KILN_LOWER_FUSE_SIBLINGS_H

#include "lower/fuse/fusion.h"

typedef KILN_LIST(kiln_node_list) kiln_node_groups;

/* A function's nodes, in an order that they can run in. Siblings share a group, and every other
   node is a group by itself. */
kiln_node_groups kiln_group_siblings(const kiln_fusion *fusion, const kiln_function *function);

#endif
