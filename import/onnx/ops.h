/* The ONNX ops that Kiln knows. Each family's file in ops/ ends with its rows. */
#ifndef KILN_IMPORT_ONNX_OPS_H
#define KILN_IMPORT_ONNX_OPS_H

#include "import/onnx/node.h"

#define ONNX_MICROSOFT "com.microsoft"
#define ONNX_CLASSICAL "ai.onnx.ml"

/* What that domain's encoders give for an unknown key, by default. */
#define ONNX_DEFAULT_STRING "_Unused"

/* Returns the first output, or NULL if it has set that itself. */
typedef kiln_value *onnx_decomposition(kiln_builder *builder, onnx_node *node);

typedef enum onnx_precision {
  ONNX_AS_GIVEN,
  ONNX_WIDENED, /* 16-bit floats come in as f32, so that its own constants are f32 too. */
} onnx_precision;

struct onnx_op {
  const char *name;
  onnx_decomposition *decompose;
  onnx_precision precision;
  kiln_op primitive; /* For a decomposition that serves several ops. */
};

typedef struct onnx_family {
  const char *title;
  const char *domain;
  const onnx_op *ops; /* Ends with a NULL name. */
} onnx_family;

/* Ends with a NULL title. */
extern const onnx_family onnx_families[];

/* The default domain is "". NULL if there is no such op. */
const onnx_op *onnx_find_op(const char *domain, const char *name);

/* Whether Kiln runs only a part of the model, for a host such as ONNX Runtime. */
bool onnx_is_shared(const onnx_node *node);

/* For a node on which ONNX Runtime departs from ONNX. Adding a provider must not change results, so
   this raises if the model is shared. `corner` says what is special about the node. */
void onnx_leave_to_host(const onnx_node *node, const char *corner);

/* Appends the node's primitives and sets its outputs. Raises if the op has not read an attribute
   that may matter. */
void onnx_build(kiln_builder *builder, onnx_node *node);

/* The same without that check, for an op that is one part of a larger one. */
void onnx_decompose(kiln_builder *builder, onnx_node *node);

#endif
