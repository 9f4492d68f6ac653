/* Ops that the host implements. They stay outside clusters, and Kiln compiles what is around them.

   A model's file finds them among the session's `custom_ops`, and a graph among those that were
   added to it. docs/custom-ops.md has an example. */
#ifndef KILN_CUSTOM_OP_H
#define KILN_CUSTOM_OP_H

#include "kiln/builder.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One use of an op. It grows only at the end, and all that it points to lasts only for the call. */
typedef struct kiln_custom_call {
  const kiln_array *inputs;
  size_t input_count;
  const kiln_array *outputs; /* Shaped and allocated. The op writes all of their data. */
  size_t output_count;
  const kiln_graph_attribute *attributes; /* The node's. */
  size_t attribute_count;
} kiln_custom_call;

/* Kiln copies this and its texts. Ops may share a name if their types differ. */
struct kiln_custom_op {
  size_t struct_size;
  const char *domain; /* As in ONNX. NULL is the default domain. */
  const char *name;
  const char *type; /* Such as "(f32[rows, n], f32[n]) -> (f32[rows, 2*n])". */
  /* Returns NULL, or a message that fails the run, which Kiln copies. Runs call it side by side. */
  const char *(*run)(void *context, const kiln_custom_call *call);
  void *context; /* Must outlive the session and its clones. */
};

/* Later nodes with this `op` and `onnx_domain` call it. They need no `onnx_opset`. */
KILN_API kiln_status *kiln_graph_add_custom_op(kiln_graph *graph, const kiln_custom_op *op);

#ifdef __cplusplus
}
#endif

#endif
