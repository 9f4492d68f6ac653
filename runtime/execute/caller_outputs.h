/* The outputs that a caller wants of a run, and the memory that it may offer for them. */
#ifndef KILN_RUNTIME_EXECUTE_CALLER_OUTPUTS_H
#define KILN_RUNTIME_EXECUTE_CALLER_OUTPUTS_H

#include "runtime/execute/workspace.h"

typedef struct kiln_wanted_outputs {
  const kiln_workspace *workspace;
  const kiln_run_options *options;
  const kiln_signature *signature;
  kiln_array **arrays; /* NULL until they are given. */
  size_t count;
  const kiln_array *inputs; /* The caller's, which have been checked before any step runs. */
  size_t input_count;
} kiln_wanted_outputs;

/* The position in the signature of the output at `wanted` among those asked for, or -1. */
int kiln_output_position(const kiln_run_options *options, const kiln_signature *signature,
                         size_t wanted);

/* A kiln_placer, whose context is the wanted outputs. If the slot is one of them and the caller has
   memory for it, this also gives its array. Memory that an input or another output lies in is not
   used, but for a cache that the step updates in place. */
kiln_status *kiln_place_output(void *context, const kiln_step *step, int slot, size_t bytes,
                               void **out_data);

#endif
