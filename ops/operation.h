/* A primitive as the C kernels see it: what a node says, without its place in a graph. */
#ifndef KILN_OPS_OPERATION_H
#define KILN_OPS_OPERATION_H

#include "ops/attributes.h"

typedef struct kiln_operation {
  kiln_op op;
  const kiln_attributes *attributes;
  int operand_count;
  int result_count;
} kiln_operation;

/* What is known of a dot or a convolution before it runs. */
typedef struct kiln_contraction_spec {
  kiln_operation operation;
  const kiln_type *left;
  const kiln_type *right;
  const kiln_type *result;
  const kiln_tensor *weights; /* The right operand if it is a constant, else NULL. */
} kiln_contraction_spec;

#endif
