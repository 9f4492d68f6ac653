#include "base/tensor/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"

kiln_status *kiln_tensor_describe(kiln_dtype dtype, int rank, const int64_t *extents,
                                  kiln_tensor *out_tensor) {
  if (rank < 0 || rank > KILN_MAX_RANK) {
    return kiln_error(KILN_UNSUPPORTED, "rank %d is outside 0 to %d", rank, KILN_MAX_RANK);
  }
  kiln_tensor tensor = {.dtype = dtype, .rank = rank};
  int64_t most_elements = KILN_MAX_TENSOR_BYTES / kiln_larger((int64_t)kiln_dtype_bytes(dtype), 1);
  int64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    if (extents[axis] < 0) {
      return kiln_error(KILN_INVALID_ARGUMENT, "axis %d has the negative size %" PRId64, axis,
                        extents[axis]);
    }
    tensor.extents[axis] = extents[axis];
    tensor.strides[axis] = stride;
    if (__builtin_mul_overflow(stride, kiln_larger(extents[axis], 1), &stride) ||
        stride > most_elements) {
      return kiln_error(KILN_OUT_OF_MEMORY, "a tensor is over the limit of %" PRId64 " bytes",
                        KILN_MAX_TENSOR_BYTES);
    }
  }
  *out_tensor = tensor;
  return NULL;
}

kiln_status *kiln_tensor_allocate(kiln_tensor *tensor) {
  KILN_RETURN_IF_ERROR(kiln_buffer_create(kiln_tensor_bytes(tensor), &tensor->buffer));
  tensor->data = tensor->buffer->data;
  return NULL;
}

void kiln_tensor_allocate_within(kiln_arena *arena, kiln_tensor *tensor) {
  kiln_raise_if_error(kiln_tensor_allocate(tensor));
  kiln_buffer_release_with(arena, tensor->buffer);
}

kiln_tensor *kiln_tensor_within(kiln_arena *arena, kiln_dtype dtype, int rank,
                                const int64_t *extents) {
  kiln_tensor *tensor = KILN_NEW(arena, kiln_tensor);
  kiln_raise_if_error(kiln_tensor_describe(dtype, rank, extents, tensor));
  kiln_tensor_allocate_within(arena, tensor);
  return tensor;
}

int64_t kiln_tensor_count(const kiln_tensor *tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) {
    count *= tensor->extents[axis];
  }
  return count;
}

size_t kiln_tensor_bytes(const kiln_tensor *tensor) {
  return kiln_ceil_divide(kiln_tensor_count(tensor) * kiln_dtype_bits(tensor->dtype), 8);
}

/* Whether the axes from `first_axis` on are row-major without gaps; if so, their element count. */
static bool is_contiguous_from(const kiln_tensor *tensor, int first_axis, int64_t *out_count) {
  int64_t count = 1;
  for (int axis = tensor->rank - 1; axis >= first_axis; axis--) {
    if (tensor->extents[axis] != 1 && tensor->strides[axis] != count) return false;
    count *= tensor->extents[axis];
  }
  *out_count = count;
  return true;
}

bool kiln_tensor_is_dense(const kiln_tensor *tensor) {
  if (kiln_tensor_bytes(tensor) == 0) return true;
  int64_t count;
  bool is_aligned = (uintptr_t)tensor->data % kiln_dtype_bytes(tensor->dtype) == 0;
  return is_aligned && is_contiguous_from(tensor, 0, &count);
}

void *kiln_tensor_address(const kiln_tensor *tensor, int64_t position) {
  int64_t offset = 0;
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    offset += position % tensor->extents[axis] * tensor->strides[axis];
    position /= tensor->extents[axis];
  }
  return (char *)tensor->data + offset * (int64_t)kiln_dtype_bytes(tensor->dtype);
}

kiln_scalar kiln_tensor_element(const kiln_tensor *tensor, int64_t position) {
  return kiln_scalar_load(tensor->dtype, kiln_tensor_address(tensor, position));
}

kiln_tensor kiln_tensor_without_repeats(const kiln_tensor *tensor) {
  kiln_tensor stored = *tensor;
  for (int axis = 0; axis < stored.rank; axis++) {
    if (stored.strides[axis] == 0) stored.extents[axis] = kiln_smaller(stored.extents[axis], 1);
  }
  return stored;
}

bool kiln_tensor_is_uniform(const kiln_tensor *tensor) {
  if (kiln_tensor_count(tensor) == 0) return false;
  kiln_tensor stored = kiln_tensor_without_repeats(tensor);
  int64_t count = kiln_tensor_count(&stored);
  size_t element_bytes = kiln_dtype_bytes(stored.dtype);
  for (int64_t i = 1; i < count; i++) {
    if (memcmp(kiln_tensor_address(&stored, i), stored.data, element_bytes) != 0) return false;
  }
  return true;
}

/* A copy moves runs of `run_bytes` that are contiguous on both sides, over the `outer_rank`
   axes that are left. */
typedef struct strided_copy {
  const kiln_tensor *source;
  const kiln_tensor *destination;
  int outer_rank;
  int64_t element_bytes;
  int64_t run_bytes;
} strided_copy;

static inline void copy_spaced(const char *from, int64_t from_step, char *to, int64_t to_step,
                               int64_t count, size_t run_bytes) {
  for (int64_t i = 0; i < count; i++) {
    memcpy(to + i * to_step, from + i * from_step, run_bytes);
  }
}

static void copy_runs(const strided_copy *copy, int axis, const char *from, char *to) {
  int64_t extent = copy->source->extents[axis];
  int64_t from_step = copy->source->strides[axis] * copy->element_bytes;
  int64_t to_step = copy->destination->strides[axis] * copy->element_bytes;
  if (axis + 1 < copy->outer_rank) {
    for (int64_t i = 0; i < extent; i++) {
      copy_runs(copy, axis + 1, from + i * from_step, to + i * to_step);
    }
    return;
  }
  /* A constant length makes each run of a transposition one move, not a call. */
  switch (copy->run_bytes) {
    case sizeof(int8_t):
      copy_spaced(from, from_step, to, to_step, extent, sizeof(int8_t));
      break;
    case sizeof(int16_t):
      copy_spaced(from, from_step, to, to_step, extent, sizeof(int16_t));
      break;
    case sizeof(int32_t):
      copy_spaced(from, from_step, to, to_step, extent, sizeof(int32_t));
      break;
    default:
      copy_spaced(from, from_step, to, to_step, extent, copy->run_bytes);
  }
}

void kiln_tensor_copy(const kiln_tensor *source, const kiln_tensor *destination) {
  if (kiln_tensor_bytes(source) == 0) return;
  strided_copy copy = {source, destination, 0, (int64_t)kiln_dtype_bytes(source->dtype)};
  int64_t run = 1;
  while (!is_contiguous_from(source, copy.outer_rank, &run) ||
         !is_contiguous_from(destination, copy.outer_rank, &run)) {
    copy.outer_rank++;
  }
  copy.run_bytes = run * copy.element_bytes;
  if (copy.outer_rank == 0) {
    memcpy(destination->data, source->data, copy.run_bytes);
  } else {
    copy_runs(&copy, 0, source->data, destination->data);
  }
}

kiln_status *kiln_tensor_make_dense(const kiln_tensor *tensor, kiln_tensor *out_dense) {
  kiln_tensor dense;
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(tensor->dtype, tensor->rank, tensor->extents, &dense));
  if (kiln_tensor_is_dense(tensor)) {
    dense.data = tensor->data;
    dense.buffer = kiln_buffer_retain(tensor->buffer);
  } else {
    KILN_RETURN_IF_ERROR(kiln_tensor_allocate(&dense));
    kiln_tensor_copy(tensor, &dense);
  }
  *out_dense = dense;
  return NULL;
}

bool kiln_tensor_is_in_file(const kiln_tensor *tensor) {
  const kiln_buffer *buffer = tensor->buffer;
  if (buffer == NULL) return false;
  return buffer->kind == KILN_BUFFER_FILE || buffer->kind == KILN_BUFFER_LENT ||
         buffer->is_load_only;
}

kiln_status *kiln_tensor_make_resident(const kiln_tensor *tensor, kiln_tensor *out_dense) {
  kiln_tensor dense;
  KILN_RETURN_IF_ERROR(kiln_tensor_make_dense(tensor, &dense));
  if (!kiln_tensor_is_in_file(&dense)) {
    *out_dense = dense;
    return NULL;
  }
  kiln_tensor copy = dense;
  kiln_status *status = kiln_tensor_allocate(&copy);
  if (status == NULL) {
    kiln_tensor_copy(&dense, &copy);
    kiln_buffer_evict(dense.buffer, dense.data, kiln_tensor_bytes(&dense));
    *out_dense = copy;
  }
  kiln_buffer_release(dense.buffer);
  return status;
}
