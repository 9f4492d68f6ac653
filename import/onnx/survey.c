#include "import/onnx/survey.h"

#include "import/common/protobuf.h"
#include "import/onnx/declarations.h"
#include "import/onnx/scope.h"

typedef struct surveyor {
  onnx_survey survey;
  kiln_arena *arena;
  onnx_declarations declarations;
  onnx_import import;
  kiln_region_builder region;
  onnx_scope scope;
  kiln_map obstacles; /* Of kiln_refusal: why a name has no value in `scope`. */
} surveyor;

const onnx_graph *onnx_read_piece(kiln_arena *arena, const onnx_survey *survey,
                                  Kiln__OnnxGraph *piece, kiln_name_list outputs) {
  Kiln__OnnxModel model = *survey->stored;
  model.graph = piece;
  kiln_import_request request = {.outputs = outputs, .lent_files = survey->lent_files};
  return onnx_read_model(arena, &model, survey->file, &request);
}

/* Edges. They come from the stored nodes, as those that Kiln cannot read have edges too. */

static void list_contents(kiln_arena *arena, const Kiln__OnnxNode *stored, int depth,
                          kiln_name_list *ops, kiln_name_list *needs) {
  if (depth == KILN_MAX_NESTING) {
    kiln_raise(KILN_UNSUPPORTED, "graphs nest more than %d deep", KILN_MAX_NESTING);
  }
  KILN_APPEND(arena, ops, stored->op);
  for (size_t i = 0; i < stored->n_inputs; i++) {
    if (stored->inputs[i][0] != '\0') KILN_APPEND(arena, needs, stored->inputs[i]);
  }
  for (size_t i = 0; i < stored->n_attributes; i++) {
    if (!stored->attributes[i]->has_graph) continue;
    const Kiln__OnnxGraph *body = kiln_protobuf_unpack(
        arena, &kiln__onnx_graph__descriptor, kiln_protobuf_span(stored->attributes[i]->graph));
    for (size_t j = 0; j < body->n_nodes; j++) {
      list_contents(arena, body->nodes[j], depth + 1, ops, needs);
    }
    for (size_t j = 0; j < body->n_outputs; j++) {
      KILN_APPEND(arena, needs, body->outputs[j]->name);
    }
  }
}

static kiln_name_list outputs_of(kiln_arena *arena, const Kiln__OnnxNode *stored) {
  kiln_name_list outputs = {0};
  for (size_t i = 0; i < stored->n_outputs; i++) {
    if (stored->outputs[i][0] != '\0') KILN_APPEND(arena, &outputs, stored->outputs[i]);
  }
  return outputs;
}

static void expect_order(const onnx_survey *survey, const kiln_map *producers) {
  for (int i = 0; i < survey->node_count; i++) {
    const Kiln__OnnxNode *stored = survey->nodes[i].stored;
    for (size_t j = 0; j < stored->n_inputs; j++) {
      const onnx_surveyed_node *producer = kiln_map_find_name(producers, stored->inputs[j]);
      if (producer == NULL || producer < &survey->nodes[i]) continue;
      kiln_raise(KILN_INVALID_MODEL, "%s \"%s\" comes before the node that gives its input \"%s\"",
                 stored->op, onnx_node_name(stored), stored->inputs[j]);
    }
  }
}

static void link_nodes(kiln_arena *arena, onnx_survey *survey) {
  kiln_map producers = {arena};
  for (int i = 0; i < survey->node_count; i++) {
    onnx_surveyed_node *node = &survey->nodes[i];
    node->stored = survey->stored->graph->nodes[i];
    kiln_name_list needs = {0};
    list_contents(arena, node->stored, 0, &node->ops, &needs);
    for (int j = 0; j < needs.count; j++) {
      const onnx_surveyed_node *producer = kiln_map_find_name(&producers, needs.items[j]);
      if (producer == NULL) continue;
      KILN_APPEND(arena, &node->received, needs.items[j]);
      KILN_APPEND(arena, &node->producers, (int)(producer - survey->nodes));
    }
    kiln_name_list outputs = outputs_of(arena, node->stored);
    for (int j = 0; j < outputs.count; j++) {
      *kiln_map_name_slot(&producers, outputs.items[j]) = node;
    }
  }
  expect_order(survey, &producers);
}

/* Trials */

typedef struct trial {
  surveyor *state;
  Kiln__OnnxGraph piece;
  kiln_name_list outputs;
  kiln_refusal refusal; /* For what is no error. */
} trial;

static void destroy_status(void *status) {
  kiln_status_destroy(status);
}

static kiln_refusal attempt(void (*body)(void *context), trial *test) {
  surveyor *state = test->state;
  kiln_function *function = state->region.builder.function;
  int requirement_count = function->requirements.count;
  kiln_status *status = kiln_attempt(body, test);
  if (status == NULL) return test->refusal;
  if (kiln_status_code(status) == KILN_OUT_OF_MEMORY) kiln_raise_status(status);
  kiln_arena_defer(state->arena, destroy_status, status);
  function->requirements.count = requirement_count;
  return (kiln_refusal){kiln_status_message(status), .is_unsupported = true};
}

static const onnx_value *value_of(const surveyor *state, const char *name) {
  return kiln_map_find_name(&state->scope.values, name);
}

static kiln_refusal missing_input(const surveyor *state, const char *name) {
  static const kiln_refusal undefined = {"no input, initializer or node gives it"};
  const kiln_refusal *obstacle = kiln_map_find_name(&state->obstacles, name);
  if (obstacle == NULL) obstacle = &undefined;
  return (kiln_refusal){kiln_format(state->arena, "input \"%s\": %s", name, obstacle->reason),
                        obstacle->is_unsupported};
}

static void import_piece(void *context) {
  trial *test = context;
  surveyor *state = test->state;
  const onnx_graph *graph =
      onnx_read_piece(state->arena, &state->survey, &test->piece, test->outputs);
  for (int i = 0; i < graph->captured.count; i++) {
    if (value_of(state, graph->captured.items[i]) != NULL) continue;
    test->refusal = missing_input(state, graph->captured.items[i]);
    return;
  }
  onnx_build_graph(&state->scope, graph);
}

static void import_declared(void *context) {
  trial *test = context;
  surveyor *state = test->state;
  const char *name = test->outputs.items[0];
  const Kiln__OnnxTensorType *declared = onnx_declared_tensor(&state->declarations, name);
  if (declared == NULL) {
    test->refusal.reason = "it is not declared as a tensor";
    return;
  }
  kiln_type type = onnx_declared_type(&state->declarations, declared);
  if (type.dtype == KILN_STRING) kiln_raise(KILN_UNSUPPORTED, "strings stay with the host");
  if (declared->shape == NULL) {
    test->refusal.reason = "its rank is not known";
    return;
  }
  onnx_bind(&state->scope, name, onnx_tensor(kiln_input(&state->region.builder, name, &type)));
}

/* Gives the name a value, or else an obstacle. */
static void try_value(surveyor *state, void (*import)(void *context), Kiln__OnnxGraph piece,
                      const char *name) {
  *kiln_map_name_slot(&state->scope.values, name) = NULL;
  kiln_refusal obstacle = attempt(import, &(trial){state, piece, {&name, 1, 1}});
  *kiln_map_name_slot(&state->obstacles, name) =
      kiln_arena_copy(state->arena, &obstacle, 1, sizeof obstacle);
}

static void try_declared(surveyor *state, const char *name) {
  try_value(state, import_declared, (Kiln__OnnxGraph){0}, name);
}

static void try_sources(surveyor *state, const Kiln__OnnxGraph *graph) {
  for (size_t i = 0; i < graph->n_inputs; i++) {
    try_declared(state, graph->inputs[i]->name);
  }
  for (size_t i = 0; i < graph->n_initializers; i++) {
    Kiln__OnnxGraph piece = {.initializers = &graph->initializers[i], .n_initializers = 1};
    try_value(state, import_piece, piece, graph->initializers[i]->name);
  }
  for (size_t i = 0; i < graph->n_sparse_initializers; i++) {
    Kiln__OnnxSparseTensor **sparse = &graph->sparse_initializers[i];
    Kiln__OnnxGraph piece = {.sparse_initializers = sparse, .n_sparse_initializers = 1};
    if ((*sparse)->values != NULL) try_value(state, import_piece, piece, (*sparse)->values->name);
  }
}

/* Nodes */

/* The host reads and writes these values by their declared types. */
static void import_node(void *context) {
  trial *test = context;
  import_piece(test);
  for (int i = 0; i < test->outputs.count && test->refusal.reason == NULL; i++) {
    const char *name = test->outputs.items[i];
    const Kiln__OnnxTensorType *declared = onnx_declared_tensor(&test->state->declarations, name);
    if (declared == NULL || declared->element_type == 0) continue;
    kiln_dtype expected = onnx_dtype(declared->element_type);
    const onnx_value *value = value_of(test->state, name);
    if (value->kind == ONNX_TENSOR && value->tensor->type.dtype == expected) continue;
    kiln_raise(KILN_UNSUPPORTED, "output \"%s\" would not be the %s tensor that the model declares",
               name, kiln_dtype_name(expected));
  }
}

/* Kiln holds an optional that has an element as a tensor, so only its declaration tells. */
static bool are_tensors(const surveyor *state, const kiln_name_list *names) {
  for (int i = 0; i < names->count; i++) {
    const onnx_value *value = value_of(state, names->items[i]);
    const Kiln__OnnxType *type = kiln_map_find_name(&state->declarations.types, names->items[i]);
    if (value != NULL && value->kind != ONNX_TENSOR) return false;
    if (type != NULL && type->tensor == NULL) return false;
  }
  return true;
}

/* Its filter's size is the multiplications for one pixel, and channels come last. */
static bool is_thin_convolution(kiln_size_pool *sizes, const kiln_node *node) {
  enum { MULTIPLICATIONS_PER_ELEMENT = 64 };
  if (node->op != KILN_OP_CONVOLUTION && node->op != KILN_OP_TRANSPOSED_CONVOLUTION) return false;
  int last = kiln_rank(node->results) - 1;
  int64_t multiplications;
  int64_t read;
  int64_t written;
  return kiln_size_is_constant(kiln_shape_count(sizes, &kiln_operand(node, 1)->type.shape),
                               &multiplications) &&
         kiln_size_is_constant(kiln_dimension(kiln_operand(node, 0), last), &read) &&
         kiln_size_is_constant(kiln_dimension(node->results, last), &written) &&
         multiplications / MULTIPLICATIONS_PER_ELEMENT < read + written;
}

static onnx_effort effort_of_primitive(kiln_size_pool *sizes, const kiln_node *node) {
  if (is_thin_convolution(sizes, node)) return ONNX_THIN_CONVOLUTION;
  if (node->op == KILN_OP_WHILE || kiln_node_contains(node, KILN_CONTRACTION)) return ONNX_HEAVY;
  if (kiln_op_has(node->op, KILN_VIEW) || node->op == KILN_OP_BIND_SIZES) return ONNX_FREE;
  for (int i = 0; i < node->operands.count; i++) {
    if (!kiln_is_known(kiln_operand(node, i))) return ONNX_LIGHT;
  }
  return ONNX_FREE;
}

static onnx_effort effort_since(const kiln_function *function, int first_primitive) {
  onnx_effort most = ONNX_FREE;
  for (int i = first_primitive; i < function->nodes.count; i++) {
    onnx_effort effort = effort_of_primitive(&function->module->sizes, function->nodes.items[i]);
    if (effort > most) most = effort;
  }
  return most;
}

static void expect_new_names(const surveyor *state, const Kiln__OnnxNode *stored,
                             const kiln_name_list *outputs) {
  for (int i = 0; i < outputs->count; i++) {
    const char *name = outputs->items[i];
    if (value_of(state, name) == NULL && kiln_map_find_name(&state->obstacles, name) == NULL)
      continue;
    kiln_raise(KILN_INVALID_MODEL, "%s \"%s\": the value \"%s\" is defined twice", stored->op,
               onnx_node_name(stored), name);
  }
}

static void try_node(surveyor *state, int position) {
  onnx_surveyed_node *node = &state->survey.nodes[position];
  const kiln_function *function = state->region.builder.function;
  int first_primitive = function->nodes.count;
  Kiln__OnnxGraph piece = {.nodes = &state->survey.stored->graph->nodes[position], .n_nodes = 1};
  kiln_name_list outputs = outputs_of(state->arena, node->stored);
  expect_new_names(state, node->stored, &outputs);
  if (outputs.count == 0) {
    node->refusal = (kiln_refusal){"it has no output", .is_unsupported = true};
    return;
  }
  node->refusal = attempt(import_node, &(trial){state, piece, outputs});
  if (node->refusal.reason != NULL) {
    for (int i = 0; i < outputs.count; i++) {
      try_declared(state, outputs.items[i]);
    }
  } else if (!are_tensors(state, &node->received) || !are_tensors(state, &outputs)) {
    node->refusal.reason = "it takes or gives a sequence or an optional";
  } else {
    node->effort = effort_since(function, first_primitive);
  }
}

onnx_survey onnx_survey_model(kiln_module *module, kiln_buffer *file, const kiln_map *lent_files) {
  kiln_arena *arena = &module->scratch;
  const Kiln__OnnxModel *stored = onnx_unpack_model(arena, file);
  int count = (int)stored->graph->n_nodes;
  surveyor state = {
      .survey = {stored, file, lent_files, KILN_NEW_ARRAY(arena, onnx_surveyed_node, count), count},
      .arena = arena,
      .declarations = onnx_read_declarations(module, stored->graph),
      .import = {{module, &(kiln_import_request){0}}},
      .region = {{kiln_function_create(module, "survey"), .fold = kiln_fold_known}},
      .scope = {&state.import, &state.region, .prefix = "", .values = {arena}},
      .obstacles = {arena},
  };
  link_nodes(arena, &state.survey);
  try_sources(&state, stored->graph);
  for (int i = 0; i < count; i++) {
    try_node(&state, i);
  }
  state.survey.values = state.scope.values;
  return state.survey;
}
