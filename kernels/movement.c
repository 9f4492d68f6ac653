/* The ops that only move elements. Each is a copy from or to a strided view. */
#include <inttypes.h>

#include "base/integer.h"
#include "kernels/families.h"

typedef struct transfer {
  const kiln_tensor *source;
  const kiln_tensor *destination;
  int axis; /* What the threads split. */
} transfer;

static kiln_tensor part_of(const kiln_tensor *tensor, int axis, int64_t first, int64_t count) {
  kiln_tensor part = *tensor;
  part.data = kiln_address(tensor, first * tensor->strides[axis]);
  part.extents[axis] = count;
  return part;
}

static void copy_range(void *context, int worker, int64_t begin, int64_t end) {
  const transfer *copy = context;
  kiln_tensor source = part_of(copy->source, copy->axis, begin, end - begin);
  kiln_tensor destination = part_of(copy->destination, copy->axis, begin, end - begin);
  kiln_tensor_copy(&source, &destination);
}

void kiln_share_copy(const kiln_call *call, const kiln_tensor *source,
                     const kiln_tensor *destination) {
  int axis = 0;
  while (axis < source->rank && source->extents[axis] == 1) {
    axis++;
  }
  if (axis == source->rank || kiln_tensor_count(source) == 0) {
    kiln_tensor_copy(source, destination);
    return;
  }
  kiln_share_work(call, source->extents[axis], kiln_extent_product(source, axis + 1, source->rank),
                  copy_range, &(transfer){source, destination, axis});
}

kiln_status *kiln_run_reshape(const kiln_call *call) {
  const kiln_tensor *result = &call->results[0];
  bool is_in_place = result->data == call->operands[0].data;
  if (!is_in_place) memcpy(result->data, call->operands[0].data, kiln_tensor_bytes(result));
  return NULL;
}

kiln_status *kiln_run_transpose(const kiln_call *call) {
  kiln_tensor view = call->results[0];
  view.data = call->operands[0].data;
  for (int axis = 0; axis < view.rank; axis++) {
    view.strides[axis] = call->operands[0].strides[call->operation.attributes->axes.items[axis]];
  }
  kiln_share_copy(call, &view, &call->results[0]);
  return NULL;
}

static void fill(const kiln_call *call, const kiln_tensor *operand) {
  kiln_tensor view = call->results[0];
  view.data = operand->data;
  for (int axis = 0; axis < view.rank; axis++) {
    bool repeats = operand->rank == 0 || operand->extents[axis] == 1;
    view.strides[axis] = repeats ? 0 : operand->strides[axis];
  }
  kiln_share_copy(call, &view, &call->results[0]);
}

kiln_status *kiln_run_broadcast(const kiln_call *call) {
  fill(call, &call->operands[0]);
  return NULL;
}

/* The part of `whole` that starts at the call's offsets and has the shape of `like`. */
static kiln_status *offset_part(const kiln_call *call, const kiln_tensor *whole,
                                const kiln_tensor *like, kiln_tensor *out_part) {
  int64_t offsets[KILN_MAX_RANK];
  KILN_RETURN_IF_ERROR(kiln_call_offsets(call, offsets));
  *out_part = *whole;
  for (int axis = 0; axis < whole->rank; axis++) {
    *out_part = part_of(out_part, axis, offsets[axis], like->extents[axis]);
  }
  return NULL;
}

kiln_status *kiln_run_slice(const kiln_call *call) {
  kiln_tensor view;
  KILN_RETURN_IF_ERROR(offset_part(call, &call->operands[0], &call->results[0], &view));
  for (int axis = 0; axis < view.rank; axis++) {
    if (view.extents[axis] > 1)
      view.strides[axis] *= call->operation.attributes->strides.items[axis];
  }
  kiln_share_copy(call, &view, &call->results[0]);
  return NULL;
}

kiln_status *kiln_run_pad(const kiln_call *call) {
  kiln_tensor inside;
  KILN_RETURN_IF_ERROR(offset_part(call, &call->results[0], &call->operands[0], &inside));
  fill(call, &call->operands[1]);
  kiln_share_copy(call, &call->operands[0], &inside);
  return NULL;
}

kiln_status *kiln_run_concat(const kiln_call *call) {
  int axis = (int)call->operation.attributes->axis;
  int64_t first = 0;
  for (int i = 0; i < call->operation.operand_count; i++) {
    const kiln_tensor *operand = &call->operands[i];
    kiln_tensor place = part_of(&call->results[0], axis, first, operand->extents[axis]);
    kiln_share_copy(call, operand, &place);
    first += operand->extents[axis];
  }
  return NULL;
}

kiln_status *kiln_run_replace_tail(const kiln_call *call) {
  int axis = (int)call->operation.attributes->axis;
  const int64_t *starts = call->operands[2].data;
  int64_t fresh_length = call->operands[1].extents[axis];
  int64_t length = call->results[0].extents[axis];
  bool is_in_place = call->results[0].data == call->operands[0].data;
  int64_t zeros_end = length;
  if (is_in_place) KILN_RETURN_IF_ERROR(kiln_call_offsets(call, &zeros_end));
  int64_t zero = 0;
  for (int64_t entry = 0; entry < call->results[0].extents[0]; entry++) {
    int64_t start = starts[entry];
    if (start < 0 || start > call->operands[0].extents[axis] || start > length - fresh_length) {
      return kiln_error(KILN_INVALID_ARGUMENT, "the start %" PRId64 " is outside the cache", start);
    }
    kiln_tensor old = part_of(&call->operands[0], 0, entry, 1);
    kiln_tensor result = part_of(&call->results[0], 0, entry, 1);
    int64_t zero_count = kiln_larger(kiln_smaller(zeros_end, length) - start - fresh_length, 0);
    kiln_tensor zeros = part_of(&result, axis, 0, zero_count);
    zeros.data = &zero;
    memset(zeros.strides, 0, sizeof zeros.strides);
    kiln_tensor parts[] = {part_of(&old, axis, 0, start), part_of(&call->operands[1], 0, entry, 1),
                           zeros};
    int64_t first = 0;
    for (int i = 0; i < KILN_COUNT_OF(parts); i++) {
      kiln_tensor place = part_of(&result, axis, first, parts[i].extents[axis]);
      if (i > 0 || !is_in_place) kiln_share_copy(call, &parts[i], &place);
      first += parts[i].extents[axis];
    }
  }
  return NULL;
}
