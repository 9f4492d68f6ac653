#include "import/onnx/scope.h"

#include "graph/fold/fold.h"
#include "import/onnx/rank_cases.h"
#include "import/onnx/size_cases.h"

void onnx_bind(onnx_scope *scope, const char *name, onnx_value value) {
  *kiln_map_name_slot(&scope->values, name) =
      kiln_arena_copy(scope->values.arena, &value, 1, sizeof value);
}

const onnx_value *onnx_find(const onnx_scope *scope, const char *name) {
  const onnx_value *value = NULL;
  for (; scope != NULL && value == NULL && name[0] != '\0'; scope = scope->parent) {
    value = kiln_map_find_name(&scope->values, name);
  }
  return value;
}

onnx_value onnx_look_up(onnx_scope *scope, const char *name) {
  if (name[0] == '\0') return (onnx_value){ONNX_ABSENT};
  const onnx_value *known = kiln_map_find_name(&scope->values, name);
  if (known != NULL) return *known;
  if (scope->parent == NULL) {
    kiln_raise(KILN_INVALID_MODEL, "no input, initializer or node gives the value \"%s\"", name);
  }
  onnx_value outer = onnx_look_up(scope->parent, name);
  return scope->parent->region == scope->region ? outer : onnx_capture(scope->region, outer);
}

onnx_value *onnx_look_up_all(onnx_scope *scope, const kiln_name_list *names) {
  onnx_value *values = KILN_NEW_ARRAY(scope->values.arena, onnx_value, names->count);
  for (int i = 0; i < names->count; i++) {
    values[i] = onnx_look_up(scope, names->items[i]);
  }
  return values;
}

/* Replaces references by the caller's attributes, and drops those that the caller does not give. */
static onnx_attribute_list resolve_attributes(const onnx_scope *scope, onnx_attribute_list stored) {
  onnx_attribute_list resolved = {0};
  for (int i = 0; i < stored.count; i++) {
    const onnx_attribute *source = &stored.items[i];
    if (source->reference != NULL) {
      source = scope->caller == NULL ? NULL : onnx_find_attribute(scope->caller, source->reference);
    }
    if (source == NULL) continue;
    onnx_attribute attribute = *source;
    attribute.name = stored.items[i].name;
    attribute.is_read = false;
    KILN_APPEND(scope->values.arena, &resolved, attribute);
  }
  return resolved;
}

static void inline_function(onnx_node *call, const onnx_graph *function, const char *name) {
  kiln_arena *arena = call->scope->values.arena;
  if (call->input_count > function->inputs.count || call->output_count > function->outputs.count) {
    kiln_raise(KILN_INVALID_MODEL, "the function has %d inputs and %d outputs, but got %d and %d",
               function->inputs.count, function->outputs.count, call->input_count,
               call->output_count);
  }
  for (int i = 0; i < function->default_attributes.count; i++) {
    KILN_APPEND(arena, &call->attributes, function->default_attributes.items[i]);
  }
  onnx_scope scope = {call->scope->import, call->scope->region, .caller = call,
                      .prefix = kiln_format(arena, "%s/", name), .values = {arena}};
  for (int i = 0; i < function->inputs.count; i++) {
    onnx_value argument = i < call->input_count ? call->inputs[i] : (onnx_value){ONNX_ABSENT};
    onnx_bind(&scope, function->inputs.items[i], argument);
  }
  const onnx_value *results = onnx_build_graph(&scope, function);
  memcpy(call->outputs, results, call->output_count * sizeof *results);
}

typedef struct step_building {
  onnx_scope *scope;
  const onnx_step *step;
} step_building;

static void build_step(void *context) {
  onnx_scope *scope = ((step_building *)context)->scope;
  const onnx_step *step = ((step_building *)context)->step;
  const Kiln__OnnxNode *stored = step->stored;
  kiln_builder *builder = &scope->region->builder;
  kiln_limit_source_nodes(++scope->import->built_nodes);
  kiln_limit_primitives(kiln_builder_module(builder));
  const char *name =
      kiln_format(kiln_scratch(builder), "%s%s", scope->prefix, onnx_node_name(stored));
  builder->provenance.origins = kiln_origins_of(kiln_builder_module(builder), stored->op, name);
  onnx_node node = {
      .op = step->op,
      .opset = step->opset,
      .inputs =
          onnx_look_up_all(scope, &(kiln_name_list){step->needs.items, (int)stored->n_inputs}),
      .input_count = (int)stored->n_inputs,
      .attributes = resolve_attributes(scope, step->attributes),
      .outputs = KILN_NEW_ARRAY(kiln_scratch(builder), onnx_value, stored->n_outputs),
      .output_count = (int)stored->n_outputs,
      .scope = scope,
      .name = name,
      .output_names = (const char *const *)stored->outputs,
  };
  if (step->op != NULL) {
    onnx_build_in_size_cases(&node);
  } else {
    inline_function(&node, step->function, name);
  }
  for (int i = 0; i < node.output_count; i++) {
    onnx_value output = node.outputs[i];
    if (output.kind == ONNX_TENSOR) output.tensor = kiln_abbreviate_sizes(builder, output.tensor);
    onnx_bind(scope, stored->outputs[i], output);
  }
  if (scope->region->outer == NULL) {
    kiln_look_for_limits(&scope->import->specializer, builder->function);
  }
}

void onnx_build_step(onnx_scope *scope, const onnx_step *step) {
  kiln_builder *builder = &scope->region->builder;
  kiln_provenance enclosing = builder->provenance;
  scope->import->depth++;
  kiln_status *status = kiln_attempt(build_step, &(step_building){scope, step});
  scope->import->depth--;
  builder->provenance = enclosing;
  const Kiln__OnnxNode *stored = step->stored;
  kiln_raise_if_error(kiln_error_in(status, "%s \"%s\"", stored->op, onnx_node_name(stored)));
}

static void bind_initializers(onnx_scope *scope, const onnx_graph *graph) {
  for (int i = 0; i < graph->initializers.count; i++) {
    const onnx_initializer *initializer = &graph->initializers.items[i];
    if (kiln_map_find_name(&scope->values, initializer->name) != NULL) continue;
    kiln_builder *builder = &scope->region->builder;
    const onnx_packed *packed = initializer->packed;
    kiln_value *tensor =
        packed != NULL ? onnx_unpack(builder, packed) : kiln_constant(builder, initializer->tensor);
    onnx_bind(scope, initializer->name, (onnx_value){ONNX_TENSOR, tensor, .packed = packed});
  }
}

onnx_value *onnx_build_graph(onnx_scope *scope, const onnx_graph *graph) {
  onnx_import *import = scope->import;
  if (import->depth == KILN_MAX_NESTING) {
    kiln_raise(KILN_UNSUPPORTED, "graphs and functions nest more than %d deep", KILN_MAX_NESTING);
  }
  bind_initializers(scope, graph);
  onnx_build_in_rank_cases(scope, graph);
  return onnx_look_up_all(scope, &graph->outputs);
}

onnx_scope onnx_inner_scope(onnx_scope *parent, kiln_region_builder *region) {
  return (onnx_scope){parent->import, region,         parent,
                      parent->caller, parent->prefix, {parent->values.arena}};
}

onnx_value *onnx_build_subgraph(const onnx_node *node, kiln_region_builder *region,
                                const onnx_graph *graph, const onnx_value *arguments,
                                int argument_count) {
  if (argument_count != graph->inputs.count) {
    kiln_raise(KILN_INVALID_MODEL, "its graph must have %d inputs, but has %d", argument_count,
               graph->inputs.count);
  }
  onnx_scope scope = onnx_inner_scope(node->scope, region);
  for (int i = 0; i < argument_count; i++) {
    onnx_bind(&scope, graph->inputs.items[i], arguments[i]);
  }
  return onnx_build_graph(&scope, graph);
}

kiln_region_builder *onnx_region(kiln_builder *builder, const onnx_node *node) {
  if (node->scope != NULL) return node->scope->region;
  return kiln_arena_copy(kiln_scratch(builder), &(kiln_region_builder){*builder}, 1,
                         sizeof(kiln_region_builder));
}

void onnx_expect_results(const onnx_graph *graph, int count) {
  if (graph->outputs.count == count) return;
  kiln_raise(KILN_INVALID_MODEL, "its graph must have %d outputs, but has %d", count,
             graph->outputs.count);
}

kiln_value *onnx_result_tensor(const onnx_value *results, int position) {
  if (results[position].kind == ONNX_TENSOR) return results[position].tensor;
  if (results[position].kind == ONNX_ANY_RANK) {
    kiln_raise(KILN_UNSUPPORTED, "the rank of its graph's output %d depends on data", position);
  }
  kiln_raise(KILN_INVALID_MODEL, "its graph gives a sequence or nothing where a tensor is needed");
}
