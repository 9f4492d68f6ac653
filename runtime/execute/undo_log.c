#include "runtime/execute/undo_log.h"

#include "runtime/memory/buffer_pool.h"

/* Blocks of one tensor as they were. It fills the start of its own buffer. */
struct kiln_undo_record {
  kiln_undo_record *earlier;
  kiln_buffer *buffer;
  size_t block_bytes;
  int64_t block_count;
  char *saved;
  char *places[];
};

/* The variable that the step's handle is known to name, or -1. */
static int64_t known_variable(const kiln_program *program, const kiln_step *step) {
  const int64_t *handle = program->slots.items[step->operands.items[0]].constant;
  return handle == NULL ? -1 : *handle;
}

static bool may_use_variable(const kiln_program *program, const kiln_step *step, int64_t variable) {
  if (step->node == NULL || !kiln_node_contains(step->node, KILN_STATEFUL)) return false;
  bool has_handle = step->kind == KILN_STEP_READ || step->kind == KILN_STEP_ASSIGN;
  if (!has_handle) return step->kind != KILN_STEP_PRIMITIVE;
  int64_t other = known_variable(program, step);
  return other < 0 || other == variable;
}

/* Whether the next use of the variable after the scatter is sure to come, and assigns its result.
 */
static bool is_assigned_next(const kiln_program *program, const kiln_step *scatter,
                             int64_t variable) {
  for (int i = scatter->index + 1; i < program->steps.count; i++) {
    const kiln_step *step = program->steps.items[i];
    if (!may_use_variable(program, step, variable)) continue;
    return step->kind == KILN_STEP_ASSIGN && known_variable(program, step) == variable &&
           step->operands.items[1] == scatter->receivers.items[0].slot;
  }
  return false;
}

void kiln_find_variable_updates(kiln_program *program) {
  bool has_dead_values = program->gate_count > 1;
  for (int i = 0; !has_dead_values && i < program->steps.count; i++) {
    const kiln_step *read = program->steps.items[i];
    if (read->kind != KILN_STEP_READ || known_variable(program, read) < 0) continue;
    int slot = read->receivers.items[0].slot;
    kiln_step *user = program->slots.items[slot].last_step;
    if (user == NULL || user->kind != KILN_STEP_SCATTER || user->operands.items[0] != slot) {
      continue;
    }
    if (is_assigned_next(program, user, known_variable(program, read))) {
      user->updated_variable = program->slots.items[read->operands.items[0]].constant;
    }
  }
}

static int64_t product(const int64_t *extents, int begin, int end) {
  int64_t result = 1;
  for (int axis = begin; axis < end; axis++) {
    result *= extents[axis];
  }
  return result;
}

/* A scatter's data is [outer, addressed, block], and its updates are [outer, picks, block]. */
typedef struct scatter_layout {
  const kiln_tensor *data;
  const kiln_tensor *indices;
  int index_count;
  int axis;
  const int64_t *pick_extents;
  int pick_rank;
} scatter_layout;

/* Returns false if an index is out of range. */
static bool find_block(const scatter_layout *layout, int64_t outer, int64_t pick,
                       int64_t *out_block) {
  *out_block = outer;
  for (int i = 0; i < layout->index_count; i++) {
    kiln_tensor indices = layout->indices[i];
    for (int axis = 0; axis < indices.rank; axis++) {
      if (indices.extents[axis] == 1) indices.strides[axis] = 0;
      indices.extents[axis] = layout->pick_extents[axis];
    }
    int64_t index = kiln_tensor_element(&indices, pick).integer;
    int64_t extent = layout->data->extents[layout->axis + i];
    if (index < -extent || index >= extent) return false;
    *out_block = *out_block * extent + (index < 0 ? index + extent : index);
  }
  return true;
}

static kiln_status *save_blocks(kiln_run *run, const scatter_layout *layout) {
  const kiln_tensor *data = layout->data;
  int64_t pick_count = product(layout->pick_extents, 0, layout->pick_rank);
  int64_t most_blocks = product(data->extents, 0, layout->axis) * pick_count;
  size_t block_bytes = product(data->extents, layout->axis + layout->index_count, data->rank) *
                       kiln_dtype_bytes(data->dtype);
  kiln_buffer *buffer;
  KILN_RETURN_IF_ERROR(kiln_run_allocate(
      run, sizeof(kiln_undo_record) + most_blocks * (sizeof(char *) + block_bytes), &buffer));
  kiln_undo_record *record = (kiln_undo_record *)buffer->data;
  *record = (kiln_undo_record){run->undo_log, buffer, block_bytes,
                               .saved = (char *)&record->places[most_blocks]};
  run->undo_log = record;
  for (int64_t i = 0; i < most_blocks; i++) {
    int64_t block;
    if (!find_block(layout, i / pick_count, i % pick_count, &block)) continue;
    char *place = (char *)data->data + block * block_bytes;
    memcpy(record->saved + record->block_count * block_bytes, place, block_bytes);
    record->places[record->block_count++] = place;
  }
  return NULL;
}

kiln_status *kiln_prepare_update(kiln_run *run, const kiln_step *step, bool *out_in_place) {
  /* Logging scattered blocks pays only when they are a small part of the data. */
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

  scatter_layout layout = {&operands[0], &operands[2], step->operands.count - 2,
                           (int)step->node->attributes->axis};
  layout.pick_extents = &updates->extents[layout.axis];
  layout.pick_rank = updates->rank - layout.data->rank + layout.index_count;
  return save_blocks(run, &layout);
}

void kiln_end_undo_log(kiln_run *run, bool restore) {
  while (run->undo_log != NULL) {
    const kiln_undo_record *record = run->undo_log;
    for (int64_t i = 0; restore && i < record->block_count; i++) {
      memcpy(record->places[i], record->saved + i * record->block_bytes, record->block_bytes);
    }
    run->undo_log = record->earlier;
    kiln_recycler_release(record->buffer);
  }
}
