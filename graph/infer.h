/* Shape rules. Each checks one node and gives its result types. What it cannot prove about sizes
   becomes a requirement of the builder's function; what is plainly wrong raises. */
#ifndef KILN_GRAPH_INFER_H
#define KILN_GRAPH_INFER_H

#include "graph/builder.h"

/* Empty for an op whose types are declared. */
typedef struct kiln_inferred {
  kiln_type types[2];
  int count;
} kiln_inferred;

kiln_inferred kiln_infer(kiln_builder *builder, const kiln_node *node);

#endif
