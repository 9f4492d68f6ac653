/* Contractions through oneDNN, on Kiln's pool. */
#ifndef KILN_KERNELS_ONEDNN_H
#define KILN_KERNELS_ONEDNN_H

#include "kernels/kernels.h"

/* One contraction's primitives and, if its second operand is a constant, its reordered weights. Any
   number of threads may use it at once. */
typedef struct kiln_onednn_op kiln_onednn_op;

bool kiln_onednn_supports(kiln_contraction_spec spec);

/* The op keeps no pointer to anything in `spec`. */
kiln_status *kiln_onednn_create(kiln_contraction_spec spec, kiln_threads threads,
                                kiln_onednn_op **out_op);
void kiln_onednn_destroy(kiln_onednn_op *op);

/* The scratch memory that a call with these shapes needs. It reads no tensor's data. */
kiln_status *kiln_onednn_scratch_bytes(kiln_onednn_op *op, const kiln_call *call,
                                       size_t *out_bytes);

/* Does not read the data of a constant second operand. */
kiln_status *kiln_onednn_run(kiln_onednn_op *op, const kiln_call *call, void *scratch);

#endif
