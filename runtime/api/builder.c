/* The public graph builder, whose calls take effect whole or not at all. */
#include "runtime/api/builder.h"

#include <stdlib.h>

#include "base/system/cpu.h"
#include "graph/fold/fold.h"
#include "graph/verify.h"
#include "kernels/kernels.h"
#include "runtime/api/create.h"
#include "runtime/compile/describe_model.h"
#include "runtime/memory/array.h"

typedef void graph_edit(const kiln_graph_level *top, const void *argument);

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
  kiln_region_builder entry = {{graph->entry, .fold = kiln_fold_known}};
  call->edit(&(kiln_graph_level){graph, &entry, &graph->values}, call->argument);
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

static const kiln_size *input_size(kiln_graph *graph, const kiln_port *input, int axis) {
  kiln_size_pool *sizes = &graph->module->sizes;
  if (input->shape[axis] >= 0) return kiln_size_constant(sizes, input->shape[axis]);
  const char *name = input->dimension_names == NULL ? NULL : input->dimension_names[axis];
  if (kiln_is_omitted(name)) return kiln_size_symbol(sizes, NULL, 0, KILN_MAX_DIMENSION);
  void **slot = kiln_map_name_slot(&graph->dimensions, name);
  if (*slot == NULL) *slot = (void *)kiln_size_symbol(sizes, name, 0, KILN_MAX_DIMENSION);
  return *slot;
}

static void add_input(const kiln_graph_level *top, const void *argument) {
  const kiln_port *input = argument;
  kiln_graph_expect_new_name(top, input->name);
  if (!kiln_dtype_is(input->dtype, KILN_KIND_DATA) || input->rank < 0 ||
      input->rank > KILN_MAX_RANK || (input->rank > 0 && input->shape == NULL)) {
    kiln_raise(KILN_INVALID_ARGUMENT,
               "the input \"%s\" needs an element type, and a shape of rank 0 to %d", input->name,
               KILN_MAX_RANK);
  }
  kiln_type type = {input->dtype};
  for (int axis = 0; axis < input->rank; axis++) {
    kiln_shape_append(&type.shape, input_size(top->graph, input, axis));
  }
  kiln_graph_define(top, input->name,
                    onnx_tensor(kiln_input(&top->region->builder, input->name, &type)));
}

static kiln_value *build_constant(const kiln_graph_level *top, const kiln_array *array) {
  kiln_graph_expect_new_name(top, array->name);
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_error_in(kiln_array_view(array, &tensor), "\"%s\"", array->name));
  return kiln_constant(&top->region->builder, &tensor);
}

static void add_constant(const kiln_graph_level *top, const void *argument) {
  const kiln_array *constant = argument;
  kiln_graph_define(top, constant->name, onnx_tensor(build_constant(top, constant)));
}

static void add_variable(const kiln_graph_level *top, const void *argument) {
  const kiln_array *array = argument;
  kiln_module *module = top->graph->module;
  const kiln_value *initial = build_constant(top, array);
  kiln_variable variable = {kiln_format(&module->arena, "%s", array->name), array->dtype,
                            array->rank, kiln_literal(initial), .is_mutable = true};
  kiln_module_add_variable(module, variable);
  kiln_attributes attributes = {.name = variable.name};
  kiln_value *handle = kiln_build(&top->region->builder, KILN_OP_VARIABLE, NULL, 0, &attributes);
  kiln_node_spec read = {KILN_OP_READ, &handle, 1, .result_types = &initial->type,
                         .result_count = 1};
  kiln_graph_define(top, array->name,
                    onnx_tensor(kiln_build_node(&top->region->builder, &read)->results));
}

static void add_node(const kiln_graph_level *top, const void *node) {
  kiln_graph_build_node(top, node);
}

static void add_output(const kiln_graph_level *top, const void *name) {
  kiln_value *value = kiln_graph_tensor(top, name);
  if (!kiln_dtype_is(value->type.dtype, KILN_KIND_DATA)) {
    kiln_raise(KILN_INVALID_ARGUMENT, "\"%s\" holds no data", (const char *)name);
  }
  const kiln_name_list *names = &top->graph->entry->output_names;
  for (int i = 0; i < names->count; i++) {
    if (strcmp(names->items[i], name) == 0) return;
  }
  kiln_output(&top->region->builder, name, value);
}

static void add_custom_op(const kiln_graph_level *top, const void *op) {
  top->graph->custom_ops = kiln_add_custom_op(&top->graph->arena, top->graph->custom_ops, op);
}

typedef struct description {
  const char *name;
  kiln_port *port;
} description;

static void describe(const kiln_graph_level *top, const void *argument) {
  const description *wanted = argument;
  const kiln_value *value = kiln_graph_tensor(top, wanted->name);
  const char *name = kiln_format(&top->graph->arena, "%s", wanted->name);
  *wanted->port = kiln_describe_value(&top->graph->arena, name, value);
}

/* Outputs that the options name take the place of those that were added. */
static void finish(const kiln_graph_level *top, const void *argument) {
  const kiln_session_options *options = argument;
  kiln_graph *graph = top->graph;
  if (options->output_count > 0) graph->entry->outputs.count = graph->entry->output_names.count = 0;
  for (size_t i = 0; i < options->output_count; i++) {
    add_output(top, options->outputs == NULL ? NULL : options->outputs[i]);
  }
  for (size_t i = 0; i < options->state_count; i++) {
    add_output(top, options->states == NULL ? NULL : options->states[i].output);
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

kiln_status *kiln_graph_add_node(kiln_graph *graph, const kiln_graph_node *node) {
  return apply(graph, add_node, node);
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
