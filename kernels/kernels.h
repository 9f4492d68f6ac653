/* Op-by-op execution in plain C: the fallback, the constant folder's evaluator and the oracle that
   compiled code is tested against. Control flow, variables, queues, extend and bind_sizes are the
   executor's. */
#ifndef KILN_KERNELS_KERNELS_H
#define KILN_KERNELS_KERNELS_H

#include "base/threads/pool.h"
#include "ops/operation.h"

typedef struct kiln_call {
  kiln_operation operation;
  const kiln_tensor *operands; /* Dense. */
  /* Dense and allocated. An op with declared types, whose sizes depend on its data, instead
     describes and allocates its results, and the caller releases them. */
  kiln_tensor *results;
  const int64_t *symbols; /* May be NULL if the attributes mention none. */
  kiln_threads threads;
  void *scratch; /* Aligned. If it is NULL, a call that needs some allocates its own. */
  uint64_t run_number;
  struct kiln_vocabulary *vocabulary; /* The run's, or NULL outside one. */
} kiln_call;

/* What the call needs as `scratch`. Its tensors need no data yet, and a scatter needs no result. */
size_t kiln_primitive_scratch_bytes(const kiln_call *call);

kiln_status *kiln_run_primitive(const kiln_call *call);

/* A kiln_evaluator. */
kiln_status *kiln_evaluate(kiln_operation operation, const kiln_tensor *operands,
                           kiln_tensor *results);

/* Copies between tensors of one shape, whatever their strides. If their types differ it casts, and
   both must then be aligned. */
void kiln_convert_tensor(const kiln_tensor *source, const kiln_tensor *destination);

#endif
