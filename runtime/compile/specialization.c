#include "runtime/compile/specialization.h"

#include "base/integer.h"
#include "graph/passes/states.h"
#include "import/import.h"
#include "runtime/compile/describe_model.h"
#include "runtime/state/port_names.h"

static bool is_state(const kiln_deferred_model *model, const kiln_port *input) {
  for (int i = 0; i < model->states.count; i++) {
    if (kiln_name_matches(model->states.items[i].input, input->name)) return true;
  }
  return false;
}

static void refuse_variable(const kiln_variable *variable) {
  kiln_raise(KILN_UNSUPPORTED, "a model that is imported for each signature cannot write \"%s\"",
             variable->name);
}

/* At load */

static const kiln_port *copy_ports(kiln_arena *arena, const kiln_port *ports, size_t count) {
  kiln_port *copies = kiln_arena_copy(arena, ports, count, sizeof *ports);
  for (size_t i = 0; i < count; i++) {
    copies[i].name = kiln_copy_string(arena, ports[i].name);
    if (ports[i].rank < 0) {
      copies[i].shape = NULL;
      copies[i].dimension_names = NULL;
      continue;
    }
    const char **names = KILN_NEW_ARRAY(arena, const char *, ports[i].rank);
    for (int axis = 0; axis < ports[i].rank; axis++) {
      names[axis] = kiln_copy_string(arena, ports[i].dimension_names[axis]);
    }
    copies[i].shape = kiln_arena_copy(arena, ports[i].shape, ports[i].rank, sizeof(int64_t));
    copies[i].dimension_names = names;
  }
  return copies;
}

kiln_signature kiln_copy_signature(kiln_arena *arena, const kiln_signature *signature) {
  kiln_signature copy = *signature;
  copy.name = kiln_copy_string(arena, signature->name);
  copy.inputs = copy_ports(arena, signature->inputs, signature->input_count);
  copy.outputs = copy_ports(arena, signature->outputs, signature->output_count);
  return copy;
}

static bool is_mutable_weight(const kiln_deferred_model *model, const kiln_variable *variable) {
  const kiln_name_list *names = &model->source.mutable_weights;
  for (int i = 0; i < names->count; i++) {
    if (kiln_name_matches(names->items[i], variable->name)) return variable->initial != NULL;
  }
  return false;
}

static const kiln_port *find_port(const char *kind, const kiln_port *ports, size_t count,
                                  const char *name) {
  int position = kiln_find_port(ports, count, name);
  if (position < 0) {
    kiln_raise_status(kiln_error_in(kiln_unknown_port(kind, ports, count, name), "a state"));
  }
  return &ports[position];
}

static kiln_signature describe_signature(kiln_arena *arena, const kiln_deferred_model *model) {
  const kiln_signature *declared = &model->declared;
  KILN_LIST(kiln_port) inputs = {0};
  for (size_t i = 0; i < declared->input_count; i++) {
    if (!is_state(model, &declared->inputs[i])) KILN_APPEND(arena, &inputs, declared->inputs[i]);
  }
  KILN_LIST(kiln_port) outputs = {0};
  for (size_t i = 0; i < declared->output_count; i++) {
    bool is_dropped = kiln_is_dropped_output(declared->outputs[i].name, model->states.items,
                                             model->states.count, &model->kept_outputs);
    if (!is_dropped) KILN_APPEND(arena, &outputs, declared->outputs[i]);
  }
  const char *name = declared->name != NULL ? declared->name : "main";
  return (kiln_signature){name, inputs.items, inputs.count, outputs.items, outputs.count};
}

static kiln_port describe_state(const kiln_signature *declared, const kiln_state *state) {
  const kiln_port *input =
      find_port("input", declared->inputs, declared->input_count, state->input);
  find_port("output", declared->outputs, declared->output_count, state->output);
  if (input->rank < 0) {
    kiln_raise(KILN_UNSUPPORTED, "the state \"%s\" has no declared rank", input->name);
  }
  return *input;
}

/* Only an import can tell which sizes grow, so a state is empty until a run gives them. */
static const kiln_type *empty_type(kiln_module *module, const kiln_port *state) {
  int64_t extents[KILN_MAX_RANK];
  for (int axis = 0; axis < state->rank; axis++) {
    extents[axis] = kiln_larger(state->shape[axis], 0);
  }
  kiln_type type = {state->dtype, kiln_shape_of_extents(&module->sizes, state->rank, extents)};
  return kiln_arena_copy(&module->arena, &type, 1, sizeof type);
}

static kiln_port describe_weight(kiln_arena *arena, const kiln_variable *weight) {
  return (kiln_port){
      kiln_copy_string(arena, weight->name), weight->dtype, weight->rank,
      kiln_arena_copy(arena, weight->initial->extents, weight->rank, sizeof(int64_t)),
      KILN_NEW_ARRAY(arena, const char *, weight->rank)};
}

static void describe_variables(kiln_arena *arena, const kiln_deferred_model *model,
                               kiln_module *module, kiln_interface *interface) {
  int weight_count = module->variables.count;
  for (int i = 0; i < weight_count; i++) {
    const kiln_variable *weight = &module->variables.items[i];
    if (!is_mutable_weight(model, weight)) refuse_variable(weight);
    KILN_APPEND(arena, &interface->variables, describe_weight(arena, weight));
  }
  const kiln_type **fresh_types =
      KILN_NEW_ARRAY(&module->arena, const kiln_type *, weight_count + model->states.count);
  for (int i = 0; i < model->states.count; i++) {
    kiln_port state = describe_state(&model->declared, &model->states.items[i]);
    KILN_APPEND(arena, &interface->variables, state);
    kiln_module_add_variable(
        module, (kiln_variable){state.name, state.dtype, state.rank, .is_mutable = true});
    fresh_types[weight_count + i] = empty_type(module, &state);
  }
  interface->state_table = kiln_describe_state(arena, module, fresh_types);
}

void kiln_describe_deferred(kiln_arena *arena, const kiln_deferred_model *model,
                            kiln_module *module, kiln_interface *interface) {
  describe_variables(arena, model, module, interface);
  KILN_APPEND(arena, &interface->signatures, describe_signature(arena, model));
  KILN_APPEND(arena, &interface->entries, interface->entry_count++);

  const kiln_state_table *state_table = &interface->state_table;
  interface->read_all = kiln_access_to_all(arena, state_table, KILN_USE_READ);
  interface->write_all = kiln_access_to_all(arena, state_table, KILN_USE_WRITE);
  interface->accesses = KILN_NEW(arena, kiln_access);
  *interface->accesses = kiln_access_to_all(arena, state_table, KILN_USE_READ);
  for (int i = 0; i < state_table->variable_count; i++) {
    KILN_APPEND(arena, &interface->variable_positions, i);
    if (state_table->fresh_types[i] != NULL) interface->accesses->uses[i] = KILN_USE_WRITE;
  }
}

/* For a signature */

/* Inputs that override a default come after the declared ones. */
static bool is_state_at(const kiln_deferred_model *model, size_t position) {
  return position < model->declared.input_count &&
         is_state(model, &model->declared.inputs[position]);
}

/* The size that a run's inputs give a named dimension, or else 1. */
static int64_t size_named(const kiln_deferred_model *model, const kiln_array *arguments,
                          const char *name) {
  for (size_t i = 0; name != NULL && i < model->declared.input_count; i++) {
    const kiln_port *port = &model->declared.inputs[i];
    if (is_state(model, port)) continue;
    for (int axis = 0; axis < port->rank; axis++) {
      const char *other = port->dimension_names[axis];
      if (other != NULL && strcmp(other, name) == 0) return arguments[i].shape[axis];
    }
  }
  return 1;
}

/* Zeros that take a state's place among the importer's arguments. */
static kiln_array stand_in(kiln_arena *arena, const kiln_deferred_model *model,
                           const kiln_array *arguments, const kiln_port *state) {
  int64_t *shape = kiln_arena_copy(arena, state->shape, state->rank, sizeof *shape);
  for (int axis = 0; axis < state->rank; axis++) {
    if (shape[axis] < 0) shape[axis] = size_named(model, arguments, state->dimension_names[axis]);
  }
  kiln_tensor zeros;
  kiln_raise_if_error(kiln_tensor_describe(state->dtype, state->rank, shape, &zeros));
  return (kiln_array){state->name, state->dtype, state->rank, shape,
                      KILN_NEW_ARRAY(arena, char, kiln_tensor_bytes(&zeros))};
}

static const kiln_array *all_arguments(kiln_arena *arena, const kiln_deferred_model *model,
                                       const kiln_array *inputs, size_t count) {
  const kiln_signature *declared = &model->declared;
  kiln_array *arguments = KILN_NEW_ARRAY(arena, kiln_array, count);
  for (size_t i = 0; i < count; i++) {
    if (!is_state_at(model, i)) arguments[i] = *inputs++;
  }
  for (size_t i = 0; i < declared->input_count; i++) {
    if (!is_state(model, &declared->inputs[i])) continue;
    arguments[i] = stand_in(arena, model, arguments, &declared->inputs[i]);
  }
  return arguments;
}

/* Leaves the reliances on a run's inputs. A stand-in's shape may come from any of theirs. */
static void drop_states(const kiln_deferred_model *model, kiln_reliance *reliances,
                        size_t argument_count) {
  kiln_reliance least = KILN_RELIES_ON_RANK;
  int count = 0;
  for (size_t i = 0; i < argument_count; i++) {
    if (!is_state_at(model, i)) {
      reliances[count++] = reliances[i];
    } else if (reliances[i] == KILN_RELIES_ON_VALUE) {
      kiln_raise(KILN_UNSUPPORTED,
                 "\"%s\" cannot be a state: the model's ranks depend on its value",
                 model->declared.inputs[i].name);
    } else if (reliances[i] == KILN_RELIES_ON_SHAPE) {
      least = KILN_RELIES_ON_SHAPE;
    }
  }
  for (int i = 0; i < count; i++) {
    if (reliances[i] < least) reliances[i] = least;
  }
}

static bool has_ports(const kiln_module *module, size_t input_count, size_t output_count) {
  if (module->entries.count != 1) return false;
  const kiln_function *entry = module->entries.items[0];
  return (size_t)entry->inputs.count == input_count && (size_t)entry->outputs.count == output_count;
}

/* A handle is a position in the state table. */
static void check_variables(const kiln_module *module, const kiln_state_table *state_table) {
  for (int i = 0; i < module->variables.count; i++) {
    const kiln_variable *variable = &module->variables.items[i];
    if (i >= state_table->variable_count ||
        strcmp(variable->name, state_table->variables[i].name) != 0) {
      refuse_variable(variable);
    }
  }
}

kiln_import_request kiln_reopen_source(kiln_arena *arena, const kiln_deferred_model *model) {
  kiln_import_request source = model->source;
  source.files = kiln_file_set_reopen(arena, source.files);
  if (source.path != NULL || source.bytes != NULL) return source;
  if (model->lent_bytes == NULL) {
    kiln_raise(KILN_IO_ERROR, "it is large, and was loaded with neither a path nor `keeps_bytes`");
  }
  kiln_raise_if_error(kiln_buffer_create(model->lent_byte_count, &source.bytes));
  kiln_buffer_release_with(arena, source.bytes);
  memcpy(source.bytes->data, model->lent_bytes, model->lent_byte_count);
  return source;
}

void kiln_import_deferred(const kiln_deferred_model *model, kiln_specialization *job) {
  kiln_module *module = job->module;
  kiln_arena *arena = &module->arena;
  size_t count = job->input_count;
  for (size_t i = 0; i < model->declared.input_count; i++) {
    count += is_state_at(model, i);
  }
  job->deferral = (kiln_deferral){.inputs = all_arguments(arena, model, job->inputs, count),
                                  .reliances = KILN_NEW_ARRAY(arena, kiln_reliance, count),
                                  .has_stand_ins = model->states.count > 0};
  kiln_import_request request = job->source;
  request.deferral = &job->deferral;
  for (size_t i = model->declared.input_count; i < count; i++) {
    KILN_APPEND(arena, &request.fed_defaults, job->deferral.inputs[i].name);
  }
  kiln_import(module, &request);
  if (!has_ports(module, count, model->declared.output_count)) {
    kiln_raise(KILN_INVALID_MODEL, "for these inputs, the model lacks the ports that it declares");
  }
  drop_states(model, job->deferral.reliances, count);
  job->state_table.fresh_types =
      kiln_add_states(module, model->states.items, model->states.count, &model->kept_outputs);
  check_variables(module, &job->state_table);
}
