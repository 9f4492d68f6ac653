#include "runtime/execute/caller_outputs.h"

#include "runtime/memory/array.h"
#include "runtime/state/port_names.h"

/* Most callers keep to the signature's order. */
int kiln_output_position(const kiln_run_options *options, const kiln_signature *signature,
                         size_t wanted) {
  if (options->output_count == 0) return (int)wanted;
  const char *name = options->outputs == NULL ? NULL : options->outputs[wanted];
  bool is_in_order = name != NULL && wanted < signature->output_count &&
                     strcmp(name, signature->outputs[wanted].name) == 0;
  if (is_in_order) return (int)wanted;
  return kiln_find_port(signature->outputs, signature->output_count, name);
}

typedef struct symbol_search {
  const kiln_index_list *known;
  bool has_unknown;
} symbol_search;

static void note_if_unknown(void *context, int symbol) {
  symbol_search *search = context;
  for (int i = 0; i < search->known->count; i++) {
    if (search->known->items[i] == symbol) return;
  }
  search->has_unknown = true;
}

/* An output may be a reshape of the slot, to sizes that only a later segment learns. */
static bool is_known_in(const kiln_segment *segment, const kiln_shape *shape) {
  symbol_search search = {&segment->symbols};
  for (int axis = 0; axis < shape->rank; axis++) {
    kiln_size_visit_symbols(shape->sizes[axis], note_if_unknown, &search);
  }
  return !search.has_unknown;
}

static bool overlaps(const kiln_array *array, const void *data, size_t bytes) {
  size_t array_bytes = kiln_dtype_bytes(array->dtype);
  for (int axis = 0; axis < array->rank; axis++) {
    array_bytes *= array->shape[axis];
  }
  uintptr_t start = (uintptr_t)data;
  uintptr_t array_start = (uintptr_t)array->data;
  return array_bytes > 0 && start < array_start + array_bytes && array_start < start + bytes;
}

/* Whether `data` is that of a cache which the step can update where it lies, as nothing reads the
   old value later. */
static bool updates_in_place(const kiln_workspace *workspace, const kiln_step *step,
                             const void *data, size_t bytes) {
  if (step->kind != KILN_STEP_PRIMITIVE || step->operation.op != KILN_OP_REPLACE_TAIL) return false;
  int cache = step->operands.items[0];
  for (int i = 1; i < step->operands.count; i++) {
    if (step->operands.items[i] == cache) return false;
  }
  return workspace->program->slots.items[cache].last_step == step &&
         workspace->cells[cache].data == data &&
         kiln_tensor_bytes(&workspace->steps[step->index].operands[0]) == bytes;
}

/* Later steps may still read any other input, and any output that has been placed. */
static bool is_in_use(const kiln_wanted_outputs *wanted, const kiln_step *step, const void *data,
                      size_t bytes) {
  int overlapping_inputs = 0;
  for (size_t i = 0; i < wanted->input_count; i++) {
    overlapping_inputs += overlaps(&wanted->inputs[i], data, bytes);
  }
  if (overlapping_inputs > updates_in_place(wanted->workspace, step, data, bytes)) return true;
  for (size_t i = 0; i < wanted->count; i++) {
    if (wanted->arrays[i] != NULL && overlaps(wanted->arrays[i], data, bytes)) return true;
  }
  return false;
}

static kiln_status *ask_for_memory(const kiln_wanted_outputs *wanted, const kiln_step *step,
                                   size_t index, size_t bytes, void **out_data) {
  const kiln_run_options *options = wanted->options;
  int position = kiln_output_position(options, wanted->signature, index);
  const kiln_type *type = wanted->workspace->program->output_types.items[position];
  kiln_tensor tensor;
  KILN_RETURN_IF_ERROR(kiln_type_evaluate(type, wanted->workspace->symbols, &tensor));
  if (kiln_tensor_bytes(&tensor) != bytes || bytes == 0) return NULL;

  const char *name = wanted->signature->outputs[position].name;
  kiln_array described = {name, tensor.dtype, tensor.rank, tensor.extents};
  tensor.data = options->place_output(options->place_output_context, index, &described);
  if (tensor.data == NULL || !kiln_tensor_is_dense(&tensor)) return NULL;
  if (is_in_use(wanted, step, tensor.data, bytes)) return NULL;
  *out_data = tensor.data;
  return kiln_array_adopt(name, &tensor, &wanted->arrays[index]);
}

static bool can_be_placed(const kiln_program *program, int position, int slot) {
  return program->entry->outputs.items[position] == slot &&
         program->output_types.items[position]->dtype != KILN_STRING &&
         program->output_ranks.items[position] == NULL &&
         program->entry->output_gates.items[position] == KILN_ALWAYS_LIVE &&
         is_known_in(program->slots.items[slot].segment,
                     &program->output_types.items[position]->shape);
}

kiln_status *kiln_place_output(void *context, const kiln_step *step, int slot, size_t bytes,
                               void **out_data) {
  const kiln_wanted_outputs *wanted = context;
  for (size_t i = 0; i < wanted->count; i++) {
    int position = kiln_output_position(wanted->options, wanted->signature, i);
    if (!can_be_placed(wanted->workspace->program, position, slot)) continue;
    return ask_for_memory(wanted, step, i, bytes, out_data);
  }
  return NULL;
}
