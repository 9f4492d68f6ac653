/* Some models are imported for the inputs of one run, and then serve only inputs like those. */
#ifndef KILN_OPS_RELIANCE_H
#define KILN_OPS_RELIANCE_H

#include "base/tensor/tensor.h"

/* What an import relied on in one of a run's inputs. Each includes those before it. */
typedef enum kiln_reliance {
  KILN_RELIES_ON_RANK,
  KILN_RELIES_ON_SHAPE,
  KILN_RELIES_ON_VALUE,
} kiln_reliance;

typedef struct kiln_relied_input {
  kiln_reliance reliance;
  kiln_tensor tensor; /* It has data only if that was relied on. */
} kiln_relied_input;

typedef KILN_LIST(kiln_relied_input) kiln_relied_inputs;

/* The position of the first of `inputs` that differs in what was relied on, or -1. */
int kiln_first_misfit(const kiln_relied_inputs *fixed, const kiln_array *inputs);

#endif
