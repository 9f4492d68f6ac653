/* The declaration of a variable. */
#ifndef KILN_OPS_VARIABLE_H
#define KILN_OPS_VARIABLE_H

#include "base/tensor/tensor.h"

/* State that outlives a run. A write may change the shape, but not the element type or rank. */
typedef struct kiln_variable {
  const char *name;
  kiln_dtype dtype;
  int rank;
  const kiln_tensor *initial; /* NULL if it starts uninitialised. */
  bool is_mutable;            /* The host may assign it, so it never becomes a constant. */
  bool is_state; /* It stands for an input and an output of the model: see kiln_add_states. */
} kiln_variable;

#endif
