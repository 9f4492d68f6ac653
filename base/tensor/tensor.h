/* A tensor whose sizes are numbers: a constant's content, or a value during a run. */
#ifndef KILN_BASE_TENSOR_TENSOR_H
#define KILN_BASE_TENSOR_TENSOR_H

#include "base/tensor/buffer.h"
#include "base/tensor/dtype.h"

enum { KILN_MAX_RANK = 12 };

/* Far above any real tensor, and low enough that sums of byte counts cannot overflow. */
#define KILN_MAX_TENSOR_BYTES ((int64_t)1 << 40)

typedef struct kiln_tensor {
  kiln_dtype dtype;
  int rank;
  int64_t extents[KILN_MAX_RANK];
  int64_t strides[KILN_MAX_RANK]; /* In elements. They may be zero or negative. */
  void *data;                     /* The first element. In a mapped file it may be unaligned. */
  kiln_buffer *buffer;            /* What keeps `data` alive; NULL if it is borrowed. */
} kiln_tensor;

/* Describes a dense row-major tensor with no data yet, if its extents are valid. */
kiln_status *kiln_tensor_describe(kiln_dtype dtype, int rank, const int64_t *extents,
                                  kiln_tensor *out_tensor);

/* Gives a described tensor a buffer of its own, which the caller releases. */
kiln_status *kiln_tensor_allocate(kiln_tensor *tensor);

/* The same, but the arena releases the buffer. Raises. */
void kiln_tensor_allocate_within(kiln_arena *arena, kiln_tensor *tensor);

/* A dense tensor, uninitialised, that lasts as long as the arena. Raises. */
kiln_tensor *kiln_tensor_within(kiln_arena *arena, kiln_dtype dtype, int rank,
                                const int64_t *extents);

int64_t kiln_tensor_count(const kiln_tensor *tensor);
size_t kiln_tensor_bytes(const kiln_tensor *tensor);

/* Row-major without gaps, and aligned to its element type. */
bool kiln_tensor_is_dense(const kiln_tensor *tensor);

/* The element at a row-major position, whatever the strides. */
void *kiln_tensor_address(const kiln_tensor *tensor, int64_t position);
kiln_scalar kiln_tensor_element(const kiln_tensor *tensor, int64_t position);

/* A view in which each axis of stride 0 has one element at most. A scan of it sees every value, in
   time that follows the memory that the tensor takes, however large its shape. */
kiln_tensor kiln_tensor_without_repeats(const kiln_tensor *tensor);

/* Whether there are elements, and all have the same bits. */
bool kiln_tensor_is_uniform(const kiln_tensor *tensor);

/* Copies between tensors of one type and shape, whatever their strides. */
void kiln_tensor_copy(const kiln_tensor *source, const kiln_tensor *destination);

/* Whether its data is in a mapped or lent file, or is load-only: it may be rewritten or taken away.
 */
bool kiln_tensor_is_in_file(const kiln_tensor *tensor);

/* Like kiln_tensor_make_dense, but a tensor in a file is always copied. */
kiln_status *kiln_tensor_make_resident(const kiln_tensor *tensor, kiln_tensor *out_dense);

/* The same tensor if it is dense, else a dense copy. The caller releases the result's buffer. */
kiln_status *kiln_tensor_make_dense(const kiln_tensor *tensor, kiln_tensor *out_dense);

#endif
