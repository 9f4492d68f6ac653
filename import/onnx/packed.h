/* Integers of fewer than 8 bits. To most ops, an initializer of such a type is a tensor of bytes
   that is unpacked from it. The ops that can keep it packed look at what it came from. */
#ifndef KILN_IMPORT_ONNX_PACKED_H
#define KILN_IMPORT_ONNX_PACKED_H

#include "import/common/shapes.h"

/* Row-major elements without gaps, the first in the lowest bits of its byte. */
typedef struct onnx_packed {
  const kiln_tensor *bytes;
  int bits;
  kiln_tensor unpacked; /* The shape, and i8 or u8. It has no data. */
} onnx_packed;

/* The codes in u8 `bytes` as `dtype`, which is i8 or u8: the first `count` along the last axis. */
kiln_value *onnx_unpack_codes(kiln_builder *builder, kiln_value *bytes, int bits, kiln_dtype dtype,
                              const kiln_size *count);

kiln_value *onnx_unpack(kiln_builder *builder, const onnx_packed *packed);

/* The codes of a matrix as dequantize_blocks takes them, with blocks along `axis`. Signed codes
   become unsigned by gaining half their range. A block is whole bytes. */
kiln_value *onnx_pack_blocks(kiln_builder *builder, const onnx_packed *matrix, int axis,
                             int64_t block_size);

#endif
