/* The types that a graph declares for its values. */
#ifndef KILN_IMPORT_ONNX_DECLARATIONS_H
#define KILN_IMPORT_ONNX_DECLARATIONS_H

#include "graph/graph.h"
#include "import/onnx/schema.pb-c.h"

typedef struct onnx_declarations {
  kiln_module *module;
  kiln_map types;              /* Of Kiln__OnnxType, by the value's name. */
  kiln_map dimensions;         /* By name. */
  kiln_map unnamed_dimensions; /* By address. */
} onnx_declarations;

/* They live in the module's scratch arena. */
onnx_declarations onnx_read_declarations(kiln_module *module, const Kiln__OnnxGraph *graph);

/* NULL unless the graph declares the value as a tensor. */
const Kiln__OnnxTensorType *onnx_declared_tensor(const onnx_declarations *declarations,
                                                 const char *name);

/* The type of its items. NULL unless the graph declares the value as a sequence of tensors. */
const Kiln__OnnxTensorType *onnx_declared_item(const onnx_declarations *declarations,
                                               const char *name);

/* The type of its values. NULL unless the graph declares the value as a map to tensors. */
const Kiln__OnnxTensorType *onnx_declared_map(const onnx_declarations *declarations,
                                              const char *name);

/* The declared sizes, with -1 for each that is not a number. There are none if `declared` is NULL
   or has no shape. */
kiln_integers onnx_extents_of(const Kiln__OnnxTensorType *declared);

/* A size that varies is the same symbol each time. Raises if Kiln lacks the element type. */
kiln_type onnx_declared_type(onnx_declarations *declarations, const Kiln__OnnxTensorType *declared);

#endif
