/* Builds an entry function for each signature. */
#include "import/tensorflow/tensorflow.h"

#include "import/tensorflow/branches.h"
#include "import/tensorflow/initialize.h"
#include "import/tensorflow/model.h"
#include "import/tensorflow/restore.h"
#include "import/tensorflow/state_names.h"
#include "import/tensorflow/strings.h"
#include "import/tensorflow/variables.h"

typedef struct entry_builder {
  tf_importer importer;
  tf_model model;
  tf_signature *signature; /* The one in hand. */
  const tf_port *port;     /* Likewise, for messages. */
} entry_builder;

static kiln_type declared_type(kiln_module *module, const tf_port *port) {
  kiln_integers extents = tf_extents(port->shape);
  return (kiln_type){port->type == 0 ? KILN_F32 : tf_dtype(port->type),
                     tf_shape(module, &extents, port->name)};
}

static kiln_type input_type(tf_importer *importer, const tf_port *port, int position) {
  kiln_type type = declared_type(importer->module, port);
  if (port->shape == NULL) kiln_fix_shape_of(&importer->specializer, port->name);
  const kiln_array *argument = kiln_fixed_argument(&importer->specializer, port->name, position);
  if (argument != NULL) {
    type.shape = kiln_shape_of_extents(&importer->module->sizes, argument->rank, argument->shape);
  } else if (port->shape == NULL) {
    kiln_raise(KILN_UNSUPPORTED, "its rank is not declared");
  }
  return type;
}

static tf_values build_inputs(entry_builder *entry, kiln_builder *builder) {
  tf_importer *importer = &entry->importer;
  const tf_ports *ports = &entry->signature->inputs;
  for (int i = 0; i < ports->count; i++) {
    entry->port = &ports->items[i];
    kiln_type type = input_type(importer, entry->port, i);
    kiln_input(builder, entry->port->name, &type);
  }
  entry->port = NULL;
  tf_values arguments = {0};
  for (int i = 0; i < ports->count; i++) {
    KILN_APPEND(importer->arena, &arguments,
                {TF_TENSOR, kiln_specialized_input(&importer->specializer, builder, i)});
  }
  return arguments;
}

static void add_entry(kiln_function *function, const kiln_name_list *aliases) {
  kiln_arena *arena = &function->module->arena;
  for (int i = 0; i < aliases->count; i++) {
    KILN_APPEND(arena, &function->aliases, kiln_format(arena, "%s", aliases->items[i]));
  }
  KILN_APPEND(arena, &function->module->entries, function);
}

static void build_entry(void *context) {
  entry_builder *entry = context;
  tf_importer *importer = &entry->importer;
  tf_signature *signature = entry->signature;
  importer->entry_reads = importer->guards = (kiln_map){importer->arena};
  importer->calls.count = importer->evaluation_count = 0;
  importer->current = NULL;

  kiln_function *function = kiln_function_create(importer->module, signature->function.name);
  kiln_region_builder region = {.builder = {function, .fold = kiln_fold_known}};
  tf_region place = tf_region_of(&region);
  tf_call call = {importer, .site = {&place}, .builder = &region.builder};
  tf_values arguments = build_inputs(entry, call.builder);
  tf_values results = tf_evaluate(importer, &call.site, &signature->function, &arguments);
  for (int i = 0; i < results.count; i++) {
    entry->port = &signature->outputs.items[i];
    kiln_value *result = tf_as_tensor(&call, results.items[i]);
    kiln_output(call.builder, entry->port->name,
                tf_guarded(call.builder, result, results.items[i].guard));
  }
  entry->port = NULL;
  add_entry(function, &signature->aliases);
}

static kiln_status *say_where(const entry_builder *entry, kiln_status *status) {
  const tf_node *node = entry->importer.current;
  if (node != NULL) status = kiln_error_in(status, "%s \"%s\"", node->op, node->name);
  if (entry->port != NULL) status = kiln_error_in(status, "\"%s\"", entry->port->name);
  if (entry->model.signatures.count == 1) return status;
  return kiln_error_in(status, "signature \"%s\"", entry->signature->function.name);
}

static void refuse_unsupported(const entry_builder *entry) {
  tf_functions functions = {0};
  for (int i = 0; i < entry->model.signatures.count; i++) {
    KILN_APPEND(entry->importer.arena, &functions, &entry->model.signatures.items[i]->function);
  }
  tf_refuse_unsupported(entry->model.graph, &functions);
}

/* Goes on after an error, since a later signature may show that its cause was a false assumption.
 */
static kiln_status *try_entries(entry_builder *entry) {
  tf_importer *importer = &entry->importer;
  kiln_status *first_error = NULL;
  importer->module->entries.count = 0;
  kiln_module_drop_variables(importer->module);
  for (int i = 0; i < entry->model.signatures.count && !importer->specializer.fixed_more; i++) {
    entry->signature = entry->model.signatures.items[i];
    entry->port = NULL;
    kiln_status *status = kiln_attempt(build_entry, entry);
    if (first_error == NULL) {
      first_error = say_where(entry, status);
    } else {
      kiln_status_destroy(status);
    }
  }
  return first_error;
}

static void build_entries(void *context) {
  entry_builder *entry = context;
  tf_importer *importer = &entry->importer;
  kiln_status *status = NULL;
  do {
    kiln_status_destroy(status);
    importer->must_restart = importer->met_unsupported_op = false;
    status = try_entries(entry);
  } while (importer->must_restart && !importer->specializer.fixed_more);
  if (!importer->met_unsupported_op) {
    kiln_raise_if_error(status);
    return;
  }
  kiln_status_destroy(status);
  refuse_unsupported(entry);
}

static void declare_ports(entry_builder *entry) {
  kiln_specializer *specializer = &entry->importer.specializer;
  const tf_signature *signature = entry->model.signatures.items[0];
  specializer->request->deferral->declared.name =
      kiln_format(&specializer->module->arena, "%s", signature->function.name);
  for (int i = 0; i < signature->inputs.count; i++) {
    const tf_port *port = &signature->inputs.items[i];
    kiln_type type = declared_type(specializer->module, port);
    kiln_declare_input(specializer, port->name, &type, port->shape != NULL);
  }
  for (int i = 0; i < signature->outputs.count; i++) {
    const tf_port *port = &signature->outputs.items[i];
    kiln_type type = declared_type(specializer->module, port);
    kiln_declare_output(specializer, port->name, &type, port->shape != NULL);
  }
}

static void check_variables(const tf_importer *importer) {
  const kiln_module *module = importer->module;
  const kiln_name_list *mutable_names = &importer->specializer.request->mutable_weights;
  if (importer->specializer.fixed.count > 0 && module->variables.count > 0) {
    kiln_raise(KILN_UNSUPPORTED,
               "a model with state cannot depend on the rank or the value of \"%s\"",
               importer->specializer.fixed.items[0].name);
  }
  for (int i = 0; i < mutable_names->count; i++) {
    if (kiln_module_find_variable(module, mutable_names->items[i]) >= 0) continue;
    kiln_raise(KILN_INVALID_ARGUMENT, "the model uses no weight \"%s\" that could be mutable",
               mutable_names->items[i]);
  }
  for (int i = 0; i < module->variables.count; i++) {
    const tf_variable *variable =
        kiln_map_find_name(&importer->variables, module->variables.items[i].name);
    if (variable->initial != NULL || variable->is_written || variable->is_mutable) continue;
    kiln_raise(KILN_INVALID_MODEL,
               "the variable \"%s\" has no value; freeze the graph, or export a SavedModel",
               variable->name);
  }
}

void kiln_import_tensorflow(kiln_module *module, kiln_buffer *file, const char *folder,
                            const kiln_import_request *request) {
  kiln_arena *arena = &module->scratch;
  tf_model model = tf_model_read(arena, kiln_span_of(file), &request->outputs);
  entry_builder entry = {
      .importer = {module,
                   arena,
                   {module, request},
                   file,
                   model.graph,
                   folder,
                   .checkpoint_keys = {arena},
                   .variables = {arena},
                   .tables = {arena},
                   .assets = {arena},
                   .list_uses = {arena},
                   .uniques = {arena},
                   .stages = {arena},
                   .spoiled = {arena}},
      .model = model,
  };
  tf_importer *importer = &entry.importer;
  tf_assign_state_names(model.graph);
  if (model.restore_op != NULL) {
    importer->checkpoint_keys = tf_checkpoint_keys(model.graph, model.restore_op);
  }
  if (model.init_op != NULL) tf_initialize(importer, &model);

  /* A model that is imported for each run's inputs can offer only its default signature. */
  if (request->deferral != NULL && request->deferral->inputs != NULL) {
    entry.model.signatures.count = 1;
  }
  if (kiln_specialize(&importer->specializer, build_entries, &entry)) {
    check_variables(importer);
    return;
  }
  if (module->entries.count > 0) {
    kiln_raise(KILN_UNSUPPORTED,
               "signature \"%s\" depends on the rank or the value of \"%s\", which only the "
               "default signature may",
               entry.signature->function.name, importer->specializer.fixed.items[0].name);
  }
  refuse_unsupported(&entry);
  declare_ports(&entry);
  /* Later imports get further than this one, and must read the checkpoint as it is now. */
  if (folder != NULL && importer->checkpoint_keys.count > 0) {
    tf_checkpoint_map_shards(tf_open_checkpoint(importer));
  }
  tf_read_all_strings(importer, &model.signatures.items[0]->function);
}
