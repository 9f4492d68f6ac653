/* Dequantizes weights and activations that have a scale for each block. */
#include <limits.h>

#include "base/integer.h"
#include "kernels/families.h"

/* A cache line of the result, which is the transpose of the codes. */
enum { COLUMNS_IN_A_TASK = KILN_ALIGNMENT / sizeof(float) };

static void unpack_block(const kiln_call *call, int64_t column, int64_t block) {
  const kiln_tensor *codes = &call->operands[0];
  const kiln_tensor *zero_points = &call->operands[2];
  int bits = (int)call->operation.attributes->bits;
  int64_t columns = codes->extents[0];
  int64_t bytes = codes->extents[2];
  int64_t position = column * codes->extents[1] + block;
  float scale = ((const float *)call->operands[1].data)[position];
  float zero_point = ((const float *)zero_points->data)[zero_points->rank == 0 ? 0 : position];
  const uint8_t *packed = (const uint8_t *)codes->data + position * bytes;
  float *weights = (float *)call->results[0].data + column;
  int64_t row = block * bytes * (CHAR_BIT / bits);
  for (int64_t i = 0; i < bytes; i++) {
    for (int shift = 0; shift < CHAR_BIT; shift += bits) {
      int code = (packed[i] >> shift) & ((1 << bits) - 1);
      weights[row++ * columns] = ((float)code - zero_point) * scale;
    }
  }
}

static void unpack_range(void *context, int worker, int64_t begin, int64_t end) {
  const kiln_call *call = context;
  const kiln_tensor *codes = &call->operands[0];
  for (int64_t task = begin; task < end; task++) {
    int64_t first = task * COLUMNS_IN_A_TASK;
    int64_t limit = kiln_smaller(first + COLUMNS_IN_A_TASK, codes->extents[0]);
    for (int64_t block = 0; block < codes->extents[1]; block++) {
      for (int64_t column = first; column < limit; column++) {
        unpack_block(call, column, block);
      }
    }
  }
}

kiln_status *kiln_run_dequantize_blocks(const kiln_call *call) {
  const kiln_tensor *codes = &call->operands[0];
  kiln_share_work(call, kiln_ceil_divide(codes->extents[0], COLUMNS_IN_A_TASK),
                  COLUMNS_IN_A_TASK * kiln_extent_product(codes, 1, codes->rank), unpack_range,
                  (void *)call);
  return NULL;
}

static void scale_blocks(void *context, int worker, int64_t begin, int64_t end) {
  const kiln_call *call = context;
  const uint8_t *codes = call->operands[0].data;
  const float *scales = call->operands[1].data;
  float *results = call->results[0].data;
  int64_t length = call->operands[0].extents[2];
  for (int64_t block = begin; block < end; block++) {
    for (int64_t i = block * length; i < (block + 1) * length; i++) {
      results[i] = (float)(codes[i] + INT8_MIN) * scales[block];
    }
  }
}

kiln_status *kiln_run_dequantize_rows(const kiln_call *call) {
  kiln_share_work(call, kiln_tensor_count(&call->operands[1]), call->operands[0].extents[2],
                  scale_blocks, (void *)call);
  return NULL;
}
