/* The entry function: a model's inputs, outputs and mutable weights. */
#include "import/onnx/onnx.h"

#include "import/onnx/declarations.h"
#include "import/onnx/metadata.h"
#include "import/onnx/ports.h"
#include "import/onnx/scope.h"

typedef struct entry_builder {
  onnx_import import;
  const onnx_graph *graph;
  onnx_declarations declarations;
  onnx_port_list inputs;
  kiln_region_builder region;
  kiln_map weights; /* The initializers by name, if any is to be mutable. */
} entry_builder;

/* Inputs */

static void read_inputs(entry_builder *entry) {
  kiln_specializer *specializer = &entry->import.specializer;
  entry->inputs = onnx_input_ports(&entry->declarations, entry->graph);
  int count = entry->inputs.count;
  kiln_type **types = KILN_NEW_ARRAY(&specializer->module->scratch, kiln_type *, count);
  for (int i = 0; i < count; i++) {
    types[i] = &entry->inputs.items[i].type;
  }
  kiln_separate_sizes(specializer, types, count);
}

static void fix_undeclared_ranks(entry_builder *entry) {
  kiln_specializer *specializer = &entry->import.specializer;
  for (int i = 0; i < entry->inputs.count; i++) {
    const onnx_port *port = &entry->inputs.items[i];
    if (port->is_open) kiln_fix_shape_of(specializer, port->name);
  }
  if (specializer->fixed_more) {
    kiln_raise(KILN_UNSUPPORTED, "input \"%s\" has no declared rank",
               specializer->fixed.items[0].name);
  }
}

static void begin_entry(entry_builder *entry) {
  kiln_module *module = entry->import.specializer.module;
  entry->region.builder =
      (kiln_builder){kiln_function_create(module, "main"), .fold = kiln_fold_known};
  entry->import.built_nodes = 0;
  for (int i = 0; i < entry->inputs.count; i++) {
    onnx_port port = entry->inputs.items[i];
    const kiln_array *argument = kiln_fixed_argument(&entry->import.specializer, port.name, i);
    if (argument != NULL) {
      port.type.shape = kiln_shape_of_extents(&module->sizes, argument->rank, argument->shape);
    }
    kiln_input(&entry->region.builder, port.name, &port.type);
  }
}

static void bind_inputs(entry_builder *entry, onnx_scope *scope) {
  kiln_builder *builder = &entry->region.builder;
  kiln_value **tensors = KILN_NEW_ARRAY(kiln_scratch(builder), kiln_value *, entry->inputs.count);
  for (int i = 0; i < entry->inputs.count; i++) {
    tensors[i] = kiln_specialized_input(&entry->import.specializer, builder, i);
  }
  kiln_value *const *next = tensors;
  for (int i = 0; i < entry->graph->inputs.count; i++) {
    const char *name = entry->graph->inputs.items[i];
    onnx_bind(scope, name, onnx_receive(builder, &entry->declarations, name, &next));
  }
}

/* Mutable weights */

static void index_weights(entry_builder *entry, kiln_arena *arena) {
  entry->weights = (kiln_map){arena};
  for (int i = 0; i < entry->graph->initializers.count; i++) {
    void **slot = kiln_map_name_slot(&entry->weights, entry->graph->initializers.items[i].name);
    if (*slot == NULL) *slot = (void *)entry->graph->initializers.items[i].tensor;
  }
}

static const kiln_tensor *find_weight(const entry_builder *entry, const char *name) {
  const kiln_tensor *weight = kiln_map_find_name(&entry->weights, name);
  if (weight != NULL) return weight;
  const kiln_name_list *fed = &entry->import.specializer.request->fed_defaults;
  for (int i = 0; i < fed->count; i++) {
    if (strcmp(fed->items[i], name) != 0) continue;
    kiln_raise(KILN_INVALID_ARGUMENT, "\"%s\" is mutable, so it is assigned and not fed", name);
  }
  kiln_raise(KILN_INVALID_ARGUMENT, "the model uses no initializer \"%s\" that could be mutable",
             name);
}

/* Gives its first value, as a constant. */
static const kiln_value *declare_mutable_weight(entry_builder *entry, const char *name) {
  kiln_builder *builder = &entry->region.builder;
  kiln_module *module = kiln_builder_module(builder);
  const kiln_value *initial = kiln_constant(builder, find_weight(entry, name));
  if (kiln_module_find_variable(module, name) < 0) {
    kiln_variable variable = {kiln_format(&module->arena, "%s", name), initial->type.dtype,
                              kiln_rank(initial), kiln_literal(initial), .is_mutable = true};
    kiln_module_add_variable(module, variable);
  }
  return initial;
}

static kiln_value *read_mutable_weight(entry_builder *entry, const char *name) {
  kiln_builder *builder = &entry->region.builder;
  const kiln_value *initial = declare_mutable_weight(entry, name);
  kiln_value *handle =
      kiln_build(builder, KILN_OP_VARIABLE, NULL, 0, &(kiln_attributes){.name = name});
  kiln_node_spec spec = {KILN_OP_READ, &handle, 1, .result_types = &initial->type,
                         .result_count = 1};
  return &kiln_build_node(builder, &spec)->results[0];
}

/* The entry */

static void check_outputs_exist(const entry_builder *entry) {
  const onnx_graph *graph = entry->graph;
  const kiln_name_list *requested = &entry->import.specializer.request->outputs;
  if (graph->outputs.count == 0) kiln_raise(KILN_INVALID_MODEL, "the model has no outputs");
  for (int i = 0; i < requested->count; i++) {
    for (int j = 0; j < graph->captured.count; j++) {
      if (strcmp(requested->items[i], graph->captured.items[j]) != 0) continue;
      kiln_raise(KILN_INVALID_ARGUMENT, "the model has no value \"%s\" to output",
                 requested->items[i]);
    }
  }
}

static void build_entry(void *context) {
  entry_builder *entry = context;
  kiln_specializer *specializer = &entry->import.specializer;
  const onnx_graph *graph = entry->graph;
  kiln_builder *builder = &entry->region.builder;
  fix_undeclared_ranks(entry);
  begin_entry(entry);
  kiln_assume_limits(specializer, builder);
  onnx_scope scope = {&entry->import, &entry->region, .prefix = "",
                      .values = {kiln_scratch(builder)}};
  bind_inputs(entry, &scope);
  const kiln_name_list *weights = &specializer->request->mutable_weights;
  for (int i = 0; i < weights->count; i++) {
    onnx_bind(&scope, weights->items[i],
              onnx_tensor(read_mutable_weight(entry, weights->items[i])));
  }
  const onnx_value *outputs = onnx_build_graph(&scope, graph);
  for (int i = 0; i < graph->outputs.count; i++) {
    onnx_return(builder, &entry->declarations, graph->outputs.items[i], outputs[i]);
  }
  kiln_check_fit(specializer, builder->function);
}

static void declare_ports(entry_builder *entry) {
  kiln_specializer *specializer = &entry->import.specializer;
  for (int i = 0; i < entry->inputs.count; i++) {
    const onnx_port *port = &entry->inputs.items[i];
    kiln_declare_input(specializer, port->name, &port->type, port->has_rank);
  }
  onnx_port_list outputs = onnx_output_ports(&entry->declarations, &entry->graph->outputs);
  for (int i = 0; i < outputs.count; i++) {
    const onnx_port *port = &outputs.items[i];
    kiln_declare_output(specializer, port->name, &port->type, port->has_rank);
  }
}

static void declare_mutable_weights(entry_builder *entry) {
  const kiln_specializer *specializer = &entry->import.specializer;
  const kiln_name_list *weights = &specializer->request->mutable_weights;
  entry->region.builder = (kiln_builder){kiln_function_create(specializer->module, "weights")};
  for (int i = 0; i < weights->count; i++) {
    declare_mutable_weight(entry, weights->items[i]);
  }
}

void kiln_import_onnx(kiln_module *module, kiln_buffer *file, const kiln_import_request *request) {
  const Kiln__OnnxModel *stored = onnx_unpack_model(&module->scratch, file);
  entry_builder entry = {{{module, request}},
                         onnx_read_model(&module->scratch, stored, file, request)};
  entry.declarations = onnx_read_declarations(module, stored->graph);
  check_outputs_exist(&entry);
  read_inputs(&entry);
  if (request->metadata.arena != NULL) {
    *request->metadata.out_metadata =
        onnx_read_metadata(request->metadata.arena, stored, entry.graph, &entry.declarations);
  }
  if (request->mutable_weights.count > 0) index_weights(&entry, &module->scratch);
  if (kiln_specialize(&entry.import.specializer, build_entry, &entry)) {
    KILN_APPEND(&module->arena, &module->entries, entry.region.builder.function);
  } else {
    declare_ports(&entry);
    declare_mutable_weights(&entry);
  }
}
