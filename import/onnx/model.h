/* An ONNX file made ready to build: in each graph only the nodes that its outputs need, in an order
   that they can run in, each with its op or function found. */
#ifndef KILN_IMPORT_ONNX_MODEL_H
#define KILN_IMPORT_ONNX_MODEL_H

#include "import/common/request.h"
#include "import/onnx/node.h"
#include "import/onnx/tensors.h"

typedef struct onnx_step {
  const Kiln__OnnxNode *stored;
  const onnx_op *op; /* Or NULL, and it calls `function`. */
  const onnx_graph *function;
  int64_t opset;
  onnx_attribute_list attributes;
  kiln_name_list needs; /* Its inputs, and what its graphs use of those around them. */
} onnx_step;

typedef struct onnx_initializer {
  const char *name;
  const kiln_tensor *tensor; /* Or NULL, and it is `packed`. */
  const onnx_packed *packed;
} onnx_initializer;

/* A graph, or the body of a function. */
struct onnx_graph {
  const Kiln__OnnxGraph *stored; /* NULL for a function. */
  kiln_name_list inputs;
  kiln_name_list outputs;
  kiln_name_list captured; /* What it uses of the graphs around it. */
  KILN_LIST(onnx_initializer) initializers;
  KILN_LIST(onnx_step) steps;
  onnx_attribute_list default_attributes;
  int64_t inlined_count; /* Its steps, with those of their functions and graphs. */
};

/* Raises if the file is damaged or has no graph. */
const Kiln__OnnxModel *onnx_unpack_model(kiln_arena *arena, const kiln_buffer *file);

/* Raises with every unsupported op at once. The graph lasts as long as the arena and the file. Its
   inputs leave out those that have an initializer, unless the request feeds them. */
const onnx_graph *onnx_read_model(kiln_arena *arena, const Kiln__OnnxModel *stored,
                                  kiln_buffer *file, const kiln_import_request *request);

/* Its own name, else that of its first output. */
const char *onnx_node_name(const Kiln__OnnxNode *stored);

#endif
