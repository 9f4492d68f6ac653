#include "runtime/state/shared_prefixes.h"

#include <unistd.h>

#include "base/integer.h"
#include "base/tensor/overlay.h"

enum {
  /* Appending copies the last page of each run, so shorter runs would share little. */
  FEWEST_RUN_PAGES = 4,
  LEAST_SPARE_ROOM = 1024,
  /* A clone copies what was appended since the move, while that is at most this part of the rest.
   */
  COPIED_DIVISOR = 8,
};

/* A *run* is the contiguous memory of one position on the axes before the one that grows. */
typedef struct runs {
  int64_t count;
  int64_t position_bytes; /* Of one position on the growing axis. */
  int64_t length;
} runs;

static runs runs_of(const kiln_tensor *tensor, int axis) {
  runs found = {1, (int64_t)kiln_dtype_bytes(tensor->dtype), tensor->extents[axis]};
  for (int other = 0; other < tensor->rank; other++) {
    if (other < axis) found.count *= tensor->extents[other];
    if (other > axis) found.position_bytes *= tensor->extents[other];
  }
  return found;
}

static bool is_mostly_shared(const kiln_content *content, int axis) {
  int64_t own_length = content->tensor.extents[axis] - content->shared_length;
  return content->shared_length > 0 && own_length <= content->shared_length / COPIED_DIVISOR;
}

static int64_t capacity_for(int64_t length) {
  return 2 * length + LEAST_SPARE_ROOM;
}

/* The room that a variable needs in a new file, or 0 if it stays where it is. */
static size_t bytes_to_move(const kiln_content *content, int axis) {
  if (axis < 0 || content->tensor.dtype == KILN_NO_DTYPE || is_mostly_shared(content, axis)) {
    return 0;
  }
  runs own = runs_of(&content->tensor, axis);
  if (own.length * own.position_bytes < (int64_t)FEWEST_RUN_PAGES * getpagesize()) return 0;
  return kiln_round_up(own.count * capacity_for(own.length) * own.position_bytes, getpagesize());
}

/* Leaves the variable as it is if the system refuses. */
static void move_to_file(kiln_transaction *original, int variable, int axis, kiln_memory_file *file,
                         size_t offset) {
  kiln_content moved = original->view[variable];
  const kiln_tensor *old = &original->view[variable].tensor;
  runs own = runs_of(old, axis);
  moved.capacity = capacity_for(own.length);
  moved.shared_length = own.length;
  int64_t run_elements = kiln_tensor_count(old) / own.count;
  for (int64_t run = 0; run < own.count; run++) {
    if (!kiln_memory_file_write(file, offset + run * moved.capacity * own.position_bytes,
                                kiln_tensor_address(old, run * run_elements),
                                own.length * own.position_bytes)) {
      return;
    }
  }
  int64_t stride = 1;
  for (int other = old->rank - 1; other >= 0; other--) {
    moved.tensor.strides[other] = stride;
    stride *= other == axis ? moved.capacity : old->extents[other];
  }
  moved.tensor.buffer = kiln_overlay_create(file, offset, stride * kiln_dtype_bytes(old->dtype));
  if (moved.tensor.buffer == NULL) return;
  moved.tensor.data = moved.tensor.buffer->data;
  kiln_transaction_write(original, variable, moved);
}

static void move_long_states(const kiln_state_table *state_table, kiln_transaction *original) {
  size_t total = 0;
  for (int i = 0; i < state_table->variable_count; i++) {
    total += bytes_to_move(&original->view[i], kiln_growing_axis(state_table, i));
  }
  kiln_memory_file *file = total == 0 ? NULL : kiln_memory_file_create(total);
  if (file == NULL) return;
  size_t offset = 0;
  for (int i = 0; i < state_table->variable_count; i++) {
    int axis = kiln_growing_axis(state_table, i);
    size_t bytes = bytes_to_move(&original->view[i], axis);
    if (bytes > 0) move_to_file(original, i, axis, file, offset);
    offset += bytes;
  }
  kiln_memory_file_release(file);
}

/* The positions from `first` on. */
static kiln_tensor tail_of(kiln_tensor tensor, int axis, int64_t first) {
  tensor.data = (char *)tensor.data + first * tensor.strides[axis] * kiln_dtype_bytes(tensor.dtype);
  tensor.extents[axis] -= first;
  return tensor;
}

static kiln_content share(const kiln_content *original, int axis) {
  kiln_content own = *original;
  bool has_overlay = axis >= 0 && is_mostly_shared(original, axis);
  own.tensor.buffer = has_overlay ? kiln_overlay_again(original->tensor.buffer) : NULL;
  if (own.tensor.buffer == NULL) {
    own.tensor.buffer = kiln_buffer_retain(original->tensor.buffer);
    return own;
  }
  own.tensor.data = own.tensor.buffer->data;
  kiln_tensor source = tail_of(original->tensor, axis, own.shared_length);
  kiln_tensor destination = tail_of(own.tensor, axis, own.shared_length);
  kiln_tensor_copy(&source, &destination);
  return own;
}

void kiln_share_prefixes(const kiln_state_table *state_table, kiln_transaction *original,
                         kiln_content *out_contents) {
  move_long_states(state_table, original);
  for (int i = 0; i < state_table->variable_count; i++) {
    out_contents[i] = share(&original->view[i], kiln_growing_axis(state_table, i));
  }
}
