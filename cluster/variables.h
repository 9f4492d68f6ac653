/* Variable safety. A cluster takes its reads on entry and gives its writes on exit, so it must not
   hold a write and a later read of what may be one variable. */
#ifndef KILN_CLUSTER_VARIABLES_H
#define KILN_CLUSTER_VARIABLES_H

#include "cluster/clustering.h"

/* The positions of a group's reads and assigns. */
typedef struct kiln_accesses {
  kiln_position_list reads;
  kiln_position_list writes;
} kiln_accesses;

/* Turns each read of a value that is known from an earlier write into a view of that value. */
void kiln_forward_writes(kiln_clustering *clustering);

/* Adds the dependencies that keep conflicting accesses in the order in which they stand. */
void kiln_order_accesses(kiln_clustering *clustering);

kiln_accesses kiln_accesses_of(const kiln_clustering *clustering, int position);
bool kiln_accesses_may_join(const kiln_clustering *clustering, const kiln_accesses *first,
                            const kiln_accesses *second);

#endif
