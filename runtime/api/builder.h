/* What the files of the public graph builder share. All of it raises. */
#ifndef KILN_RUNTIME_API_BUILDER_H
#define KILN_RUNTIME_API_BUILDER_H

#include "import/common/regions.h"
#include "import/onnx/custom.h"
#include "kiln/builder.h"

struct kiln_graph {
  kiln_arena arena;
  kiln_module *module;  /* NULL once a session has taken it. */
  kiln_function *entry; /* NULL until the first call. */
  kiln_map values;      /* The entry's. */
  kiln_map dimensions;  /* Symbols, by name. */
  const onnx_custom_ops *custom_ops;
};

/* Where nodes are being added: the graph's entry, or a region inside it. */
typedef struct kiln_graph_level {
  kiln_graph *graph;
  kiln_region_builder *region;
  kiln_map *values; /* Of onnx_value, by name. */
  const struct kiln_graph_level *outer;
  int depth;
} kiln_graph_level;

/* builder_names.c */

/* A value of an outer level is captured. */
onnx_value kiln_graph_value(const kiln_graph_level *level, const char *name);
kiln_value *kiln_graph_tensor(const kiln_graph_level *level, const char *name);

void kiln_graph_expect_new_name(const kiln_graph_level *level, const char *name);
void kiln_graph_define(const kiln_graph_level *level, const char *name, onnx_value value);

/* builder_nodes.c. Checks and builds a host's node, and names its outputs. */
void kiln_graph_build_node(const kiln_graph_level *level, const kiln_graph_node *given);

/* builder_regions.c. There is a result for each of the node's outputs. */
void kiln_graph_build_if(const kiln_graph_level *level, const kiln_graph_node *node,
                         onnx_value *results);
void kiln_graph_build_while(const kiln_graph_level *level, const kiln_graph_node *node,
                            onnx_value *results);

static inline bool kiln_is_omitted(const char *name) {
  return name == NULL || *name == '\0';
}

static inline bool kiln_is_list(const void *items, size_t count) {
  return count == 0 || (items != NULL && count <= INT32_MAX);
}

#endif
