/* The name by which --contraction_choices addresses the dots or convolutions of one kind. */
#ifndef KILN_GRAPH_CONTRACTION_KEY_H
#define KILN_GRAPH_CONTRACTION_KEY_H

#include "base/flags/flags.h"
#include "graph/graph.h"

/* The op, its operands' type, and the shapes of the operands and the result, in which a symbolic
   size is "n": "dot:f32:nx768:768x3072:nx3072". */
const char *kiln_contraction_key(kiln_arena *arena, const kiln_node *contraction);

kiln_choices kiln_choices_of(kiln_arena *scratch, const kiln_flags *flags,
                             const kiln_node *contraction);

#endif
