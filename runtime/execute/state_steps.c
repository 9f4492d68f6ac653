/* The steps that use variables and queues. They touch only the run's transaction. */
#include <stdlib.h>

#include "base/integer.h"
#include "runtime/execute/execute.h"
#include "runtime/memory/array.h"
#include "runtime/memory/buffer_pool.h"

enum { LEAST_SPARE_ROOM = 32 };

/* A handle can be computed, and so is checked like any other data. */
static kiln_status *find_variable(kiln_run *run, const kiln_step *step, kiln_use use,
                                  int *out_variable) {
  int64_t handle = *(const int64_t *)kiln_cell_at(run, step->operands.items[0])->data;
  if (handle < 0 || handle >= run->state_table->variable_count ||
      run->transaction.access->uses[handle] < use) {
    return kiln_error(KILN_INVALID_MODEL, "the handle names no variable of this function");
  }
  *out_variable = (int)handle;
  return NULL;
}

static kiln_status *in_variable(kiln_status *status, const kiln_run *run, int variable) {
  if (status == NULL) return NULL;
  return kiln_error_in(status, "variable \"%s\"", run->state_table->variables[variable].name);
}

/* An operand with a reference that lets it outlive the run. Borrowed data is copied. */
static kiln_status *keep_operand(kiln_run *run, const kiln_step *step, int position,
                                 kiln_tensor *out_tensor) {
  *out_tensor = kiln_step_operands(run, step)[position];
  out_tensor->buffer =
      kiln_buffer_retain(kiln_cell_at(run, step->operands.items[position])->buffer);
  return out_tensor->buffer != NULL ? NULL : kiln_run_copy_tensor(run, out_tensor);
}

static kiln_status *fit_fresh_state(kiln_run *run, int variable) {
  kiln_content zeros = {0};
  KILN_RETURN_IF_ERROR(kiln_type_evaluate(run->state_table->fresh_types[variable],
                                          run->workspace->symbols, &zeros.tensor));
  KILN_RETURN_IF_ERROR(kiln_run_allocate_tensor(run, &zeros.tensor));
  memset(zeros.tensor.data, 0, kiln_tensor_bytes(&zeros.tensor));
  kiln_transaction_write(&run->transaction, variable, zeros);
  return NULL;
}

/* Replaces a tensor with a dense copy of another type. The old buffer is not released. */
static kiln_status *convert(kiln_run *run, kiln_tensor *tensor, kiln_dtype dtype) {
  kiln_tensor copy;
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(dtype, tensor->rank, tensor->extents, &copy));
  KILN_RETURN_IF_ERROR(kiln_run_allocate_tensor(run, &copy));
  kiln_convert_tensor(tensor, &copy);
  *tensor = copy;
  return NULL;
}

static kiln_status *read_variable(kiln_run *run, const kiln_step *step, int variable) {
  const kiln_content *content = &run->transaction.view[variable];
  if (content->is_fresh) KILN_RETURN_IF_ERROR(fit_fresh_state(run, variable));
  if (content->tensor.dtype == KILN_NO_DTYPE) {
    return kiln_error(KILN_INVALID_ARGUMENT, "it is read before it has a value");
  }
  kiln_tensor *value = run->workspace->passed;
  *value = content->tensor;
  bool only_binds_sizes = kiln_dies_at(run, step->bindings.items[0].slot, step);
  kiln_dtype declared = run->state_table->variables[variable].dtype;
  if (only_binds_sizes || (kiln_tensor_is_dense(value) && value->dtype == declared)) {
    value->dtype = declared;
    kiln_buffer_retain(value->buffer);
  } else {
    KILN_RETURN_IF_ERROR(convert(run, value, declared));
  }
  KILN_RETURN_IF_ERROR(kiln_bind_shapes(run, &step->bindings, NULL));
  if (run->transaction.access->uses[variable] == KILN_USE_READ) {
    kiln_cell_at(run, step->bindings.items[0].slot)->version = content->version;
  }
  return NULL;
}

kiln_status *kiln_step_read(kiln_run *run, const kiln_step *step) {
  int variable = 0;
  KILN_RETURN_IF_ERROR(find_variable(run, step, KILN_USE_READ, &variable));
  return in_variable(read_variable(run, step, variable), run, variable);
}

kiln_status *kiln_step_assign(kiln_run *run, const kiln_step *step) {
  int variable = 0;
  KILN_RETURN_IF_ERROR(find_variable(run, step, KILN_USE_WRITE, &variable));
  const kiln_variable *declared = &run->state_table->variables[variable];
  const kiln_tensor *value = &kiln_step_operands(run, step)[1];
  if (value->dtype != declared->dtype || value->rank != declared->rank) {
    return kiln_error(KILN_INVALID_MODEL, "variable \"%s\": expected %s of rank %d, got %s",
                      declared->name, kiln_dtype_name(declared->dtype), declared->rank,
                      kiln_spell_tensor(value).text);
  }
  kiln_content content = {0};
  KILN_RETURN_IF_ERROR(keep_operand(run, step, 1, &content.tensor));
  kiln_transaction_write(&run->transaction, variable, content);
  return NULL;
}

/* Appending */

static bool can_follow(const kiln_tensor *head, const kiln_tensor *tail, int64_t axis) {
  if (head->rank != tail->rank) return false;
  for (int other = 0; other < head->rank; other++) {
    if (other != axis && head->extents[other] != tail->extents[other]) return false;
  }
  return axis >= 0 && axis < head->rank;
}

/* Spare room may be written while the store and this view alone hold the buffer: no clone appends
   to it too, and a failed run leaves the published length as it was. */
static bool has_room(const kiln_content *content, int64_t length) {
  enum { STORE_AND_VIEW = 2 };
  return content->capacity > 0 && length <= content->capacity &&
         atomic_load(&content->tensor.buffer->references) <= STORE_AND_VIEW;
}

/* The checks of a cluster's inputs read all of a storage. No kernel reads its spare room. */
static bool reads_spare_room(const kiln_flags *flags) {
  return flags->check_cluster_input_numerics || flags->verify_clusters;
}

/* Storage for a value like `model`, of `length` along `axis`. The spare room is an eighth, since a
   cache may be most of a process's memory, and moving it costs about as much as reading it. */
static kiln_status *allocate_roomy(kiln_run *run, const kiln_tensor *model, int64_t axis,
                                   int64_t length, kiln_content *out_content) {
  kiln_content roomy = {*model, length + kiln_larger(length / 8, LEAST_SPARE_ROOM)};
  roomy.tensor.extents[axis] = roomy.capacity;
  KILN_RETURN_IF_ERROR(
      kiln_tensor_describe(model->dtype, model->rank, roomy.tensor.extents, &roomy.tensor));
  KILN_RETURN_IF_ERROR(kiln_run_allocate_tensor(run, &roomy.tensor));
  if (reads_spare_room(&run->workspace->settings->flags)) {
    memset(roomy.tensor.data, 0, kiln_tensor_bytes(&roomy.tensor));
  }
  roomy.tensor.extents[axis] = length;
  *out_content = roomy;
  return NULL;
}

static kiln_status *write_at_end(kiln_run *run, int variable, const kiln_tensor *tail,
                                 int64_t axis) {
  kiln_content *content = &run->transaction.view[variable];
  kiln_tensor *head = &content->tensor;
  int64_t length = head->extents[axis] + tail->extents[axis];
  if (!has_room(content, length)) {
    kiln_content roomy;
    KILN_RETURN_IF_ERROR(allocate_roomy(run, head, axis, length, &roomy));
    roomy.tensor.extents[axis] = head->extents[axis];
    kiln_tensor_copy(head, &roomy.tensor);
    kiln_transaction_write(&run->transaction, variable, roomy);
  }
  kiln_tensor room = *head;
  int64_t element_bytes = (int64_t)kiln_dtype_bytes(head->dtype);
  if (kiln_tensor_bytes(tail) > 0) {
    room.data = (char *)head->data + head->extents[axis] * head->strides[axis] * element_bytes;
    room.extents[axis] = tail->extents[axis];
    kiln_tensor_copy(tail, &room);
  }
  head->extents[axis] = length;
  content->version = KILN_NO_VERSION;
  return NULL;
}

static bool all_equal(const kiln_tensor *numbers, int64_t number) {
  for (int64_t i = 0; i < numbers->extents[0]; i++) {
    if (((const int64_t *)numbers->data)[i] != number) return false;
  }
  return true;
}

/* A write before the end goes to a copy, so that a failed run leaves the old value whole. */
static kiln_status *replace_tail(kiln_run *run, const kiln_step *step, int variable) {
  const kiln_tensor *given = kiln_step_operands(run, step);
  kiln_tensor operands[] = {run->transaction.view[variable].tensor, given[1], given[2]};
  const kiln_attributes *attributes = step->operation.attributes;
  int64_t axis = attributes->axis;
  int64_t length;
  if (!kiln_size_evaluate(attributes->shape.sizes[0], run->workspace->symbols, &length)) {
    return kiln_error(KILN_INVALID_ARGUMENT, "its length overflows 64 bits");
  }
  int64_t old_length = operands[0].extents[axis];
  if (length == old_length + given[1].extents[axis] && all_equal(&given[2], old_length)) {
    return write_at_end(run, variable, &given[1], axis);
  }
  kiln_content roomy;
  KILN_RETURN_IF_ERROR(allocate_roomy(run, &operands[0], axis, length, &roomy));
  kiln_call call = {step->operation, operands, &roomy.tensor};
  call.operation.op = KILN_OP_REPLACE_TAIL;
  kiln_status *status = kiln_run_primitive(&call);
  kiln_transaction_write(&run->transaction, variable, roomy);
  return status;
}

static kiln_status *append(kiln_run *run, const kiln_step *step, int variable) {
  const kiln_content *content = &run->transaction.view[variable];
  const kiln_tensor *tail = &kiln_step_operands(run, step)[1];
  int64_t axis = step->operation.attributes->axis;
  if (!can_follow(&content->tensor, tail, axis)) {
    return kiln_error(KILN_INVALID_ARGUMENT, "cannot append %s to %s", kiln_spell_tensor(tail).text,
                      kiln_spell_tensor(&content->tensor).text);
  }
  if (content->tensor.dtype != tail->dtype) {
    kiln_content narrowed = {content->tensor};
    KILN_RETURN_IF_ERROR(convert(run, &narrowed.tensor, tail->dtype));
    kiln_transaction_write(&run->transaction, variable, narrowed);
  }
  bool has_starts = step->operands.count > 2;
  KILN_RETURN_IF_ERROR(has_starts ? replace_tail(run, step, variable)
                                  : write_at_end(run, variable, tail, axis));
  kiln_tensor *storage = run->workspace->passed;
  *storage = content->tensor;
  storage->extents[axis] = content->capacity;
  kiln_buffer_retain(storage->buffer);
  return kiln_bind_shapes(run, &step->bindings, NULL);
}

kiln_status *kiln_step_append(kiln_run *run, const kiln_step *step) {
  int variable = 0;
  KILN_RETURN_IF_ERROR(find_variable(run, step, KILN_USE_WRITE, &variable));
  return in_variable(append(run, step, variable), run, variable);
}

/* Queues */

kiln_status *kiln_step_enqueue(kiln_run *run, const kiln_step *step) {
  kiln_item *item = calloc(1, sizeof *item + step->operands.count * sizeof(kiln_tensor));
  if (item == NULL) return kiln_out_of_memory();
  item->queue = kiln_find_queue(run->state_table, step->operation.attributes->name);
  kiln_item **end = &run->transaction.enqueued;
  while (*end != NULL) {
    end = &(*end)->next;
  }
  *end = item;
  for (; item->count < step->operands.count; item->count++) {
    KILN_RETURN_IF_ERROR(keep_operand(run, step, item->count, &item->tensors[item->count]));
  }
  return NULL;
}

kiln_status *kiln_step_dequeue(kiln_run *run, const kiln_step *step) {
  int queue = kiln_find_queue(run->state_table, step->operation.attributes->name);
  kiln_item *item = run->transaction.taken;
  while (item->queue != queue || item->is_spent) {
    item = item->next;
  }
  if (item->count != step->bindings.count) {
    return kiln_error(KILN_INVALID_MODEL, "expected %d tensors from the queue, got %d",
                      step->bindings.count, item->count);
  }
  item->is_spent = true;
  for (int i = 0; i < item->count; i++) {
    run->workspace->passed[i] = item->tensors[i];
    kiln_buffer_retain(item->tensors[i].buffer);
  }
  return kiln_bind_shapes(run, &step->bindings, NULL);
}
