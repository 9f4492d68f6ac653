/* What quantized ops of both domains share. A scale or zero point already broadcasts against the
   value that it describes, and a zero point may be NULL. */
#ifndef KILN_IMPORT_ONNX_OPS_QUANTIZATION_H
#define KILN_IMPORT_ONNX_OPS_QUANTIZATION_H

#include "graph/quantize/quantized.h"
#include "import/onnx/ops.h"

onnx_decomposition onnx_quantize_linear, onnx_dequantize_linear;

/* A scale or zero point of one element as a scalar, and a vector along `axis` of `like`. */
kiln_value *onnx_along(kiln_builder *builder, kiln_value *parameter, int64_t axis,
                       const kiln_value *like);

/* To u8, over the range of the elements and 0. */
kiln_quantized onnx_quantize_dynamically(kiln_builder *builder, kiln_value *x);

/* The exact i32 product of two integer matrices, less their zero points. A zero point has one
   element, or one for each of the left's rows or of the right's columns. */
kiln_value *onnx_integer_matmul(kiln_builder *builder, kiln_value *left, kiln_value *left_zero,
                                kiln_value *right, kiln_value *right_zero);

#endif
