/* The host's custom ops, as rows that a model's nodes or the builder's find like any other. */
#ifndef KILN_IMPORT_ONNX_CUSTOM_H
#define KILN_IMPORT_ONNX_CUSTOM_H

#include "import/onnx/ops.h"
#include "kiln/custom_op.h"

/* The latest op, which leads to the earlier ones. NULL is an empty list. */
typedef struct onnx_custom_ops onnx_custom_ops;

/* A longer list, with a copy of `op` in `arena`. Raises if the op is not well formed. */
const onnx_custom_ops *onnx_add_custom_op(kiln_arena *arena, const onnx_custom_ops *earlier,
                                          const kiln_custom_op *op);

/* NULL if there is no such op. */
const onnx_op *onnx_find_custom_op(const onnx_custom_ops *ops, const char *domain,
                                   const char *name);

#endif
