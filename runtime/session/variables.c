/* The public calls on variables. Each prepares what it needs first, where it may fail, and then
   holds its transaction only to retain or swap buffers. */
#include <inttypes.h>

#include "base/files/lfs.h"
#include "base/integer.h"
#include "kernels/kernels.h"
#include "runtime/memory/array.h"
#include "runtime/memory/buffer_pool.h"
#include "runtime/session/session.h"
#include "runtime/state/port_names.h"
#include "runtime/state/safetensors.h"
#include "runtime/state/shared_prefixes.h"

typedef struct operation operation;

/* One call's arguments and memory. */
struct operation {
  void (*body)(operation *call);
  kiln_session *session;
  kiln_session *original;
  const char *path;
  const kiln_array *values;
  size_t value_count;
  kiln_array **out_values;
  int64_t length;
  const kiln_interface *interface;
  kiln_arena arena;
  kiln_content *contents; /* By variable: what was read, or is to be written. */
};

static void begin_operation(void *context) {
  operation *call = context;
  int count = call->interface->state_table.variable_count;
  call->contents = KILN_NEW_ARRAY(&call->arena, kiln_content, count);
  call->body(call);
}

static kiln_status *perform(operation call) {
  call.interface = &call.session->model->interface;
  kiln_status *status = kiln_attempt(begin_operation, &call);
  for (int i = 0; call.contents != NULL && i < call.interface->state_table.variable_count; i++) {
    kiln_buffer_pool_release(call.contents[i].tensor.buffer);
  }
  kiln_arena_release(&call.arena);
  return status;
}

static bool has_value(const kiln_content *content) {
  return content->tensor.dtype != KILN_NO_DTYPE;
}

static void begin(operation *call, kiln_transaction *transaction) {
  int count = call->interface->state_table.variable_count;
  transaction->view = KILN_NEW_ARRAY(&call->arena, kiln_content, count);
  kiln_raise_if_error(kiln_transaction_begin(transaction, &(kiln_watch){0}));
}

static void take_snapshot(operation *call, const kiln_session *session) {
  kiln_transaction transaction = {session->store, &call->interface->read_all};
  begin(call, &transaction);
  for (int i = 0; i < call->interface->state_table.variable_count; i++) {
    call->contents[i] = transaction.view[i];
    kiln_buffer_retain(call->contents[i].tensor.buffer);
  }
  kiln_transaction_end(&transaction, false);
}

/* Writes the contents that have a value. */
static void publish(operation *call) {
  kiln_transaction transaction = {call->session->store, &call->interface->write_all};
  begin(call, &transaction);
  for (int i = 0; i < call->interface->state_table.variable_count; i++) {
    if (!has_value(&call->contents[i])) continue;
    kiln_transaction_write(&transaction, i, call->contents[i]);
    call->contents[i] = (kiln_content){0};
  }
  kiln_transaction_end(&transaction, true);
}

/* First values */

static void note_highest(void *highest, int symbol) {
  if (symbol > *(int *)highest) *(int *)highest = symbol;
}

/* Until a run gives them, the sizes that a state takes from the inputs are 1. */
static void make_fresh(operation *call, int variable) {
  const kiln_type *type = call->interface->state_table.fresh_types[variable];
  int highest = 0;
  for (int axis = 0; axis < type->shape.rank; axis++) {
    kiln_size_visit_symbols(type->shape.sizes[axis], note_highest, &highest);
  }
  int64_t *ones = KILN_NEW_ARRAY(&call->arena, int64_t, highest + 1);
  for (int i = 0; i <= highest; i++) {
    ones[i] = 1;
  }
  kiln_content *content = &call->contents[variable];
  kiln_raise_if_error(kiln_type_evaluate(type, ones, &content->tensor));
  kiln_raise_if_error(kiln_tensor_allocate(&content->tensor));
  memset(content->tensor.data, 0, kiln_tensor_bytes(&content->tensor));
  content->is_fresh = true;
}

static void reset_states(operation *call) {
  for (int i = 0; i < call->interface->state_table.variable_count; i++) {
    if (call->interface->state_table.fresh_types[i] != NULL) make_fresh(call, i);
  }
  publish(call);
}

static void initialize(operation *call) {
  const kiln_state_table *state_table = &call->interface->state_table;
  for (int i = 0; i < state_table->variable_count; i++) {
    const kiln_tensor *initial = state_table->variables[i].initial;
    if (initial == NULL) continue;
    kiln_raise_if_error(kiln_tensor_make_resident(initial, &call->contents[i].tensor));
  }
  reset_states(call);
}

static void copy_original(operation *call) {
  const kiln_state_table *state_table = &call->interface->state_table;
  if (kiln_has_growing_state(state_table)) {
    kiln_transaction transaction = {call->original->store, &call->interface->write_all};
    begin(call, &transaction);
    kiln_share_prefixes(state_table, &transaction, call->contents);
    kiln_transaction_end(&transaction, true);
  } else {
    take_snapshot(call, call->original);
  }
  publish(call);
}

kiln_status *kiln_initialize_variables(kiln_session *session, kiln_session *original) {
  return perform((operation){original == NULL ? initialize : copy_original, session, original});
}

kiln_status *kiln_session_reset(kiln_session *session) {
  return perform((operation){reset_states, session});
}

/* Rewinding */

static kiln_status *truncate_state(const operation *call, kiln_transaction *transaction,
                                   int variable) {
  const kiln_state_table *state_table = &call->interface->state_table;
  const char *name = state_table->variables[variable].name;
  int axis = kiln_growing_axis(state_table, variable);
  if (axis == KILN_DOES_NOT_GROW) return NULL;
  if (axis == KILN_GROWS_ON_SEVERAL_AXES) {
    return kiln_error(KILN_UNSUPPORTED, "the state \"%s\" may grow along more than one axis", name);
  }
  kiln_content content = transaction->view[variable];
  if (call->length < 0 || call->length > content.tensor.extents[axis]) {
    return kiln_error(KILN_INVALID_ARGUMENT,
                      "cannot truncate the state \"%s\" of length %" PRId64 " to %" PRId64, name,
                      content.tensor.extents[axis], call->length);
  }
  content.tensor.extents[axis] = call->length;
  content.shared_length = kiln_smaller(content.shared_length, call->length);
  kiln_buffer_retain(content.tensor.buffer);
  kiln_transaction_write(transaction, variable, content);
  return NULL;
}

static void truncate_states(operation *call) {
  const kiln_state_table *state_table = &call->interface->state_table;
  if (!kiln_has_growing_state(state_table)) {
    kiln_raise(KILN_INVALID_ARGUMENT, "the session has no state that grows");
  }
  kiln_transaction transaction = {call->session->store, &call->interface->write_all};
  begin(call, &transaction);
  kiln_status *status = NULL;
  for (int i = 0; i < state_table->variable_count && status == NULL; i++) {
    status = truncate_state(call, &transaction, i);
  }
  kiln_transaction_end(&transaction, status == NULL);
  kiln_raise_if_error(status);
}

kiln_status *kiln_session_truncate(kiln_session *session, int64_t length) {
  if (session->model->is_specialized) {
    return kiln_error(
        KILN_UNSUPPORTED,
        "a model that is imported for each signature does not tell which sizes of its states grow");
  }
  return perform((operation){truncate_states, session, .length = length});
}

/* Reading */

const kiln_port *kiln_session_variable(const kiln_session *session, size_t index) {
  const kiln_interface *interface = &session->model->interface;
  return index < (size_t)interface->variables.count ? &interface->variables.items[index] : NULL;
}

static kiln_content *content_of_port(const operation *call, int port) {
  return &call->contents[call->interface->variable_positions.items[port]];
}

/* A dense copy, of the type that its port declares: see --f16_cache. */
static kiln_tensor copy_as_declared(const operation *call, int port) {
  const kiln_tensor *stored = &content_of_port(call, port)->tensor;
  kiln_tensor copy;
  kiln_raise_if_error(kiln_tensor_describe(call->interface->variables.items[port].dtype,
                                           stored->rank, stored->extents, &copy));
  kiln_raise_if_error(kiln_tensor_allocate(&copy));
  kiln_convert_tensor(stored, &copy);
  return copy;
}

static void read_variables(operation *call) {
  take_snapshot(call, call->session);
  for (int i = 0; i < call->interface->variables.count; i++) {
    if (!has_value(content_of_port(call, i))) continue;
    kiln_tensor copy = copy_as_declared(call, i);
    kiln_raise_if_error(
        kiln_array_adopt(call->interface->variables.items[i].name, &copy, &call->out_values[i]));
  }
}

kiln_status *kiln_session_read_variables(kiln_session *session, kiln_array **out_values) {
  int count = session->model->interface.variables.count;
  for (int i = 0; i < count; i++) {
    out_values[i] = NULL;
  }
  kiln_status *status = perform((operation){read_variables, session, .out_values = out_values});
  for (int i = 0; status != NULL && i < count; i++) {
    kiln_array_destroy(out_values[i]);
    out_values[i] = NULL;
  }
  return status;
}

static void save_variables(operation *call) {
  take_snapshot(call, call->session);
  kiln_array_list arrays = {0};
  for (int i = 0; i < call->interface->variables.count; i++) {
    if (!has_value(content_of_port(call, i))) continue;
    kiln_tensor *tensor = &content_of_port(call, i)->tensor;
    if (!kiln_tensor_is_dense(tensor) ||
        tensor->dtype != call->interface->variables.items[i].dtype) {
      kiln_tensor copy = copy_as_declared(call, i);
      kiln_buffer_release(tensor->buffer);
      *tensor = copy;
    }
    const char *name = call->interface->variables.items[i].name;
    KILN_APPEND(&call->arena, &arrays,
                (kiln_array){name, tensor->dtype, tensor->rank, tensor->extents, tensor->data});
  }
  kiln_safetensors_write(&call->arena, call->path, &arrays);
}

kiln_status *kiln_session_save_variables(kiln_session *session, const char *path) {
  if (path == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "the path is NULL");
  return perform((operation){save_variables, session, .path = path});
}

/* Writing */

static bool is_same_tensor(const kiln_tensor *left, const kiln_tensor *right) {
  size_t bytes = kiln_tensor_bytes(left);
  return memcmp(left->extents, right->extents, left->rank * sizeof *left->extents) == 0 &&
         (bytes == 0 || memcmp(left->data, right->data, bytes) == 0);
}

/* A fresh state that was read or saved comes back fresh, so that it still suits any batch. */
static bool restore_fresh(operation *call, int variable, const kiln_tensor *value) {
  if (call->interface->state_table.fresh_types[variable] == NULL) return false;
  make_fresh(call, variable);
  kiln_content *content = &call->contents[variable];
  if (is_same_tensor(&content->tensor, value)) return true;
  kiln_buffer_release(content->tensor.buffer);
  *content = (kiln_content){0};
  return false;
}

static void prepare_value(operation *call, const kiln_map *ports_by_name, const kiln_array *value) {
  const kiln_port *ports = call->interface->variables.items;
  int count = call->interface->variables.count;
  const kiln_port *port = NULL;
  if (value->name != NULL) {
    port = kiln_map_find_name(ports_by_name, value->name);
    const char *plain_name = kiln_name_without_suffix(&call->arena, value->name);
    if (port == NULL) port = kiln_map_find_name(ports_by_name, plain_name);
  }
  if (port == NULL) {
    kiln_raise_status(kiln_error_in(kiln_unknown_port("variable", ports, count, value->name),
                                    "a weight can be assigned only if it was named mutable"));
  }
  int position = (int)(port - ports);
  kiln_content *content = content_of_port(call, position);
  if (has_value(content)) {
    kiln_raise(KILN_INVALID_ARGUMENT, "variable \"%s\" is given twice", port->name);
  }
  kiln_tensor tensor;
  kiln_raise_if_error(
      kiln_error_in(kiln_array_view(value, &tensor), "variable \"%s\"", port->name));
  if (!kiln_port_accepts(port, &tensor)) {
    kiln_raise(KILN_INVALID_ARGUMENT, "variable \"%s\": expected %s, got %s", port->name,
               kiln_spell_port(port).text, kiln_spell_tensor(&tensor).text);
  }
  if (restore_fresh(call, call->interface->variable_positions.items[position], &tensor)) return;
  kiln_raise_if_error(kiln_tensor_duplicate(&tensor, &content->tensor));
}

static void assign_values(operation *call) {
  kiln_map ports_by_name = {&call->arena};
  for (int i = 0; i < call->interface->variables.count; i++) {
    kiln_port *port = &call->interface->variables.items[i];
    *kiln_map_name_slot(&ports_by_name, port->name) = port;
  }
  for (size_t i = 0; i < call->value_count; i++) {
    prepare_value(call, &ports_by_name, &call->values[i]);
  }
  publish(call);
}

kiln_status *kiln_session_assign(kiln_session *session, const kiln_array *values,
                                 size_t value_count) {
  if (values == NULL && value_count > 0) return kiln_error(KILN_INVALID_ARGUMENT, "values is NULL");
  return perform((operation){assign_values, session, .values = values, .value_count = value_count});
}

static void load_variables(operation *call) {
  kiln_buffer *file;
  kiln_raise_if_error(kiln_buffer_read_file(call->path, &file));
  kiln_buffer_release_with(&call->arena, file);
  kiln_refuse_lfs_pointer(file, call->path);
  kiln_array_list arrays = kiln_safetensors_parse(&call->arena, file);
  call->values = arrays.items;
  call->value_count = arrays.count;
  assign_values(call);
}

kiln_status *kiln_session_load_variables(kiln_session *session, const char *path) {
  if (path == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "the path is NULL");
  kiln_status *status = perform((operation){load_variables, session, .path = path});
  return kiln_status_code(status) == KILN_IO_ERROR ? status : kiln_error_in(status, "%s", path);
}
