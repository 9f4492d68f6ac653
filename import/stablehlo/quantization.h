/* A quantized tensor is held as its codes. An op on such tensors is the op on their real numbers,
   between the spellings that the passes turn into integer arithmetic. */
#ifndef KILN_IMPORT_STABLEHLO_QUANTIZATION_H
#define KILN_IMPORT_STABLEHLO_QUANTIZATION_H

#include "import/stablehlo/node.h"

/* Both replace each of the values whose type is quantized. */
void hlo_dequantize(kiln_builder *builder, kiln_value_list values, hlo_type_list types);
void hlo_quantize(kiln_builder *builder, kiln_value_list values, hlo_type_list types);

#endif
