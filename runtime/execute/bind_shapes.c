/* Where symbols get their values: from the sizes of tensors that arrive, or from their elements. */
#include <inttypes.h>

#include "runtime/execute/execute.h"
#include "runtime/memory/array.h"

static bool is_in_bounds(const kiln_size *symbol, int64_t value) {
  return symbol->bounds.low <= value && value <= symbol->bounds.high;
}

/* Proofs about sizes rely on the bounds of symbols, so these are checked too. */
static bool size_matches(const kiln_size *size, const int64_t *symbols, int64_t value) {
  int64_t expected;
  return kiln_size_evaluate(size, symbols, &expected) && expected == value &&
         is_in_bounds(size, value);
}

static bool has_form(const kiln_tensor *tensor, const kiln_type *type) {
  return tensor->dtype == type->dtype && tensor->rank == type->shape.rank;
}

/* The first axis of a tensor of the right form whose size is wrong, or -1. */
static int wrong_axis(const kiln_tensor *tensor, const kiln_type *type, const int64_t *symbols) {
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (!size_matches(type->shape.sizes[axis], symbols, tensor->extents[axis])) return axis;
  }
  return -1;
}

typedef struct mismatch {
  kiln_arena arena;
  const kiln_workspace *workspace;
  const kiln_shape_binding_list *bindings;
  const kiln_port *names;
  int position;
} mismatch;

/* The name of the input that gave `size` its value, or NULL. */
static const char *binder_of(const mismatch *found, const kiln_size *size) {
  for (int i = 0; found->names != NULL && i < found->bindings->count; i++) {
    const kiln_shape *shape = &found->bindings->items[i].type->shape;
    for (int axis = 0; axis < shape->rank; axis++) {
      if (shape->sizes[axis] == size) return found->names[i].name;
    }
  }
  return NULL;
}

static void explain_size(kiln_text *text, const mismatch *found, const kiln_size *size) {
  int64_t value;
  if (kiln_size_is_constant(size, NULL)) return;
  if (!kiln_size_evaluate(size, found->workspace->symbols, &value)) return;
  kiln_text_print(text, "; %s ", kiln_size_text(text->arena, size));
  if (!is_in_bounds(size, value)) {
    kiln_text_print(text, "must be from %" PRId64 " to %" PRId64, size->bounds.low,
                    size->bounds.high);
    return;
  }
  kiln_text_print(text, "is %" PRId64, value);
  const char *binder = kiln_size_as_symbol(size) < 0 ? NULL : binder_of(found, size);
  if (binder != NULL) kiln_text_print(text, " in input \"%s\"", binder);
}

static void raise_mismatch(void *context) {
  mismatch *found = context;
  const kiln_type *type = found->bindings->items[found->position].type;
  const kiln_tensor *tensor = &found->workspace->passed[found->position];
  kiln_text text = {&found->arena};
  if (found->names != NULL) {
    kiln_text_print(&text, "input \"%s\": ", found->names[found->position].name);
  }
  kiln_text_print(&text, "expected %s, got %s", kiln_type_text(&found->arena, type),
                  kiln_spell_tensor(tensor).text);
  if (has_form(tensor, type)) {
    int axis = wrong_axis(tensor, type, found->workspace->symbols);
    explain_size(&text, found, type->shape.sizes[axis]);
  }
  kiln_raise(KILN_INVALID_ARGUMENT, "%s", text.bytes);
}

static kiln_status *report_mismatch(const kiln_run *run, const kiln_shape_binding_list *bindings,
                                    const kiln_port *names, int position) {
  mismatch found = {{0}, run->workspace, bindings, names, position};
  kiln_status *status = kiln_attempt(raise_mismatch, &found);
  kiln_arena_release(&found.arena);
  return status;
}

static void bind_axes(int64_t *symbols, const kiln_shape_binding *binding,
                      const kiln_tensor *tensor) {
  for (int axis = 0; axis < tensor->rank; axis++) {
    if ((binding->binding_axes >> axis & 1) == 0) continue;
    symbols[kiln_size_as_symbol(binding->type->shape.sizes[axis])] = tensor->extents[axis];
  }
}

kiln_status *kiln_bind_shapes(kiln_run *run, const kiln_shape_binding_list *bindings,
                              const kiln_port *names) {
  const kiln_tensor *tensors = run->workspace->passed;
  int64_t *symbols = run->workspace->symbols;
  for (int i = 0; i < bindings->count; i++) {
    *kiln_cell_at(run, bindings->items[i].slot) = (kiln_cell){tensors[i].data, tensors[i].buffer};
  }
  for (int i = 0; i < bindings->count; i++) {
    if (!has_form(&tensors[i], bindings->items[i].type)) {
      return report_mismatch(run, bindings, names, i);
    }
    bind_axes(symbols, &bindings->items[i], &tensors[i]);
  }
  for (int i = 0; i < bindings->count; i++) {
    if (wrong_axis(&tensors[i], bindings->items[i].type, symbols) >= 0) {
      return report_mismatch(run, bindings, names, i);
    }
  }
  return NULL;
}

kiln_status *kiln_bind_inputs(kiln_run *run, const kiln_port *names) {
  const kiln_shape_binding_list *bindings = &run->workspace->program->entry->inputs;
  KILN_RETURN_IF_ERROR(kiln_bind_shapes(run, bindings, names));
  for (int i = 0; i < bindings->count; i++) {
    kiln_tensor *input = &run->workspace->passed[i];
    if (kiln_tensor_is_dense(input)) continue;
    KILN_RETURN_IF_ERROR(kiln_run_copy_tensor(run, input));
    *kiln_cell_at(run, bindings->items[i].slot) = (kiln_cell){input->data, input->buffer};
  }
  return NULL;
}

kiln_status *kiln_step_bind_sizes(kiln_run *run, const kiln_step *step) {
  const kiln_tensor *operand = kiln_step_operands(run, step);
  const kiln_size_list *elements = &step->operation.attributes->elements;
  int64_t *symbols = run->workspace->symbols;
  for (int i = 0; i < step->binding_elements.count; i++) {
    int position = step->binding_elements.items[i];
    symbols[kiln_size_as_symbol(elements->items[position])] =
        kiln_tensor_element(operand, position).integer;
  }
  for (int i = 0; i < elements->count; i++) {
    const kiln_size *symbol = elements->items[i];
    int64_t value = kiln_tensor_element(operand, i).integer;
    if (size_matches(symbol, symbols, value)) continue;
    int64_t known = symbols[kiln_size_as_symbol(symbol)];
    kiln_bounds allowed = known == value ? symbol->bounds : (kiln_bounds){known, known};
    return kiln_error(KILN_INVALID_ARGUMENT,
                      "size %d must be from %" PRId64 " to %" PRId64 ", got %" PRId64, i,
                      allowed.low, allowed.high, value);
  }
  return NULL;
}
