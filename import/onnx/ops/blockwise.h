/* Weights with a scale for each block of codes. */
#ifndef KILN_IMPORT_ONNX_OPS_BLOCKWISE_H
#define KILN_IMPORT_ONNX_OPS_BLOCKWISE_H

#include "graph/quantize/quantized.h"
#include "import/onnx/node.h"

/* A parameter for each block along `axis`, as one for each of the `codes`. NULL stays NULL. */
kiln_value *onnx_spread_blocks(kiln_builder *builder, kiln_value *parameter,
                               const kiln_value *codes, int axis, int64_t block_size);

/* The f32 result of a DequantizeLinear whose codes are a constant matrix that dequantize_blocks can
   keep small; else NULL. */
kiln_value *onnx_dequantize_matrix(kiln_builder *builder, const onnx_node *node);

#endif
