/* The entry function: a model's inputs, outputs and mutable weights. */
#include "import/onnx/onnx.h"

#include "import/onnx/declarations.h"
#include "import/onnx/metadata.h"
#include "import/onnx/scope.h"

typedef struct entry_builder {
  onnx_import import;
  const onnx_graph *graph;
  onnx_declarations declarations;
  kiln_region_builder region;
  kiln_map weights; /* The initializers by name, if any is to be mutable. */
} entry_builder;

/* Inputs */

typedef struct input_reading {
  entry_builder *entry;
  const Kiln__OnnxTensorType *declared;
  kiln_type type;
} input_reading;

static void read_input(void *context) {
  input_reading *reading = context;
  if (reading->declared == NULL) {
    kiln_raise(KILN_UNSUPPORTED, "only tensors are supported as inputs");
  }
  reading->type = onnx_declared_type(&reading->entry->declarations, reading->declared);
}

static kiln_type input_type(entry_builder *entry, const char *name) {
  input_reading reading = {entry, onnx_declared_tensor(&entry->declarations, name)};
  kiln_raise_if_error(kiln_error_in(kiln_attempt(read_input, &reading), "input \"%s\"", name));
  return reading.type;
}

static void begin_entry(entry_builder *entry) {
  kiln_module *module = entry->import.specializer.module;
  entry->region.builder =
      (kiln_builder){kiln_function_create(module, "main"), .fold = kiln_fold_known};
  entry->import.built_nodes = 0;
  for (int i = 0; i < entry->graph->inputs.count; i++) {
    const char *name = entry->graph->inputs.items[i];
    kiln_type type = input_type(entry, name);
    const kiln_array *argument = kiln_fixed_argument(&entry->import.specializer, name, i);
    if (argument != NULL) {
      type.shape = kiln_shape_of_extents(&module->sizes, argument->rank, argument->shape);
    }
    kiln_input(&entry->region.builder, name, &type);
  }
}

static void fix_undeclared_ranks(entry_builder *entry) {
  kiln_specializer *specializer = &entry->import.specializer;
  const kiln_name_list *inputs = &entry->graph->inputs;
  for (int i = 0; i < inputs->count; i++) {
    const Kiln__OnnxTensorType *declared =
        onnx_declared_tensor(&entry->declarations, inputs->items[i]);
    if (declared != NULL && declared->shape == NULL) {
      kiln_fix_shape_of(specializer, inputs->items[i]);
    }
  }
  if (specializer->fixed_more) {
    kiln_raise(KILN_UNSUPPORTED, "input \"%s\" has no declared rank",
               specializer->fixed.items[0].name);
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
  for (int i = 0; i < graph->inputs.count; i++) {
    kiln_value *input = kiln_specialized_input(specializer, builder, i);
    onnx_bind(&scope, graph->inputs.items[i], onnx_tensor(input));
  }
  const kiln_name_list *weights = &specializer->request->mutable_weights;
  for (int i = 0; i < weights->count; i++) {
    onnx_bind(&scope, weights->items[i],
              onnx_tensor(read_mutable_weight(entry, weights->items[i])));
  }
  const onnx_value *outputs = onnx_build_graph(&scope, graph);
  for (int i = 0; i < graph->outputs.count; i++) {
    if (outputs[i].kind != ONNX_TENSOR) {
      kiln_raise(KILN_UNSUPPORTED, "output \"%s\": only tensors are supported as outputs",
                 graph->outputs.items[i]);
    }
    kiln_output(builder, graph->outputs.items[i], outputs[i].tensor);
  }
}

static void declare_ports(entry_builder *entry) {
  kiln_specializer *specializer = &entry->import.specializer;
  const onnx_graph *graph = entry->graph;
  for (int i = 0; i < graph->inputs.count; i++) {
    const char *name = graph->inputs.items[i];
    kiln_type type = input_type(entry, name);
    kiln_declare_input(specializer, name, &type,
                       onnx_declared_tensor(&entry->declarations, name)->shape != NULL);
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    const Kiln__OnnxTensorType *declared =
        onnx_declared_tensor(&entry->declarations, graph->outputs.items[i]);
    bool has_type = declared != NULL && declared->element_type != 0;
    kiln_type type =
        has_type ? onnx_declared_type(&entry->declarations, declared) : (kiln_type){KILN_F32};
    kiln_declare_output(specializer, graph->outputs.items[i], &type,
                        has_type && declared->shape != NULL);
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
  if (request->metadata.arena != NULL) {
    *request->metadata.out_metadata =
        onnx_read_metadata(request->metadata.arena, stored, entry.graph);
  }
  if (request->mutable_weights.count > 0) index_weights(&entry, &module->scratch);
  if (kiln_specialize(&entry.import.specializer, build_entry, &entry)) {
    KILN_APPEND(&module->arena, &module->entries, entry.region.builder.function);
  } else {
    declare_ports(&entry);
    declare_mutable_weights(&entry);
  }
}
