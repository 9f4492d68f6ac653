/* What the two halves of the public graph builder share. All of it raises. */
#ifndef KILN_RUNTIME_API_BUILDER_H
#define KILN_RUNTIME_API_BUILDER_H

#include "import/onnx/custom.h"
#include "kiln/builder.h"

struct kiln_graph {
  kiln_arena arena;
  kiln_module *module;  /* NULL once a session has taken it. */
  kiln_function *entry; /* NULL until the first call. */
  kiln_map values;      /* Of onnx_value, by name. */
  kiln_map dimensions;  /* Symbols, by name. */
  const onnx_custom_ops *custom_ops;
};

const onnx_value *kiln_graph_value(const kiln_graph *graph, const char *name);
kiln_value *kiln_graph_tensor(const kiln_graph *graph, const char *name);

/* The node's results, one for each of its outputs. */
onnx_value *kiln_graph_build_node(kiln_graph *graph, kiln_builder *builder,
                                  const kiln_graph_node *node);

static inline bool kiln_is_omitted(const char *name) {
  return name == NULL || *name == '\0';
}

#endif
