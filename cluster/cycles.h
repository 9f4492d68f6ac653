/* An acyclic graph whose edges can be contracted. It keeps a topological order as Pearce and Kelly
   do, so a search for a cycle visits only the vertices that rank between an edge's two ends. Their
   method searches from both ends and trades the ranks that it finds. Here ranks leave gaps, so only
   the cheaper search has to finish: a large cluster has too many neighbours to visit at each merge.
 */
#ifndef KILN_CLUSTER_CYCLES_H
#define KILN_CLUSTER_CYCLES_H

#include "graph/dependencies.h"

typedef struct kiln_dag kiln_dag;

/* Vertices are numbered from zero, and start in that order. */
kiln_dag *kiln_dag_create(kiln_arena *arena, int vertex_count);

/* `from` is less than `to`. All edges are added before any is contracted. */
void kiln_dag_add_edge(kiln_dag *dag, int from, int to);

/* The vertex that stands for all those that `member` has been merged with. */
int kiln_dag_leader(kiln_dag *dag, int member);

/* The leader after `leader`, in an order that every edge follows. It begins and ends with -1. */
int kiln_dag_next(const kiln_dag *dag, int leader);

/* Merges the leaders at the ends of an edge, unless another path joins them. `from` leads the
   result. */
bool kiln_dag_contract(kiln_dag *dag, int from, int to);

/* Adds `other`, which it consumes, to `list`, in any order and at the cost of the shorter. */
void kiln_join_positions(kiln_arena *arena, kiln_position_list *list, kiln_position_list other);

#endif
