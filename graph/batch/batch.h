/* Proves that an entry function treats the rows of a batch one by one. Running it on parts of the
   batch, and joining their outputs, then gives what one run on all of it would. */
#ifndef KILN_GRAPH_BATCH_BATCH_H
#define KILN_GRAPH_BATCH_BATCH_H

#include "graph/graph.h"

typedef struct kiln_batch_proof {
  const char *refusal; /* Why there is no proof, in which case the rest is unset; or NULL. */
  const char *name;    /* Of the batch size. */
  /* By input: its batch axis. The proof holds if these axes have one size. */
  int *input_axes;
  /* By output: the axis along which the parts' outputs follow each other. */
  int *output_axes;
  /* Those that the parts might meet and the whole batch not. They need only the inputs' symbols. */
  kiln_requirement_list requirements;
  /* If the batch size is fixed, the proof is about this copy of the function, which takes any size
     up to that one. Else NULL. */
  kiln_function *loosened;
} kiln_batch_proof;

/* The function is not clustered yet. The proof lives in its module. Raises. */
kiln_batch_proof kiln_prove_batch(const kiln_function *entry);

#endif
