#include "runtime/compile/describe_model.h"

#include "runtime/compile/variable_uses.h"

/* A short expression, such as "past+1", serves as a name. */
static const char *name_of(kiln_arena *arena, const kiln_size *size) {
  enum { MAX_NAMED_WEIGHT = 6 };
  if (kiln_size_as_symbol(size) >= 0) return kiln_copy_string(arena, kiln_size_as_atom(size)->name);
  return size->weight <= MAX_NAMED_WEIGHT ? kiln_size_text(arena, size) : NULL;
}

/* `shape` is NULL if every size varies. */
static kiln_port make_port(kiln_arena *arena, const char *name, kiln_dtype dtype, int rank,
                           const kiln_shape *shape) {
  int64_t *extents = KILN_NEW_ARRAY(arena, int64_t, rank);
  const char **names = KILN_NEW_ARRAY(arena, const char *, rank);
  for (int axis = 0; axis < rank; axis++) {
    const kiln_size *size = shape == NULL ? NULL : shape->sizes[axis];
    if (size != NULL && kiln_size_is_constant(size, &extents[axis])) continue;
    extents[axis] = -1;
    if (size != NULL) names[axis] = name_of(arena, size);
  }
  return (kiln_port){kiln_copy_string(arena, name), dtype, rank, extents, names};
}

kiln_port kiln_describe_value(kiln_arena *arena, const char *name, const kiln_value *value) {
  if (name == NULL) kiln_raise(KILN_INVALID_MODEL, "an input or output has no name");
  if (!kiln_dtype_is(value->type.dtype, KILN_KIND_TENSOR)) {
    kiln_raise(KILN_UNSUPPORTED, "\"%s\" is a %s, which cannot be an input or an output", name,
               kiln_dtype_name(value->type.dtype));
  }
  if (value->node->op == KILN_OP_TRIM_RANK) {
    return (kiln_port){kiln_copy_string(arena, name), value->type.dtype, -1};
  }
  return make_port(arena, name, value->type.dtype, kiln_rank(value), &value->type.shape);
}

static kiln_signature describe_entry(kiln_arena *arena, const kiln_function *entry) {
  kiln_port *inputs = KILN_NEW_ARRAY(arena, kiln_port, entry->inputs.count);
  for (int i = 0; i < entry->inputs.count; i++) {
    const kiln_value *input = entry->inputs.items[i];
    inputs[i] = kiln_describe_value(arena, input->node->attributes->name, input);
  }
  kiln_port *outputs = KILN_NEW_ARRAY(arena, kiln_port, entry->outputs.count);
  for (int i = 0; i < entry->outputs.count; i++) {
    const char *name = i < entry->output_names.count ? entry->output_names.items[i] : NULL;
    outputs[i] = kiln_describe_value(arena, name, entry->outputs.items[i]);
  }
  return (kiln_signature){kiln_copy_string(arena, entry->name), inputs, entry->inputs.count,
                          outputs, entry->outputs.count};
}

/* Notes, by variable, the shape that its first read expects. */
static void find_read_shapes(const kiln_function *function, const kiln_shape **shapes) {
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = function->nodes.items[i];
    for (int j = 0; j < node->regions.count; j++) {
      find_read_shapes(node->regions.items[j], shapes);
    }
    if (node->op != KILN_OP_READ || kiln_operand(node, 0)->node->op != KILN_OP_VARIABLE) continue;
    const char *name = kiln_operand(node, 0)->node->attributes->name;
    int variable = kiln_module_find_variable(function->module, name);
    bool has_its_rank =
        kiln_rank(node->results) == function->module->variables.items[variable].rank;
    if (shapes[variable] == NULL && has_its_rank) shapes[variable] = &node->results->type.shape;
  }
}

static bool can_change(const kiln_interface *interface, int variable) {
  for (int i = 0; i < interface->entry_count; i++) {
    if (interface->accesses[i].uses[variable] == KILN_USE_WRITE) return true;
  }
  const kiln_variable *declared = &interface->state_table.variables[variable];
  return declared->is_mutable || declared->initial == NULL;
}

static void describe_variables(kiln_arena *arena, kiln_module *module, kiln_interface *interface) {
  const kiln_shape **shapes = KILN_NEW_ARRAY(arena, const kiln_shape *, module->variables.count);
  for (int i = 0; i < module->entries.count; i++) {
    find_read_shapes(module->entries.items[i], shapes);
  }
  for (int i = 0; i < module->variables.count; i++) {
    if (!can_change(interface, i)) continue;
    kiln_variable *variable = &module->variables.items[i];
    /* The host may assign it even if the passes find that no run does. */
    variable->is_mutable = true;
    KILN_APPEND(arena, &interface->variables,
                make_port(arena, variable->name, variable->dtype, variable->rank, shapes[i]));
    KILN_APPEND(arena, &interface->variable_positions, i);
  }
}

static void describe_aliases(kiln_arena *arena, const kiln_module *module,
                             kiln_interface *interface) {
  for (int i = 0; i < module->entries.count; i++) {
    const kiln_name_list *aliases = &module->entries.items[i]->aliases;
    for (int j = 0; j < aliases->count; j++) {
      kiln_signature alias = interface->signatures.items[i];
      alias.name = kiln_copy_string(arena, aliases->items[j]);
      KILN_APPEND(arena, &interface->signatures, alias);
      KILN_APPEND(arena, &interface->entries, i);
    }
  }
}

const kiln_type **kiln_copy_fresh_types(kiln_copier *copier, const kiln_type *const *types,
                                        int count) {
  const kiln_type **copies = KILN_NEW_ARRAY(copier->arena, const kiln_type *, count);
  for (int i = 0; i < count; i++) {
    copies[i] = kiln_copy_type(copier, types[i]);
  }
  return copies;
}

kiln_state_table kiln_describe_state(kiln_arena *arena, kiln_module *module,
                                     const kiln_type *const *fresh_types) {
  int count = module->variables.count;
  kiln_variable *variables =
      kiln_arena_copy(arena, module->variables.items, count, sizeof *variables);
  for (int i = 0; i < count; i++) {
    if (variables[i].dtype == KILN_STRING) {
      kiln_raise(KILN_UNSUPPORTED, "\"%s\" holds strings, so it cannot be a variable",
                 variables[i].name);
    }
    variables[i].name = kiln_copy_string(arena, variables[i].name);
    variables[i].initial = kiln_copy_tensor(arena, variables[i].initial);
  }
  kiln_copier copier = kiln_copier_start(arena, &module->scratch);
  return (kiln_state_table){variables, count, kiln_copy_fresh_types(&copier, fresh_types, count)};
}

void kiln_describe_module(kiln_arena *arena, kiln_module *module,
                          const kiln_type *const *fresh_types, kiln_interface *interface) {
  kiln_state_table *state_table = &interface->state_table;
  *state_table = kiln_describe_state(arena, module, fresh_types);
  interface->accesses = KILN_NEW_ARRAY(arena, kiln_access, module->entries.count);
  for (int i = 0; i < module->entries.count; i++) {
    const kiln_function *entry = module->entries.items[i];
    KILN_APPEND(arena, &interface->signatures, describe_entry(arena, entry));
    KILN_APPEND(arena, &interface->entries, interface->entry_count++);
    interface->accesses[i] = kiln_access_of(arena, entry, state_table);
  }
  describe_aliases(arena, module, interface);
  describe_variables(arena, module, interface);
  interface->read_all = kiln_access_to_all(arena, state_table, KILN_USE_READ);
  interface->write_all = kiln_access_to_all(arena, state_table, KILN_USE_WRITE);
}
