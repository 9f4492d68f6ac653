/* Builds a node once for each value of a size that decides a rank and depends on data, such as one
   that Squeeze may drop. A decomposition asks for that through onnx_size_by_cases. */
#ifndef KILN_IMPORT_ONNX_SIZE_CASES_H
#define KILN_IMPORT_ONNX_SIZE_CASES_H

#include "import/onnx/node.h"

/* onnx_build for a node of a model, with as many cases as it needs. */
void onnx_build_in_size_cases(onnx_node *node);

#endif
