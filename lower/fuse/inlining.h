/* How each value of a cluster is read, and from that, whether its readers compute it in registers.
 */
#ifndef KILN_LOWER_FUSE_INLINING_H
#define KILN_LOWER_FUSE_INLINING_H

#include "lower/fuse/fusion.h"

enum { KILN_MANY_CONTEXTS = -1 };

/* How a value is read. */
typedef struct kiln_demand {
  /* Reads in one context are in one stage and at one index, so they share one computation. */
  int context;
  kiln_stage *stage;
  int depth;
  bool in_epilogue; /* Each element is read once, for the root's element at the same place. */
  bool is_repeated; /* Elements are read many times. */
  bool needs_memory;
  bool is_picked; /* Each read takes one of a few positions on the last axis. */
  int uses;       /* By nodes, and by the caller if it is an input. */
} kiln_demand;

static inline kiln_demand *kiln_demand_of(const kiln_fusion *fusion, const kiln_value *value) {
  return &fusion->demands[value->id - fusion->first_value];
}

void kiln_count_uses(kiln_fusion *fusion, const kiln_function *function);
void kiln_add_demand(kiln_fusion *fusion, const kiln_value *value, kiln_demand read);

/* How a node that is itself read as `read` says reads one of its operands. */
kiln_demand kiln_demand_on_operand(kiln_fusion *fusion, const kiln_node *node, int position,
                                   kiln_demand read);

bool kiln_can_inline(const kiln_fusion *fusion, const kiln_node *node, const kiln_demand *read);

#endif
