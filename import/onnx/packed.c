#include "import/onnx/packed.h"

#include <limits.h>

#include "base/integer.h"
#include "import/decompose/elementwise.h"

/* Each code moves to the top of a byte and back down, which extends its sign if it has one. */
kiln_value *onnx_unpack_codes(kiln_builder *builder, kiln_value *bytes, int bits, kiln_dtype dtype,
                              const kiln_size *count) {
  int last = kiln_axis(-1, kiln_rank(bytes));
  kiln_value *codes = kiln_cast(builder, bytes, dtype);
  if (bits < CHAR_BIT) {
    const kiln_size *in_a_byte = kiln_fixed_size(builder, CHAR_BIT / bits);
    kiln_value *places = kiln_scale(builder, kiln_positions(builder, dtype, in_a_byte, 0, 1), bits);
    kiln_value *top = kiln_number_like(builder, codes, CHAR_BIT - bits);
    codes = kiln_insert_axis(builder, codes, last + 1);
    codes = kiln_shift_left(builder, codes, kiln_sub(builder, top, places));
    codes = kiln_merge_axes(builder, kiln_shift_right(builder, codes, top), last, last + 2);
  }
  return kiln_slice_axis(builder, codes, last, kiln_fixed_size(builder, 0), count, 1);
}

kiln_value *onnx_unpack(kiln_builder *builder, const onnx_packed *packed) {
  const kiln_tensor *unpacked = &packed->unpacked;
  kiln_value *codes =
      onnx_unpack_codes(builder, kiln_constant(builder, packed->bytes), packed->bits,
                        unpacked->dtype, kiln_fixed_size(builder, kiln_tensor_count(unpacked)));
  kiln_shape shape =
      kiln_shape_of_extents(kiln_builder_sizes(builder), unpacked->rank, unpacked->extents);
  return kiln_reshape(builder, codes, &shape);
}

/* One block of one line, whose codes lie `step` apart from `first` on. `packed` is zeroed. */
static void copy_codes(const onnx_packed *matrix, int64_t first, int64_t step, int64_t count,
                       uint8_t *packed) {
  const uint8_t *source = matrix->bytes->data;
  size_t bits = matrix->bits;
  unsigned mask = (1U << bits) - 1;
  unsigned sign = matrix->unpacked.dtype == KILN_I8 ? 1U << (bits - 1) : 0;
  for (int64_t i = 0; i < count; i++) {
    size_t from = (first + i * step) * bits;
    size_t to = i * bits;
    unsigned code = (source[from / CHAR_BIT] >> from % CHAR_BIT) & mask;
    packed[to / CHAR_BIT] |= (code ^ sign) << to % CHAR_BIT;
  }
}

kiln_value *onnx_pack_blocks(kiln_builder *builder, const onnx_packed *matrix, int axis,
                             int64_t block_size) {
  const kiln_tensor *shape = &matrix->unpacked;
  int64_t depth = shape->extents[axis];
  int64_t lines = shape->extents[1 - axis];
  int64_t blocks = kiln_ceil_divide(depth, block_size);
  int64_t block_bytes = block_size * matrix->bits / CHAR_BIT;
  kiln_tensor *codes = kiln_tensor_within(kiln_scratch(builder), KILN_U8, 3,
                                          (int64_t[]){lines, blocks, block_bytes});
  memset(codes->data, 0, kiln_tensor_bytes(codes));
  for (int64_t block = 0; block < blocks; block++) {
    int64_t start = block * block_size;
    for (int64_t line = 0; line < lines; line++) {
      copy_codes(matrix, start * shape->strides[axis] + line * shape->strides[1 - axis],
                 shape->strides[axis], kiln_smaller(block_size, depth - start),
                 (uint8_t *)codes->data + (line * blocks + block) * block_bytes);
    }
  }
  kiln_buffer_evict(matrix->bytes->buffer, matrix->bytes->data, kiln_tensor_bytes(matrix->bytes));
  codes->buffer->is_load_only = true;
  return kiln_constant(builder, codes);
}
