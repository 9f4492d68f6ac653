/* Products of tensors, as dots. */
#ifndef KILN_IMPORT_DECOMPOSE_PRODUCTS_H
#define KILN_IMPORT_DECOMPOSE_PRODUCTS_H

#include "import/common/shapes.h"

/* NumPy's matmul, summed in `dtype`: batch axes broadcast, and an operand may be a vector. */
kiln_value *kiln_matmul(kiln_builder *builder, kiln_value *left, kiln_value *right,
                        kiln_dtype dtype);

/* Swaps the last two axes. */
kiln_value *kiln_transpose_matrices(kiln_builder *builder, kiln_value *value);

/* NumPy's einsum. Operands are contracted from left to right. */
kiln_value *kiln_einsum(kiln_builder *builder, const char *equation, kiln_value *const *operands,
                        int count);

#endif
