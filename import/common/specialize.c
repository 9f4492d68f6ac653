#include "import/common/specialize.h"

#include "import/common/shapes.h"

/* Larger inputs are data, and importing again for each of their values would never pay. */
enum { MAX_FIXED_ELEMENTS = 1024 };

static kiln_fixed_input *find_fixed(const kiln_specializer *specializer, const char *name) {
  for (int i = 0; i < specializer->fixed.count; i++) {
    if (strcmp(specializer->fixed.items[i].name, name) == 0) return &specializer->fixed.items[i];
  }
  return NULL;
}

static void fix(kiln_specializer *specializer, const char *name, kiln_reliance reliance) {
  kiln_fixed_input *known = find_fixed(specializer, name);
  if (known != NULL && known->reliance >= reliance) return;
  if (known != NULL) {
    known->reliance = reliance;
  } else {
    KILN_APPEND(&specializer->module->scratch, &specializer->fixed, {name, reliance});
  }
  specializer->fixed_more = true;
  specializer->limits.count = 0; /* Their symbols may be gone. */
}

void kiln_fix_shape_of(kiln_specializer *specializer, const char *input) {
  fix(specializer, input, KILN_RELIES_ON_SHAPE);
}

static _Noreturn void give_up(const kiln_specializer *specializer, kiln_status *status) {
  bool blames_inputs = specializer->has_misfit && kiln_status_code(status) == KILN_INVALID_MODEL;
  if (!blames_inputs) kiln_raise_status(status);
  kiln_status_destroy_with(&specializer->module->scratch, status);
  kiln_raise(KILN_INVALID_ARGUMENT, "%s", kiln_status_message(status));
}

bool kiln_specialize(kiln_specializer *specializer, void (*build)(void *context), void *context) {
  const kiln_deferral *deferral = specializer->request->deferral;
  while (true) {
    specializer->fixed_more = false;
    specializer->assumes_more = false;
    kiln_status *status = kiln_attempt(build, context);
    if (status == NULL) return true;
    bool defers = specializer->fixed_more && deferral != NULL;
    bool may_fix_data = specializer->left_to_run && !specializer->fixes_data &&
                        kiln_status_code(status) == KILN_UNSUPPORTED;
    if (!defers && !specializer->assumes_more) {
      if (!may_fix_data) give_up(specializer, status);
      specializer->fixes_data = true;
    }
    kiln_status_destroy(status);
    if (defers && deferral->inputs == NULL) return false;
  }
}

kiln_port kiln_declared_port(kiln_arena *arena, const char *name, const kiln_type *type,
                             bool has_rank) {
  int rank = type->shape.rank;
  int64_t *extents = KILN_NEW_ARRAY(arena, int64_t, rank);
  const char **names = KILN_NEW_ARRAY(arena, const char *, rank);
  for (int axis = 0; axis < rank; axis++) {
    if (kiln_size_is_constant(type->shape.sizes[axis], &extents[axis])) continue;
    extents[axis] = -1;
    const kiln_atom *atom = kiln_size_as_atom(type->shape.sizes[axis]);
    if (atom != NULL) names[axis] = kiln_copy_string(arena, atom->name);
  }
  return (kiln_port){kiln_copy_string(arena, name), type->dtype, has_rank ? rank : -1, extents,
                     names};
}

static void declare(kiln_module *module, kiln_port_list *ports, const char *name,
                    const kiln_type *type, bool has_rank) {
  KILN_APPEND(&module->arena, ports, kiln_declared_port(&module->arena, name, type, has_rank));
}

void kiln_declare_input(kiln_specializer *specializer, const char *name, const kiln_type *type,
                        bool has_rank) {
  declare(specializer->module, &specializer->declared_inputs, name, type, has_rank);
  kiln_signature *declared = &specializer->request->deferral->declared;
  declared->inputs = specializer->declared_inputs.items;
  declared->input_count = specializer->declared_inputs.count;
}

void kiln_declare_output(kiln_specializer *specializer, const char *name, const kiln_type *type,
                         bool has_rank) {
  declare(specializer->module, &specializer->declared_outputs, name, type, has_rank);
  kiln_signature *declared = &specializer->request->deferral->declared;
  declared->outputs = specializer->declared_outputs.items;
  declared->output_count = specializer->declared_outputs.count;
}

/* What a value depends on, found by one backward sweep over each function around it. */
typedef struct cone {
  bool *values;
  bool *symbols;
  bool *is_input_symbol;
  kiln_value_list inputs; /* All of the entry's. */
  bool selects;           /* It has a `nonzero`, whose operand is data however small it is. */
  bool binds_needed;
} cone;

static void mark_symbol(void *flags, int symbol) {
  ((bool *)flags)[symbol] = true;
}

static void test_inner_symbol(void *context, int symbol) {
  cone *needed = context;
  if (needed->symbols[symbol] && !needed->is_input_symbol[symbol]) needed->binds_needed = true;
}

static bool is_needed(cone *needed, const kiln_node *node) {
  needed->binds_needed = false;
  kiln_node_visit_bindable(node, test_inner_symbol, needed);
  for (int i = 0; i < node->result_count; i++) {
    if (needed->values[node->results[i].id]) return true;
  }
  return needed->binds_needed;
}

static void sweep(cone *needed, const kiln_region_builder *region) {
  const kiln_node_list *nodes = &region->builder.function->nodes;
  for (int i = nodes->count - 1; i >= 0; i--) {
    const kiln_node *node = nodes->items[i];
    if (!is_needed(needed, node)) continue;
    needed->selects |= node->op == KILN_OP_NONZERO;
    kiln_node_visit_symbols(node, mark_symbol, needed->symbols);
    for (int j = 0; j < node->operands.count; j++) {
      needed->values[kiln_operand(node, j)->id] = true;
    }
  }
  for (int i = 0; i < region->captured.count; i++) {
    if (needed->values[region->arguments.items[i]->id]) {
      needed->values[region->captured.items[i]->id] = true;
    }
  }
}

static bool has_needed_size(const cone *needed, const kiln_value *input) {
  for (int axis = 0; axis < kiln_rank(input); axis++) {
    int symbol = kiln_size_as_symbol(kiln_dimension(input, axis));
    if (symbol >= 0 && needed->symbols[symbol]) return true;
  }
  return false;
}

/* An input whose size is still symbolic is fixed by shape first, and asked about again. */
static bool has_at_most(kiln_module *module, const kiln_value *input, int64_t most) {
  int64_t count;
  return kiln_size_is_constant(kiln_shape_count(&module->sizes, &input->type.shape), &count) &&
         count <= most;
}

static cone find_cone(kiln_module *module, const kiln_region_builder *region,
                      const kiln_value *value) {
  int symbol_count = module->sizes.symbols.count;
  const kiln_region_builder *entry = region;
  while (entry->outer != NULL) {
    entry = entry->outer;
  }
  cone needed = {KILN_NEW_ARRAY(&module->scratch, bool, module->value_count),
                 KILN_NEW_ARRAY(&module->scratch, bool, symbol_count),
                 KILN_NEW_ARRAY(&module->scratch, bool, symbol_count),
                 entry->builder.function->inputs};
  for (int i = 0; i < needed.inputs.count; i++) {
    kiln_node_visit_bindable(needed.inputs.items[i]->node, mark_symbol, needed.is_input_symbol);
  }
  needed.values[value->id] = true;
  for (; region != NULL; region = region->outer) {
    sweep(&needed, region);
  }
  return needed;
}

static void fix_cone(kiln_specializer *specializer, const cone *needed) {
  for (int i = 0; i < needed->inputs.count; i++) {
    const kiln_value *input = needed->inputs.items[i];
    bool by_value =
        needed->values[input->id] && has_at_most(specializer->module, input, MAX_FIXED_ELEMENTS);
    if (by_value || has_needed_size(needed, input)) {
      fix(specializer, input->node->attributes->name,
          by_value ? KILN_RELIES_ON_VALUE : KILN_RELIES_ON_SHAPE);
    }
  }
}

void kiln_fix_inputs_of(kiln_specializer *specializer, const kiln_region_builder *region,
                        const kiln_value *value) {
  cone needed = find_cone(specializer->module, region, value);
  fix_cone(specializer, &needed);
}

static bool has_data(kiln_module *module, const cone *needed) {
  for (int i = 0; i < needed->inputs.count; i++) {
    const kiln_value *input = needed->inputs.items[i];
    bool is_setting = !needed->selects && !kiln_dtype_is(input->type.dtype, KILN_KIND_FLOAT) &&
                      has_at_most(module, input, KILN_MAX_RANK);
    if (needed->values[input->id] && !is_setting) return true;
  }
  return false;
}

bool kiln_fix_settings_of(kiln_specializer *specializer, const kiln_region_builder *region,
                          const kiln_value *value) {
  cone needed = find_cone(specializer->module, region, value);
  if (!specializer->fixes_data && has_data(specializer->module, &needed)) {
    specializer->left_to_run = true;
    return false;
  }
  fix_cone(specializer, &needed);
  return specializer->fixed_more;
}

const kiln_array *kiln_fixed_argument(const kiln_specializer *specializer, const char *input,
                                      int position) {
  const kiln_deferral *deferral = specializer->request->deferral;
  const kiln_fixed_input *fixed = find_fixed(specializer, input);
  if (fixed == NULL || deferral == NULL || deferral->inputs == NULL) return NULL;
  deferral->reliances[position] = fixed->reliance;
  return &deferral->inputs[position];
}

kiln_value *kiln_specialized_input(const kiln_specializer *specializer, kiln_builder *builder,
                                   int position) {
  kiln_value *input = builder->function->inputs.items[position];
  const char *name = input->node->attributes->name;
  const kiln_array *argument = kiln_fixed_argument(specializer, name, position);
  if (argument == NULL || find_fixed(specializer, name)->reliance != KILN_RELIES_ON_VALUE) {
    return input;
  }
  kiln_tensor tensor;
  kiln_raise_if_error(
      kiln_tensor_describe(argument->dtype, argument->rank, argument->shape, &tensor));
  tensor.data = (void *)argument->data;
  return kiln_constant(builder, &tensor);
}

/* The inputs of the run that the import is for; or NULL if there is none, or they are not all real.
 */
static const kiln_array *true_arguments(const kiln_specializer *specializer) {
  const kiln_deferral *deferral = specializer->request->deferral;
  return deferral == NULL || deferral->has_stand_ins ? NULL : deferral->inputs;
}

void kiln_separate_sizes(kiln_specializer *specializer, kiln_type *const *types, int count) {
  const kiln_array *arguments = true_arguments(specializer);
  if (arguments == NULL) return;
  specializer->input_types = types;
  specializer->input_count = count;
  kiln_module *module = specializer->module;
  int symbol_count = module->sizes.symbols.count;
  const int64_t **first_seen = KILN_NEW_ARRAY(&module->scratch, const int64_t *, symbol_count);
  bool *is_disputed = KILN_NEW_ARRAY(&module->scratch, bool, symbol_count);
  for (int i = 0; i < count; i++) {
    for (int axis = 0; axis < types[i]->shape.rank; axis++) {
      int symbol = kiln_size_as_symbol(types[i]->shape.sizes[axis]);
      if (symbol < 0) continue;
      if (first_seen[symbol] == NULL) first_seen[symbol] = &arguments[i].shape[axis];
      is_disputed[symbol] |= *first_seen[symbol] != arguments[i].shape[axis];
    }
  }
  for (int i = 0; i < count; i++) {
    for (int axis = 0; axis < types[i]->shape.rank; axis++) {
      const kiln_size **size = &types[i]->shape.sizes[axis];
      int symbol = kiln_size_as_symbol(*size);
      if (symbol < 0 || !is_disputed[symbol]) continue;
      *size =
          kiln_size_symbol(&module->sizes, kiln_size_as_atom(*size)->name, 0, KILN_MAX_DIMENSION);
      specializer->has_misfit = true;
    }
  }
}

static bool enters(const kiln_size *size, const kiln_requirement *requirement) {
  return kiln_size_as_symbol(size) >= 0 && (kiln_size_mentions(requirement->left, size) ||
                                            kiln_size_mentions(requirement->right, size));
}

static bool shape_enters(const kiln_shape *shape, const kiln_requirement *requirement) {
  for (int axis = 0; axis < shape->rank; axis++) {
    if (enters(shape->sizes[axis], requirement)) return true;
  }
  return false;
}

/* Ops treat sizes of 0 and 1 apart, so those of the inputs concerned are tried first. They make
   few programs, whereas a length would make one for each of its values. */
static void choose_sizes(const kiln_specializer *specializer, const kiln_guards *guards,
                         bool takes_any_value, bool *is_chosen) {
  for (int i = 0; i < guards->requirements.count; i++) {
    const kiln_requirement *requirement = &guards->requirements.items[i];
    if (kiln_requirement_holds(requirement, guards->symbols)) continue;
    for (int j = 0; j < specializer->input_count; j++) {
      const kiln_shape *shape = &guards->input_types.items[j]->shape;
      for (int axis = 0; shape_enters(shape, requirement) && axis < shape->rank; axis++) {
        int symbol = kiln_size_as_symbol(shape->sizes[axis]);
        if (symbol < 0) continue;
        is_chosen[symbol] |= takes_any_value ? enters(shape->sizes[axis], requirement)
                                             : guards->symbols[symbol] <= 1;
      }
    }
  }
}

static void make_sizes_constant(kiln_specializer *specializer, const kiln_guards *guards,
                                bool takes_any_value) {
  kiln_module *module = specializer->module;
  bool *is_chosen = KILN_NEW_ARRAY(&module->scratch, bool, guards->symbol_count);
  choose_sizes(specializer, guards, takes_any_value, is_chosen);
  for (int i = 0; i < specializer->input_count; i++) {
    kiln_shape *shape = &specializer->input_types[i]->shape;
    for (int axis = 0; axis < shape->rank; axis++) {
      int symbol = kiln_size_as_symbol(shape->sizes[axis]);
      if (symbol < 0 || !is_chosen[symbol]) continue;
      shape->sizes[axis] = kiln_size_constant(&module->sizes, guards->symbols[symbol]);
      specializer->fixed_more = true;
      specializer->limits.count = 0; /* Their symbols may be gone. */
    }
  }
}

void kiln_check_fit(kiln_specializer *specializer, const kiln_function *entry) {
  const kiln_array *arguments = true_arguments(specializer);
  if (arguments == NULL) return;
  kiln_guards guards = kiln_guards_of(entry);
  if (kiln_guards_hold(&guards, arguments)) {
    specializer->request->deferral->guards = guards;
    return;
  }
  specializer->has_misfit = true;
  make_sizes_constant(specializer, &guards, false);
  if (!specializer->fixed_more) make_sizes_constant(specializer, &guards, true);
  kiln_raise(KILN_INVALID_ARGUMENT, "the inputs' shapes do not fit the model");
}

void kiln_assume_limits(kiln_specializer *specializer, kiln_builder *entry) {
  kiln_module *module = specializer->module;
  if (specializer->limits.count == 0 && specializer->fixed.count == 0) {
    specializer->input_symbol_count = module->sizes.symbols.count;
  }
  for (int i = 0; i < specializer->limits.count; i++) {
    KILN_APPEND(&module->arena, &entry->function->requirements, specializer->limits.items[i]);
  }
  specializer->searched_requirements = entry->function->requirements.count;
}

static bool is_assumed(const kiln_specializer *specializer, const kiln_requirement *limit) {
  for (int i = 0; i < specializer->limits.count; i++) {
    const kiln_requirement *known = &specializer->limits.items[i];
    if (known->left == limit->left && known->right == limit->right) return true;
  }
  return false;
}

/* min(a, b) == a means a <= b. */
static void look_for_limit(kiln_specializer *specializer, const kiln_requirement *found) {
  const kiln_atom *clamp = kiln_size_as_atom(found->left);
  if (found->relation != KILN_EQUALS || clamp == NULL || clamp->kind != KILN_ATOM_MIN) return;
  if (clamp->left != found->right && clamp->right != found->right) return;
  if (!kiln_size_is_older(found->left, specializer->input_symbol_count)) return;
  kiln_requirement limit = {KILN_AT_MOST, found->right,
                            clamp->left == found->right ? clamp->right : clamp->left,
                            "length of a slice", found->origins};
  if (specializer->limits.count == KILN_MAX_LIMITS || is_assumed(specializer, &limit)) return;
  KILN_APPEND(&specializer->module->scratch, &specializer->limits, limit);
  specializer->assumes_more = true;
  kiln_raise(KILN_INTERNAL, "the import must start again");
}

void kiln_look_for_limits(kiln_specializer *specializer, const kiln_function *entry) {
  while (specializer->searched_requirements < entry->requirements.count) {
    look_for_limit(specializer, &entry->requirements.items[specializer->searched_requirements++]);
  }
}
