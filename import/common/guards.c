#include "import/common/guards.h"

typedef struct symbol_search {
  bool *is_of_input;
  bool found_other;
} symbol_search;

static void mark_input_symbol(void *context, int symbol) {
  ((symbol_search *)context)->is_of_input[symbol] = true;
}

static void note_other_symbol(void *context, int symbol) {
  symbol_search *search = context;
  if (!search->is_of_input[symbol]) search->found_other = true;
}

kiln_guards kiln_guards_of(const kiln_function *entry) {
  kiln_arena *arena = &entry->module->arena;
  int symbol_count = entry->module->sizes.symbols.count;
  kiln_guards guards = {.symbol_count = symbol_count,
                        .symbols = KILN_NEW_ARRAY(arena, int64_t, symbol_count)};
  symbol_search search = {KILN_NEW_ARRAY(&entry->module->scratch, bool, symbol_count)};
  for (int i = 0; i < entry->inputs.count; i++) {
    const kiln_value *input = entry->inputs.items[i];
    KILN_APPEND(arena, &guards.input_types, &input->type);
    kiln_node_visit_bindable(input->node, mark_input_symbol, &search);
  }
  for (int i = 0; i < entry->requirements.count; i++) {
    const kiln_requirement *requirement = &entry->requirements.items[i];
    search.found_other = false;
    kiln_size_visit_symbols(requirement->left, note_other_symbol, &search);
    kiln_size_visit_symbols(requirement->right, note_other_symbol, &search);
    if (!search.found_other) KILN_APPEND(arena, &guards.requirements, *requirement);
  }
  return guards;
}

kiln_guards kiln_copy_guards(kiln_copier *copier, const kiln_guards *guards) {
  kiln_arena *arena = copier->arena;
  kiln_guards copy = {.symbol_count = guards->symbol_count,
                      .symbols = KILN_NEW_ARRAY(arena, int64_t, guards->symbol_count)};
  for (int i = 0; i < guards->input_types.count; i++) {
    KILN_APPEND(arena, &copy.input_types, kiln_copy_type(copier, guards->input_types.items[i]));
  }
  for (int i = 0; i < guards->requirements.count; i++) {
    KILN_APPEND(arena, &copy.requirements,
                kiln_copy_requirement(copier, &guards->requirements.items[i]));
  }
  return copy;
}

static void bind_symbols(const kiln_shape *shape, const kiln_array *input, int64_t *symbols) {
  for (int axis = 0; axis < shape->rank; axis++) {
    int symbol = kiln_size_as_symbol(shape->sizes[axis]);
    if (symbol >= 0) symbols[symbol] = input->shape[axis];
  }
}

static bool has_shape(const kiln_array *input, const kiln_shape *shape, const int64_t *symbols) {
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t extent;
    if (!kiln_size_evaluate(shape->sizes[axis], symbols, &extent)) return false;
    if (extent != input->shape[axis]) return false;
  }
  return true;
}

bool kiln_guards_hold(const kiln_guards *guards, const kiln_array *inputs) {
  const kiln_type *const *types = guards->input_types.items;
  for (int i = 0; i < guards->input_types.count; i++) {
    bind_symbols(&types[i]->shape, &inputs[i], guards->symbols);
  }
  for (int i = 0; i < guards->input_types.count; i++) {
    if (!has_shape(&inputs[i], &types[i]->shape, guards->symbols)) return false;
  }
  for (int i = 0; i < guards->requirements.count; i++) {
    if (!kiln_requirement_holds(&guards->requirements.items[i], guards->symbols)) return false;
  }
  return true;
}
