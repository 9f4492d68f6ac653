/* Tracks how each value of a cluster is read, and decides from that whether it is inlined: computed
   in registers by its readers, and never stored. */
#ifndef KILN_LOWER_FUSE_INLINING_H
#define KILN_LOWER_FUSE_INLINING_H

#include "lower/fuse/fusion.h"

enum { KILN_MANY_CONTEXTS = -1 };

/* How a value is read, over all of its users. */
typedef struct kiln_demand {
  /* Reads in one context are in one stage and at one index, so they share one computation. It is 0
     if nothing reads the value, and KILN_MANY_CONTEXTS if the reads differ. */
  int context;
  kiln_stage *stage;
  int depth;         /* How many inlined nodes lie between the value and the stage's root. */
  bool in_epilogue;  /* Each element is read once, for the root's element at the same place. */
  bool is_repeated;  /* Elements are read many times. */
  bool needs_memory; /* It must be stored, even if it is a view. */
  bool is_picked;    /* Each read takes one of a few positions on the last axis. */
  int uses;          /* By nodes, and by the caller if it is an input. */
} kiln_demand;

static inline kiln_demand *kiln_demand_of(const kiln_fusion *fusion, const kiln_value *value) {
  return &fusion->demands[value->id - fusion->first_value];
}

void kiln_count_uses(kiln_fusion *fusion, const kiln_function *function);
void kiln_add_demand(kiln_fusion *fusion, const kiln_value *value, kiln_demand read);

/* How a node reads one of its operands, given that its own result is read as `read`. */
kiln_demand kiln_demand_on_operand(kiln_fusion *fusion, const kiln_node *node, int position,
                                   kiln_demand read);

bool kiln_can_inline(const kiln_fusion *fusion, const kiln_node *node, const kiln_demand *read);

/* Whether a stored concat is quicker as one map than as a stage for each part. Those would each
   pass over all of its rows. A part with an anchor does need a stage of its own. */
bool kiln_is_one_map(const kiln_fusion *fusion, const kiln_node *concat);

#endif
