#include "import/tensorflow/variables.h"

#include "import/tensorflow/effects.h"
#include "import/tensorflow/initialize.h"
#include "import/tensorflow/state_names.h"
#include "import/tensorflow/tensorflow.h"

bool tf_is_named_mutable(const tf_importer *importer, const char *name) {
  const kiln_name_list *names = &importer->specializer.request->mutable_weights;
  for (int i = 0; i < names->count; i++) {
    if (strcmp(names->items[i], name) == 0) return true;
  }
  return false;
}

static kiln_integers extents_of(const kiln_tensor *tensor) {
  kiln_integers extents = {tensor->rank};
  memcpy(extents.items, tensor->extents, sizeof extents.items);
  return extents;
}

/* Interning gives a copy that lasts as long as the module. */
static const kiln_tensor *lasting(kiln_module *module, kiln_tensor tensor) {
  kiln_attributes attributes = {.literal = &tensor};
  return kiln_attributes_intern(&module->attributes, &attributes)->literal;
}

tf_checkpoint *tf_open_checkpoint(tf_importer *importer) {
  if (importer->checkpoint != NULL) return importer->checkpoint;
  const char *prefix =
      kiln_format(importer->arena, "%s/%s/variables", importer->folder, KILN_CHECKPOINT_FOLDER);
  importer->checkpoint =
      tf_checkpoint_open(importer->arena, importer->specializer.request->files, prefix);
  return importer->checkpoint;
}

const kiln_tensor *tf_saved_tensor(tf_importer *importer, const char *name) {
  const char *key = kiln_map_find_name(&importer->checkpoint_keys, name);
  if (key == NULL) return NULL;
  if (importer->folder == NULL) {
    kiln_raise(KILN_INVALID_ARGUMENT,
               "its value is in a checkpoint, so load the model by its path");
  }
  return lasting(importer->module,
                 tf_checkpoint_read(tf_open_checkpoint(importer), tf_vocabulary(importer), key));
}

static const kiln_tensor *initial_value(tf_importer *importer, const tf_variable *variable) {
  if (!tf_is(variable->node, "Const")) return tf_saved_tensor(importer, variable->name);
  const Kiln__TfTensor *message = tf_needed_attribute(variable->node, "value")->tensor;
  return lasting(importer->module,
                 tf_tensor_read(importer->arena, tf_vocabulary(importer), message, importer->file));
}

/* A size is fixed if the variable declares it so, until a write is seen to change it. */
static void describe(tf_variable *variable) {
  const kiln_tensor *initial = variable->initial;
  const Kiln__TfValue *attribute = tf_attribute(variable->node, "shape");
  const Kiln__TfShape *shape = attribute == NULL ? NULL : attribute->shape;
  bool is_open = shape != NULL && shape->has_unknown_rank;
  kiln_integers declared = tf_extents(shape);
  variable->dtype = tf_dtype(tf_needed_attribute(variable->node, "dtype")->type);
  variable->extents = initial == NULL ? declared : extents_of(initial);
  if (initial == NULL) return;
  if (initial->dtype != variable->dtype) {
    kiln_raise(KILN_INVALID_MODEL, "it is declared as %s, but its value is %s",
               kiln_dtype_name(variable->dtype), kiln_dtype_name(initial->dtype));
  }
  for (int axis = 0; axis < initial->rank; axis++) {
    if (is_open || declared.items[axis] < 0) variable->extents.items[axis] = -1;
  }
}

tf_variable *tf_variable_of(tf_importer *importer, const tf_node *node) {
  const char *name = tf_state_name(importer->graph, node);
  void **slot = kiln_map_name_slot(&importer->variables, name);
  if (*slot != NULL) return *slot;
  tf_variable *variable = KILN_NEW(importer->arena, tf_variable);
  *variable = (tf_variable){kiln_format(&importer->module->arena, "%s", name), node,
                            .is_mutable = tf_is_named_mutable(importer, name)};
  variable->initial = initial_value(importer, variable);
  describe(variable);
  *slot = variable;
  return variable;
}

static kiln_value *build_handle(kiln_builder *builder, const tf_variable *variable) {
  kiln_module *module = kiln_builder_module(builder);
  if (kiln_module_find_variable(module, variable->name) < 0) {
    kiln_module_add_variable(
        module, (kiln_variable){variable->name, variable->dtype, variable->extents.count,
                                variable->initial, variable->is_mutable});
  }
  kiln_builder unguarded = {builder->function, builder->provenance};
  return kiln_build(&unguarded, KILN_OP_VARIABLE, NULL, 0, &(kiln_attributes){variable->name});
}

static kiln_node *build_read(kiln_builder *builder, const tf_variable *variable) {
  kiln_value *handle = build_handle(builder, variable);
  kiln_type type = {variable->dtype,
                    tf_shape(kiln_builder_module(builder), &variable->extents, NULL)};
  kiln_node_spec spec = {KILN_OP_READ, &handle, 1, .result_types = &type, .result_count = 1};
  return kiln_build_node(builder, &spec);
}

/* What no run changes is read once, in the entry function, which leaves loops pure. */
static kiln_value *read_on_entry(tf_call *call, kiln_region_builder *region,
                                 const tf_variable *variable) {
  if (region->outer != NULL) {
    return kiln_region_capture(region, read_on_entry(call, region->outer, variable));
  }
  void **read = kiln_map_name_slot(&call->importer->entry_reads, variable->name);
  kiln_builder unguarded = {region->builder.function, call->builder->provenance};
  if (*read == NULL) *read = build_read(&unguarded, variable)->results;
  return *read;
}

kiln_value *tf_read(tf_call *call, tf_variable *variable) {
  tf_refuse_spoiled(call->importer, variable->name);
  if (call->importer->initializer != NULL) {
    if (variable->initial != NULL) return kiln_constant(call->builder, variable->initial);
    kiln_raise(KILN_INVALID_MODEL, "the variable \"%s\" has no value yet", variable->name);
  }
  if (variable->is_written || variable->initial == NULL) {
    kiln_node *read = build_read(call->builder, variable);
    tf_order_read(call, read, variable->name);
    return read->results;
  }
  if (variable->is_mutable) return read_on_entry(call, call->site.place->region, variable);
  return kiln_constant(call->builder, variable->initial);
}

/* A size that is only symbolic is taken to be the variable's own, and checked in each run. */
static void note_write(tf_call *call, tf_variable *variable, const kiln_value *value) {
  tf_importer *importer = call->importer;
  if (value->type.dtype != variable->dtype || kiln_rank(value) != variable->extents.count) {
    kiln_raise(KILN_UNSUPPORTED, "the variable \"%s\" is %s of rank %d, and cannot take %s",
               variable->name, kiln_dtype_name(variable->dtype), variable->extents.count,
               kiln_type_text(importer->arena, &value->type));
  }
  importer->must_restart |= !variable->is_written;
  variable->is_written = true;
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    int64_t *extent = &variable->extents.items[axis];
    const kiln_size *size = kiln_dimension(value, axis);
    if (*extent < 0 || kiln_size_is(size, *extent)) continue;
    bool is_unchecked = tf_is(call->node, "Assign") && !tf_truth(call, "validate_shape", true);
    if (kiln_size_is_constant(size, NULL) || is_unchecked) {
      *extent = -1;
      importer->must_restart = true;
    } else {
      kiln_require(call->builder, size, KILN_EQUALS, kiln_fixed_size(call->builder, *extent),
                   "sizes of a variable and its new value");
    }
  }
}

static void write_initial_value(tf_call *call, tf_variable *variable, kiln_value *value) {
  variable->initial = tf_initializer_value(call, value);
  describe(variable);
  tf_spoil(call->importer, variable->name, NULL);
}

void tf_write(tf_call *call, tf_variable *variable, kiln_value *value) {
  if (call->importer->initializer != NULL) {
    write_initial_value(call, variable, value);
    return;
  }
  tf_refuse_spoiled(call->importer, variable->name);
  note_write(call, variable, value);
  kiln_value *operands[] = {build_handle(call->builder, variable), value};
  kiln_node_spec spec = {KILN_OP_ASSIGN, operands, KILN_COUNT_OF(operands)};
  tf_order_write(call, kiln_build_node(call->builder, &spec), variable->name);
}
