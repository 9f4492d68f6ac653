/* The ops that only move elements. Each is a copy from or to a strided view. */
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
