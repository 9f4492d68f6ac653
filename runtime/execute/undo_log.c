#include "runtime/execute/undo_log.h"

#include "runtime/memory/buffer_pool.h"

/* Slices of one tensor as they were. It fills the start of its own buffer. */
struct kiln_undo_record {
  kiln_undo_record *earlier;
  kiln_buffer *buffer;
  size_t slice_bytes;
  int64_t slice_count;
  char *saved;
  char *places[];
};

static int64_t product(const int64_t *extents, int begin, int end) {
  int64_t result = 1;
  for (int axis = begin; axis < end; axis++) {
    result *= extents[axis];
  }
  return result;
}

/* A scatter's data is [outer, addressed, slice], and its updates are [outer, picks, slice]. */
typedef struct scatter_view {
  const kiln_tensor *data;
  const kiln_tensor *indices;
  int index_count;
  int axis;
  const int64_t *pick_extents;
  int pick_rank;
} scatter_view;

/* Returns false if an index is out of range. */
static bool find_slice(const scatter_view *scatter, int64_t outer, int64_t pick,
                       int64_t *out_slice) {
  *out_slice = outer;
  for (int i = 0; i < scatter->index_count; i++) {
    kiln_tensor indices = scatter->indices[i];
    for (int axis = 0; axis < indices.rank; axis++) {
      if (indices.extents[axis] == 1) indices.strides[axis] = 0;
      indices.extents[axis] = scatter->pick_extents[axis];
    }
    int64_t index = kiln_tensor_element(&indices, pick).integer;
    int64_t extent = scatter->data->extents[scatter->axis + i];
    if (index < -extent || index >= extent) return false;
    *out_slice = *out_slice * extent + (index < 0 ? index + extent : index);
  }
  return true;
}

static kiln_status *save_slices(kiln_run *run, const scatter_view *scatter) {
  const kiln_tensor *data = scatter->data;
  int64_t pick_count = product(scatter->pick_extents, 0, scatter->pick_rank);
  int64_t most_slices = product(data->extents, 0, scatter->axis) * pick_count;
  size_t slice_bytes = product(data->extents, scatter->axis + scatter->index_count, data->rank) *
                       kiln_dtype_bytes(data->dtype);
  kiln_buffer *buffer;
  KILN_RETURN_IF_ERROR(kiln_run_allocate(
      run, sizeof(kiln_undo_record) + most_slices * (sizeof(char *) + slice_bytes), &buffer));
  kiln_undo_record *record = (kiln_undo_record *)buffer->data;
  *record = (kiln_undo_record){run->undo_log, buffer, slice_bytes,
                               .saved = (char *)&record->places[most_slices]};
  run->undo_log = record;
  for (int64_t i = 0; i < most_slices; i++) {
    int64_t slice;
    if (!find_slice(scatter, i / pick_count, i % pick_count, &slice)) continue;
    char *place = (char *)data->data + slice * slice_bytes;
    memcpy(record->saved + record->slice_count * slice_bytes, place, slice_bytes);
    record->places[record->slice_count++] = place;
  }
  return NULL;
}

kiln_status *kiln_prepare_update(kiln_run *run, const kiln_step *step, bool *out_in_place) {
  /* Logging scattered slices pays only when they are a small part of the data. */
  enum { LEAST_SAVING = 16 };
  const kiln_content *content = &run->transaction.view[*step->updated_variable];
  const kiln_buffer *buffer = kiln_cell_at(run, step->operands.items[0])->buffer;
  const kiln_tensor *operands = kiln_step_operands(run, step);
  const kiln_tensor *updates = &operands[1];
  bool is_published = content->version != KILN_NO_VERSION;
  int holders = is_published ? 3 : 2; /* The store, the view and the slot. */
  *out_in_place = buffer == content->tensor.buffer && atomic_load(&buffer->references) == holders;
  if (!*out_in_place || !is_published || kiln_tensor_bytes(updates) == 0) return NULL;
  *out_in_place = kiln_tensor_bytes(updates) * LEAST_SAVING <= kiln_tensor_bytes(&operands[0]);
  if (!*out_in_place) return NULL;

  scatter_view scatter = {&operands[0], &operands[2], step->operands.count - 2,
                          (int)step->operation.attributes->axis};
  scatter.pick_extents = &updates->extents[scatter.axis];
  scatter.pick_rank = updates->rank - scatter.data->rank + scatter.index_count;
  return save_slices(run, &scatter);
}

void kiln_end_undo_log(kiln_run *run, bool restore) {
  while (run->undo_log != NULL) {
    const kiln_undo_record *record = run->undo_log;
    for (int64_t i = 0; restore && i < record->slice_count; i++) {
      memcpy(record->places[i], record->saved + i * record->slice_bytes, record->slice_bytes);
    }
    run->undo_log = record->earlier;
    kiln_buffer_pool_release(record->buffer);
  }
}
