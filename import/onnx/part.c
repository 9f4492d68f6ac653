#include "import/onnx/part.h"

#include "graph/fold/sizes.h"
#include "graph/verify.h"
#include "import/onnx/scope.h"

typedef struct part_builder {
  onnx_import import;
  const onnx_survey *survey;
  const onnx_graph *graph;
  kiln_region_builder region;
  kiln_map input_sizes; /* A symbol for each of the survey's sizes. Attempts share them. */
  kiln_map bound_sizes; /* Likewise for those that come as an input's elements. */
} part_builder;

static void **slot_of(kiln_map *sizes, const kiln_size *surveyed) {
  return kiln_map_slot(sizes, (const void *)&surveyed, sizeof surveyed);
}

static const kiln_value *surveyed_input(const part_builder *part, int position) {
  const char *name = part->graph->captured.items[position];
  const onnx_value *value = kiln_map_find_name(&part->survey->values, name);
  return value->tensor;
}

static bool is_small_constant(const kiln_value *value) {
  return kiln_literal(value) != NULL && kiln_small_count(value) >= 0;
}

static const kiln_size *input_size(part_builder *part, const kiln_size *surveyed) {
  kiln_module *module = part->import.specializer.module;
  int64_t extent;
  if (kiln_size_is_constant(surveyed, &extent)) return kiln_size_constant(&module->sizes, extent);
  void **slot = slot_of(&part->input_sizes, surveyed);
  if (*slot == NULL) {
    const kiln_atom *atom = kiln_size_as_atom(surveyed);
    bool has_name = atom != NULL && atom->name != NULL;
    const char *name = has_name ? kiln_format(&module->arena, "%s", atom->name) : NULL;
    *slot = (void *)kiln_size_symbol(&module->sizes, name, 0, KILN_MAX_DIMENSION);
  }
  return *slot;
}

static kiln_value *add_input(part_builder *part, int position) {
  const kiln_value *surveyed = surveyed_input(part, position);
  kiln_builder *builder = &part->region.builder;
  if (is_small_constant(surveyed)) return kiln_constant(builder, kiln_literal(surveyed));
  kiln_type type = {surveyed->type.dtype};
  for (int axis = 0; axis < kiln_rank(surveyed); axis++) {
    kiln_shape_append(&type.shape, input_size(part, kiln_dimension(surveyed, axis)));
  }
  return kiln_input(builder, part->graph->captured.items[position], &type);
}

static const kiln_size *element_size(part_builder *part, const kiln_size_list *surveyed,
                                     kiln_value *input, int position) {
  const kiln_size *size = surveyed->items[position];
  if (kiln_size_is_constant(size, NULL) || *slot_of(&part->input_sizes, size) != NULL) {
    return input_size(part, size);
  }
  void **slot = slot_of(&part->bound_sizes, size);
  if (*slot == NULL) {
    kiln_builder *builder = &part->region.builder;
    kiln_value *flat = kiln_flatten(builder, input);
    kiln_value *element = kiln_entry(builder, flat, 0, position, surveyed->count);
    *slot = (void *)kiln_value_as_size(builder, element, size->bounds.low);
  }
  return *slot;
}

/* A shape that was computed before the cut keeps its constants, and its ties to other sizes. */
static kiln_value *with_known_elements(part_builder *part, const kiln_value *surveyed,
                                       kiln_value *input) {
  kiln_builder *builder = &part->region.builder;
  kiln_dtype dtype = input->type.dtype;
  if (surveyed->node->op != KILN_OP_SIZES || !kiln_dtype_is(dtype, KILN_KIND_INTEGER)) return input;
  const kiln_size_list *elements = &surveyed->node->attributes->elements;
  kiln_size_list sizes = {0};
  for (int i = 0; i < elements->count; i++) {
    KILN_APPEND(kiln_scratch(builder), &sizes, element_size(part, elements, input, i));
  }
  return kiln_sizes(builder, dtype, &input->type.shape, sizes.items);
}

static void build_part(void *context) {
  part_builder *part = context;
  kiln_module *module = part->import.specializer.module;
  const onnx_graph *graph = part->graph;
  kiln_builder *builder = &part->region.builder;
  *builder = (kiln_builder){kiln_function_create(module, "main"), .fold = kiln_fold_known};
  part->import.built_nodes = 0;
  part->bound_sizes = (kiln_map){&module->scratch};

  kiln_value_list inputs = {0};
  for (int i = 0; i < graph->captured.count; i++) {
    KILN_APPEND(&module->scratch, &inputs, add_input(part, i));
  }
  kiln_assume_limits(&part->import.specializer, builder);
  onnx_scope scope = {&part->import, &part->region, .prefix = "", .values = {&module->scratch}};
  for (int i = 0; i < inputs.count; i++) {
    kiln_value *input = with_known_elements(part, surveyed_input(part, i), inputs.items[i]);
    onnx_bind(&scope, graph->captured.items[i], onnx_tensor(input));
  }
  const onnx_value *outputs = onnx_build_graph(&scope, graph);
  for (int i = 0; i < graph->outputs.count; i++) {
    kiln_output(builder, graph->outputs.items[i], onnx_result_tensor(outputs, i));
  }
}

void onnx_import_part(kiln_module *module, const onnx_survey *survey, const kiln_group *part,
                      kiln_name_list outputs) {
  kiln_arena *scratch = &module->scratch;
  Kiln__OnnxGraph piece = *survey->stored->graph;
  piece.n_inputs = 0;
  piece.n_nodes = part->node_count;
  piece.nodes = KILN_NEW_ARRAY(scratch, Kiln__OnnxNode *, part->node_count);
  for (size_t i = 0; i < part->node_count; i++) {
    piece.nodes[i] = survey->stored->graph->nodes[part->nodes[i]];
  }
  part_builder builder = {.import = {{module, &(kiln_import_request){0}}},
                          .survey = survey,
                          .graph = onnx_read_piece(scratch, survey, &piece, outputs),
                          .input_sizes = {scratch}};
  kiln_specialize(&builder.import.specializer, build_part, &builder);
  KILN_APPEND(&module->arena, &module->entries, builder.region.builder.function);
  kiln_verify(module);
}
