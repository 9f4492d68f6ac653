/* What the ops built on convolution share. */
#ifndef KILN_IMPORT_ONNX_OPS_WINDOW_H
#define KILN_IMPORT_ONNX_OPS_WINDOW_H

#include "import/decompose/windows.h"
#include "import/onnx/node.h"

/* A window of these sizes, with the node's strides, dilations and padding. */
kiln_window_spec onnx_window(const onnx_node *node, kiln_integers sizes);

/* Likewise for the spatial sizes of a filter, [O, C / groups, spatial..]. */
kiln_window_spec onnx_filter_window(kiln_builder *builder, const onnx_node *node,
                                    const kiln_value *filter);

/* The node's convolution of these operands, with channels first, summed in `dtype`. */
kiln_value *onnx_convolve(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                          kiln_value *filter, kiln_value *bias, kiln_dtype dtype);

#endif
