/* Ops with state: variables and queues. */
#include "import/tensorflow/effects.h"
#include "import/tensorflow/indexing.h"
#include "import/tensorflow/initialize.h"
#include "import/tensorflow/state_names.h"
#include "import/tensorflow/variables.h"

static tf_variable *variable_input(const tf_call *call) {
  return tf_input_of_kind(call, 0, TF_VARIABLE).variable;
}

static kiln_value *import_variable(tf_call *call) {
  tf_variable *variable = tf_variable_of(call->importer, call->node);
  tf_give_value(call, (tf_value){TF_VARIABLE, .variable = variable});
  return NULL;
}

static kiln_value *import_read(tf_call *call) {
  return tf_read(call, variable_input(call));
}

static kiln_value *import_is_initialized(tf_call *call) {
  const tf_variable *variable = variable_input(call);
  tf_refuse_spoiled(call->importer, variable->name);
  if (variable->initial != NULL || call->importer->initializer != NULL) {
    return kiln_bool_constant(call->builder, variable->initial != NULL);
  }
  kiln_raise(KILN_UNSUPPORTED, "the variable has no saved value, so the answer is not known");
}

static kiln_value *import_shape(tf_call *call) {
  kiln_value *shape = kiln_shape_value(call->builder, &import_read(call)->type.shape);
  return kiln_cast(call->builder, shape, tf_type(call, "out_type", KILN_I32));
}

/* The ops of TensorFlow 1 give the variable again. */
static kiln_value *write_back(tf_call *call, kiln_value *value) {
  tf_write(call, variable_input(call), value);
  tf_give_value(call, tf_input_value(call, 0));
  return NULL;
}

/* Input 1, which must have the shape of the variable's current value. */
static kiln_value *shaped_like(tf_call *call, const kiln_value *current) {
  kiln_value *change = tf_input(call, 1);
  kiln_expect_rank(change, kiln_rank(current), "the change");
  for (int axis = 0; axis < kiln_rank(current); axis++) {
    kiln_require(call->builder, kiln_dimension(change, axis), KILN_EQUALS,
                 kiln_dimension(current, axis), "sizes of a change and its variable");
  }
  return kiln_reshape(call->builder, change, &current->type.shape);
}

/* The variant is the default of `validate_shape`. The init op gives a variable its shape. */
static kiln_value *import_assign(tf_call *call) {
  bool keeps_shape = tf_truth(call, "validate_shape", call->variant);
  if (keeps_shape && call->importer->initializer == NULL && variable_input(call)->initial != NULL) {
    return write_back(call, shaped_like(call, import_read(call)));
  }
  return write_back(call, tf_input(call, 1));
}

static kiln_value *import_update(tf_call *call) {
  kiln_value *current = import_read(call);
  kiln_value *change = shaped_like(call, current);
  return write_back(call, kiln_binary(call->builder, call->variant, current, change));
}

static kiln_value *import_gather(tf_call *call) {
  int64_t batch_rank = tf_integer(call, "batch_dims", 0);
  return tf_gather(call->builder, import_read(call), tf_input(call, 1), batch_rank, batch_rank);
}

static kiln_value *import_gather_tuples(tf_call *call) {
  return tf_gather_tuples(call, import_read(call), tf_input(call, 1));
}

static kiln_value *import_scatter(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *indices = tf_input(call, 1);
  kiln_value *tuples = kiln_insert_axis(builder, indices, kiln_rank(indices));
  return write_back(
      call, tf_scatter_tuples(call, import_read(call), tuples, tf_input(call, 2), call->variant));
}

static kiln_value *import_scatter_tuples(tf_call *call) {
  return write_back(call, tf_scatter_tuples(call, import_read(call), tf_input(call, 1),
                                            tf_input(call, 2), call->variant));
}

/* Queues */

/* Queues and variables may share names, which at worst orders more than it need. */
static kiln_attributes queue_attributes(const tf_call *call) {
  const tf_importer *importer = call->importer;
  if (importer->initializer != NULL) kiln_raise(KILN_UNSUPPORTED, "a queue always starts empty");
  const char *name = tf_state_name(importer->graph, call->node);
  tf_refuse_spoiled(importer, name);
  return (kiln_attributes){.name = name};
}

static kiln_value *import_stage(tf_call *call) {
  kiln_attributes attributes = queue_attributes(call);
  attributes.capacity = tf_integer(call, "capacity", 0);
  int count = call->inputs.count;
  kiln_node_spec spec = {KILN_OP_ENQUEUE, tf_inputs(call, 0, count), count, &attributes};
  kiln_node *node = kiln_build_node(call->builder, &spec);
  tf_order_write(call, node, attributes.name);
  void **known = kiln_map_name_slot(&call->importer->stages, attributes.name);
  call->importer->must_restart |= *known == NULL;
  *known = node;
  return NULL;
}

/* The shape that TensorFlow inferred and saved for an item, else that of what a Stage puts in. */
static kiln_integers queued_extents(const tf_call *call, const char *queue, int position) {
  const Kiln__TfValue *saved = tf_attribute(call->node, "_output_shapes");
  if (saved != NULL && saved->list != NULL && (size_t)position < saved->list->n_shapes &&
      !saved->list->shapes[position]->has_unknown_rank) {
    return tf_extents(saved->list->shapes[position]);
  }
  const kiln_node *stage = kiln_map_find_name(&call->importer->stages, queue);
  if (stage == NULL || position >= stage->operands.count) {
    kiln_raise(KILN_UNSUPPORTED,
               "the ranks of what \"%s\" holds are unknown: save the graph with its shapes", queue);
  }
  kiln_integers extents = {0};
  for (int axis = 0; axis < kiln_rank(kiln_operand(stage, position)); axis++) {
    kiln_integers_append(&extents, -1);
  }
  return extents;
}

static kiln_value *import_unstage(tf_call *call) {
  kiln_module *module = call->importer->module;
  const Kiln__TfList *dtypes = tf_needed_attribute(call->node, "dtypes")->list;
  int count = dtypes == NULL ? 0 : (int)dtypes->n_types;
  if (count == 0) kiln_raise(KILN_INVALID_MODEL, "it takes nothing from its queue");
  kiln_attributes attributes = queue_attributes(call);
  kiln_type *types = KILN_NEW_ARRAY(call->importer->arena, kiln_type, count);
  for (int i = 0; i < count; i++) {
    kiln_integers extents = queued_extents(call, attributes.name, i);
    types[i] = (kiln_type){tf_dtype(dtypes->types[i]), tf_shape(module, &extents, NULL)};
  }
  kiln_node_spec spec = {KILN_OP_DEQUEUE, .attributes = &attributes, .result_types = types,
                         .result_count = count};
  kiln_node *node = kiln_build_node(call->builder, &spec);
  tf_order_write(call, node, attributes.name);
  for (int i = 0; i < count; i++) {
    tf_give(call, &node->results[i]);
  }
  return NULL;
}

const tf_op tf_state_ops[] = {
    {"VarHandleOp", import_variable},
    {"ReadVariableOp", import_read},
    {"VarIsInitializedOp", import_is_initialized},
    {"VariableShape", import_shape},
    {"AssignVariableOp", import_assign, false},
    {"AssignAddVariableOp", import_update, KILN_OP_ADD},
    {"AssignSubVariableOp", import_update, KILN_OP_SUB},
    {"ResourceGather", import_gather},
    {"ResourceGatherNd", import_gather_tuples},
    {"ResourceScatterUpdate", import_scatter, KILN_NO_OP},
    {"ResourceScatterAdd", import_scatter, KILN_OP_ADD},
    {"ResourceScatterSub", import_scatter, KILN_OP_SUB},
    {"ResourceScatterMul", import_scatter, KILN_OP_MUL},
    {"ResourceScatterMin", import_scatter, KILN_OP_MIN},
    {"ResourceScatterMax", import_scatter, KILN_OP_MAX},
    {"ResourceScatterNdUpdate", import_scatter_tuples, KILN_NO_OP},
    {"ResourceScatterNdAdd", import_scatter_tuples, KILN_OP_ADD},
    {"ResourceScatterNdSub", import_scatter_tuples, KILN_OP_SUB},
    {"ResourceScatterNdMin", import_scatter_tuples, KILN_OP_MIN},
    {"ResourceScatterNdMax", import_scatter_tuples, KILN_OP_MAX},
    {"Variable", import_variable},
    {"VariableV2", import_variable},
    {"IsVariableInitialized", import_is_initialized},
    {"Assign", import_assign, true},
    {"AssignAdd", import_update, KILN_OP_ADD},
    {"AssignSub", import_update, KILN_OP_SUB},
    {"ScatterUpdate", import_scatter, KILN_NO_OP},
    {"ScatterAdd", import_scatter, KILN_OP_ADD},
    {"ScatterSub", import_scatter, KILN_OP_SUB},
    {"Stage", import_stage},
    {"Unstage", import_unstage},
    /* Kiln never prints. */
    {"PrintV2", tf_give_opaque},
    {"StringFormat", tf_give_opaque},
    {"NoOp", tf_give_opaque},
    {"ControlTrigger", tf_give_opaque},
    {0},
};
