/* Copies a function node by node, with whatever changes a rule makes on the way. */
#ifndef KILN_GRAPH_COPY_H
#define KILN_GRAPH_COPY_H

#include "graph/builder.h"

/* Builds what stands for `original`, and returns its results, side by side. `same` describes an
   exact copy, on the copies of the operands and regions. */
typedef kiln_value *kiln_copy_rule(const void *context, kiln_builder *builder,
                                   const kiln_node *original, kiln_node_spec same);

/* The copy is in the same module, and neither an entry nor a region yet. Raises. */
kiln_function *kiln_copy_function(const kiln_function *function, kiln_copy_rule *rule,
                                  const void *context);

#endif
