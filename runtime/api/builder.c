/* The public graph builder: names, and calls that take effect whole or not at all. */
#include "runtime/api/builder.h"

#include <stdlib.h>

#include "base/system/cpu.h"
#include "graph/fold/fold.h"
#include "graph/verify.h"
#include "kernels/kernels.h"
#include "runtime/api/create.h"
#include "runtime/compile/describe_model.h"
#include "runtime/memory/array.h"

typedef void graph_edit(kiln_graph *graph, kiln_builder *builder, const void *argument);

typedef struct edit_call {
  kiln_graph *graph;
  graph_edit *edit;
  const void *argument;
  int node_count; /* Before the call, as is the next. */
  int requirement_count;
} edit_call;

kiln_status *kiln_graph_create(kiln_graph **out_graph) {
  if (out_graph == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "out_graph is NULL");
  kiln_graph *graph = calloc(1, sizeof *graph);
  kiln_status *status =
      graph == NULL ? kiln_out_of_memory() : kiln_module_create(kiln_evaluate, &graph->module);
  if (status == NULL) {
    graph->values.arena = graph->dimensions.arena = &graph->arena;
  } else {
    free(graph);
  }
  *out_graph = status == NULL ? graph : NULL;
  return status;
}

void kiln_graph_destroy(kiln_graph *graph) {
  if (graph == NULL) return;
  kiln_module_destroy(graph->module);
  kiln_arena_release(&graph->arena);
  free(graph);
}

static void run_edit(void *context) {
  edit_call *call = context;
  kiln_graph *graph = call->graph;
  if (graph->entry == NULL) graph->entry = kiln_function_create(graph->module, "main");
  call->node_count = graph->entry->nodes.count;
  call->requirement_count = graph->entry->requirements.count;
  call->edit(graph, &(kiln_builder){graph->entry, .fold = kiln_fold_known}, call->argument);
}

/* An edit names its values last, so taking back its nodes undoes it. */
static kiln_status *apply(kiln_graph *graph, graph_edit *edit, const void *argument) {
  if (graph == NULL || argument == NULL) {
    return kiln_error(KILN_INVALID_ARGUMENT, "an argument is NULL");
  }
  if (graph->module == NULL) {
    return kiln_error(KILN_INVALID_ARGUMENT, "the graph was used up by creating a session");
  }
  edit_call call = {graph, edit, argument};
  uint64_t host_float_mode = kiln_cpu_float_mode();
  kiln_cpu_set_float_mode(kiln_cpu_standard_float_mode(false));
  kiln_status *status = kiln_attempt(run_edit, &call);
  kiln_cpu_set_float_mode(host_float_mode);
  if (status != NULL && graph->entry != NULL) {
    graph->entry->nodes.count = call.node_count;
    graph->entry->requirements.count = call.requirement_count;
    graph->module->bound_sizes = graph->module->size_names = (kiln_map){&graph->module->arena};
  }
  return status;
}

const onnx_value *kiln_graph_value(const kiln_graph *graph, const char *name) {
  const onnx_value *value = name == NULL ? NULL : kiln_map_find_name(&graph->values, name);
  if (value != NULL) return value;
  kiln_raise(KILN_INVALID_ARGUMENT, "the graph has no value \"%s\"", name == NULL ? "" : name);
}

kiln_value *kiln_graph_tensor(const kiln_graph *graph, const char *name) {
  const onnx_value *value = kiln_graph_value(graph, name);
  if (value->kind == ONNX_TENSOR) return value->tensor;
  kiln_raise(KILN_INVALID_ARGUMENT, "\"%s\" is no tensor", name);
}

static void expect_new_name(const kiln_graph *graph, const char *name) {
  if (kiln_is_omitted(name)) kiln_raise(KILN_INVALID_ARGUMENT, "a value needs a name");
  if (kiln_map_find_name(&graph->values, name) == NULL) return;
  kiln_raise(KILN_INVALID_ARGUMENT, "the graph has a value \"%s\" already", name);
}

static void define(kiln_graph *graph, const char *name, onnx_value value) {
  *kiln_map_name_slot(&graph->values, name) =
      kiln_arena_copy(&graph->arena, &value, 1, sizeof value);
}

static const kiln_size *input_size(kiln_graph *graph, const kiln_port *input, int axis) {
  kiln_size_pool *sizes = &graph->module->sizes;
  if (input->shape[axis] >= 0) return kiln_size_constant(sizes, input->shape[axis]);
  const char *name = input->dimension_names == NULL ? NULL : input->dimension_names[axis];
  if (kiln_is_omitted(name)) return kiln_size_symbol(sizes, NULL, 0, KILN_MAX_DIMENSION);
  void **slot = kiln_map_name_slot(&graph->dimensions, name);
  if (*slot == NULL) *slot = (void *)kiln_size_symbol(sizes, name, 0, KILN_MAX_DIMENSION);
  return *slot;
}

static void add_input(kiln_graph *graph, kiln_builder *builder, const void *argument) {
  const kiln_port *input = argument;
  expect_new_name(graph, input->name);
  if (!kiln_dtype_is(input->dtype, KILN_KIND_DATA) || input->rank < 0 ||
      input->rank > KILN_MAX_RANK || (input->rank > 0 && input->shape == NULL)) {
    kiln_raise(KILN_INVALID_ARGUMENT,
               "the input \"%s\" needs an element type, and a shape of rank 0 to %d", input->name,
               KILN_MAX_RANK);
  }
  kiln_type type = {input->dtype};
  for (int axis = 0; axis < input->rank; axis++) {
    kiln_shape_append(&type.shape, input_size(graph, input, axis));
  }
  define(graph, input->name, onnx_tensor(kiln_input(builder, input->name, &type)));
}

static kiln_value *build_constant(kiln_graph *graph, kiln_builder *builder,
                                  const kiln_array *array) {
  expect_new_name(graph, array->name);
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_error_in(kiln_array_view(array, &tensor), "\"%s\"", array->name));
  return kiln_constant(builder, &tensor);
}

static void add_constant(kiln_graph *graph, kiln_builder *builder, const void *argument) {
  const kiln_array *constant = argument;
  define(graph, constant->name, onnx_tensor(build_constant(graph, builder, constant)));
}

static void add_variable(kiln_graph *graph, kiln_builder *builder, const void *argument) {
  const kiln_array *array = argument;
  kiln_module *module = graph->module;
  const kiln_value *initial = build_constant(graph, builder, array);
  kiln_variable variable = {kiln_format(&module->arena, "%s", array->name), array->dtype,
                            array->rank, kiln_literal(initial), .is_mutable = true};
  kiln_module_add_variable(module, variable);
  kiln_attributes attributes = {.name = variable.name};
  kiln_value *handle = kiln_build(builder, KILN_OP_VARIABLE, NULL, 0, &attributes);
  kiln_node_spec read = {KILN_OP_READ, &handle, 1, .result_types = &initial->type,
                         .result_count = 1};
  define(graph, array->name, onnx_tensor(kiln_build_node(builder, &read)->results));
}

static void expect_new_outputs(kiln_graph *graph, const kiln_graph_node *node) {
  kiln_map names = {&graph->module->scratch};
  for (size_t i = 0; i < node->output_count; i++) {
    const char *name = node->outputs[i];
    if (kiln_is_omitted(name)) continue;
    expect_new_name(graph, name);
    void **slot = kiln_map_name_slot(&names, name);
    if (*slot != NULL) kiln_raise(KILN_INVALID_ARGUMENT, "two outputs are named \"%s\"", name);
    *slot = graph;
  }
}

static void add_node(kiln_graph *graph, kiln_builder *builder, const void *argument) {
  const kiln_graph_node *node = argument;
  kiln_module *module = graph->module;
  expect_new_outputs(graph, node);
  builder->provenance.origins = kiln_origins_of(module, node->op, node->name);
  if (!kiln_is_omitted(node->scope)) {
    builder->provenance.scope = kiln_format(&module->arena, "%s", node->scope);
  }
  onnx_value *results = kiln_graph_build_node(graph, builder, node);
  for (size_t i = 0; i < node->output_count; i++) {
    if (results[i].kind != ONNX_TENSOR) continue;
    results[i].tensor = kiln_abbreviate_sizes(builder, results[i].tensor);
  }
  for (size_t i = 0; i < node->output_count; i++) {
    if (!kiln_is_omitted(node->outputs[i])) define(graph, node->outputs[i], results[i]);
  }
}

static void add_output(kiln_graph *graph, kiln_builder *builder, const void *name) {
  kiln_value *value = kiln_graph_tensor(graph, name);
  if (!kiln_dtype_is(value->type.dtype, KILN_KIND_DATA)) {
    kiln_raise(KILN_INVALID_ARGUMENT, "\"%s\" holds no data", (const char *)name);
  }
  const kiln_name_list *names = &graph->entry->output_names;
  for (int i = 0; i < names->count; i++) {
    if (strcmp(names->items[i], name) == 0) return;
  }
  kiln_output(builder, name, value);
}

static void add_custom_op(kiln_graph *graph, kiln_builder *builder, const void *op) {
  graph->custom_ops = kiln_add_custom_op(&graph->arena, graph->custom_ops, op);
}

typedef struct description {
  const char *name;
  kiln_port *port;
} description;

static void describe(kiln_graph *graph, kiln_builder *builder, const void *argument) {
  const description *wanted = argument;
  const kiln_value *value = kiln_graph_tensor(graph, wanted->name);
  const char *name = kiln_format(&graph->arena, "%s", wanted->name);
  *wanted->port = kiln_describe_value(&graph->arena, name, value);
}

/* Outputs that the options name take the place of those that were added. */
static void finish(kiln_graph *graph, kiln_builder *builder, const void *argument) {
  const kiln_session_options *options = argument;
  if (options->output_count > 0) graph->entry->outputs.count = graph->entry->output_names.count = 0;
  for (size_t i = 0; i < options->output_count; i++) {
    add_output(graph, builder, options->outputs == NULL ? NULL : options->outputs[i]);
  }
  for (size_t i = 0; i < options->state_count; i++) {
    add_output(graph, builder, options->states == NULL ? NULL : options->states[i].output);
  }
  if (graph->entry->outputs.count == 0) {
    kiln_raise(KILN_INVALID_ARGUMENT, "the graph has no output");
  }
  KILN_APPEND(&graph->module->arena, &graph->module->entries, graph->entry);
  kiln_verify(graph->module);
}

kiln_status *kiln_graph_add_input(kiln_graph *graph, const kiln_port *input) {
  return apply(graph, add_input, input);
}

kiln_status *kiln_graph_add_constant(kiln_graph *graph, const kiln_array *constant) {
  return apply(graph, add_constant, constant);
}

kiln_status *kiln_graph_add_variable(kiln_graph *graph, const kiln_array *initial) {
  return apply(graph, add_variable, initial);
}

kiln_status *kiln_graph_add_custom_op(kiln_graph *graph, const kiln_custom_op *op) {
  return apply(graph, add_custom_op, op);
}

static bool is_list(const void *items, size_t count) {
  return count == 0 || (items != NULL && count <= INT32_MAX);
}

kiln_status *kiln_graph_add_node(kiln_graph *graph, const kiln_graph_node *node) {
  kiln_graph_node known;
  KILN_RETURN_IF_ERROR(kiln_read_options(node, &known, sizeof known));
  if (known.op == NULL || !is_list((const void *)known.inputs, known.input_count) ||
      !is_list((const void *)known.outputs, known.output_count) ||
      !is_list(known.attributes, known.attribute_count)) {
    return kiln_error(KILN_INVALID_ARGUMENT, "a node's op, or a list that it counts, is NULL");
  }
  if (known.name == NULL && known.output_count > 0) known.name = known.outputs[0];
  if (known.name == NULL) known.name = "";
  return kiln_error_in(apply(graph, add_node, &known), "%s \"%s\"", known.op, known.name);
}

kiln_status *kiln_graph_add_output(kiln_graph *graph, const char *name) {
  return apply(graph, add_output, name);
}

kiln_status *kiln_graph_describe(kiln_graph *graph, const char *name, kiln_port *out_port) {
  return apply(graph, describe, out_port == NULL ? NULL : &(description){name, out_port});
}

static void hand_over_module(void *context, kiln_module **out_module) {
  kiln_module **owner = (kiln_module **)context;
  *out_module = *owner;
  *owner = NULL;
}

kiln_status *kiln_session_create_from_graph(kiln_graph *graph, const kiln_session_options *options,
                                            kiln_session **out_session) {
  if (out_session != NULL) *out_session = NULL;
  if (graph == NULL) return kiln_error(KILN_INVALID_ARGUMENT, "the graph is NULL");
  kiln_session_options known;
  kiln_status *status = kiln_read_options(options, &known, sizeof known);
  if (status == NULL) status = apply(graph, finish, &known);
  kiln_module *module = graph->module;
  graph->module = NULL;
  if (status == NULL) {
    kiln_module_source source = {hand_over_module, (void *)&module};
    status = kiln_session_create_from_source(source, options, out_session);
  }
  kiln_module_destroy(module);
  return status;
}
