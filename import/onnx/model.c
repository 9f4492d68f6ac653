#include "import/onnx/model.h"

#include <inttypes.h>

#include "import/common/protobuf.h"
#include "import/onnx/custom.h"

typedef enum progress { UNSEEN, STARTED, FINISHED } progress;

typedef struct opset_list {
  Kiln__OnnxOpset *const *items;
  size_t count;
} opset_list;

typedef struct local_function {
  const Kiln__OnnxFunction *stored;
  progress progress;
  onnx_graph body;
} local_function;

typedef struct model_reader {
  kiln_arena *arena;
  onnx_storage storage;
  opset_list opsets;
  const onnx_custom_ops *custom_ops;
  kiln_map functions;
  kiln_map unsupported;
  kiln_text unsupported_text;
  int depth;
} model_reader;

/* What gives a name its value in one graph. With none of the three it is an input or captured. */
typedef struct definition {
  struct source_node *node;
  const Kiln__OnnxTensor *dense;
  const Kiln__OnnxSparseTensor *sparse;
  bool is_needed;
  bool is_input;
} definition;

typedef struct source_node {
  onnx_step step;
  int ordered_needs;
  bool is_needed;
  progress progress;
} source_node;

typedef KILN_LIST(source_node *) source_node_list;

typedef struct graph_reader {
  model_reader *model;
  onnx_graph *graph;
  opset_list opsets;
  kiln_map definitions;
  source_node_list unread; /* Needed, and not looked into yet. */
  kiln_name_list fed_defaults;
} graph_reader;

static void read_graph(graph_reader *reader, const Kiln__OnnxGraph *stored);
static void read_nodes(graph_reader *reader, Kiln__OnnxNode *const *stored, size_t count);

const char *onnx_node_name(const Kiln__OnnxNode *stored) {
  return stored->name[0] == '\0' && stored->n_outputs > 0 ? stored->outputs[0] : stored->name;
}

static kiln_name_list name_list(char **names, size_t count) {
  return (kiln_name_list){(const char **)names, (int)count, (int)count};
}

/* Attributes */

static const onnx_graph *read_subgraph(const graph_reader *outer, kiln_bytes bytes) {
  kiln_arena *arena = outer->model->arena;
  graph_reader reader = {outer->model, KILN_NEW(arena, onnx_graph), outer->opsets, {arena}};
  read_graph(&reader, kiln_protobuf_unpack(arena, &kiln__onnx_graph__descriptor, bytes));
  return reader.graph;
}

static onnx_attribute read_attribute(graph_reader *reader, const Kiln__OnnxAttribute *stored) {
  /* Some writers leave out a number that is zero, so these go by their declared kind too. */
  enum { KIND_REAL = 1, KIND_INTEGER = 2 };
  onnx_storage *storage = &reader->model->storage;
  onnx_attribute attribute = {stored->name, 1};
  if (stored->reference[0] != '\0') {
    attribute.reference = stored->reference;
  } else if (stored->tensor != NULL) {
    attribute.tensor = onnx_read_tensor(storage, stored->tensor);
  } else if (stored->sparse_tensor != NULL) {
    attribute.tensor = onnx_read_sparse_tensor(storage, stored->sparse_tensor);
  } else if (stored->has_graph) {
    attribute.graph = read_subgraph(reader, kiln_protobuf_span(stored->graph));
  } else if (stored->kind == KIND_REAL || (stored->kind == 0 && stored->has_real)) {
    attribute.reals = &stored->real;
  } else if (stored->kind == KIND_INTEGER || (stored->kind == 0 && stored->has_integer)) {
    attribute.integers = &stored->integer;
  } else if (stored->n_reals > 0) {
    attribute = (onnx_attribute){stored->name, (int)stored->n_reals, .reals = stored->reals};
  } else if (stored->n_texts > 0) {
    attribute.count = (int)stored->n_texts;
    attribute.texts = onnx_read_texts(storage->arena, stored->texts, stored->n_texts);
  } else if (stored->has_text && stored->n_integers == 0) {
    attribute.texts = onnx_read_texts(storage->arena, &stored->text, 1);
  } else {
    attribute = (onnx_attribute){stored->name, (int)stored->n_integers, stored->integers};
  }
  /* Other texts, such as modes, are no data. ONNX names these "value_string" and the like. */
  bool is_data = attribute.texts != NULL && strstr(stored->name, "_string") != NULL;
  if (is_data && storage->request->vocabulary != NULL) {
    attribute.tensor = onnx_read_strings(storage, attribute.texts, attribute.count);
  }
  return attribute;
}

static onnx_attribute_list read_attributes(graph_reader *reader, Kiln__OnnxAttribute *const *stored,
                                           size_t count) {
  onnx_attribute_list attributes = {0};
  for (size_t i = 0; i < count; i++) {
    KILN_APPEND(reader->model->arena, &attributes, read_attribute(reader, stored[i]));
  }
  return attributes;
}

/* Ops and functions */

static const char *plain_domain(const char *domain) {
  return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static int64_t find_opset(opset_list opsets, const char *domain) {
  for (size_t i = 0; i < opsets.count; i++) {
    if (strcmp(plain_domain(opsets.items[i]->domain), domain) == 0) return opsets.items[i]->version;
  }
  return 0;
}

static int64_t opset_for(const graph_reader *reader, const char *domain) {
  int64_t opset = find_opset(reader->opsets, domain);
  if (opset == 0) opset = find_opset(reader->model->opsets, domain);
  if (domain[0] != '\0' || (opset > 0 && opset <= ONNX_NEWEST_OPSET)) return opset;
  if (opset == 0) {
    kiln_raise(KILN_INVALID_MODEL, "the model names no opset, so it may be cut short");
  }
  kiln_raise(KILN_UNSUPPORTED, "the model has opset %" PRId64 ", but the newest supported is %d",
             opset, ONNX_NEWEST_OPSET);
}

static const char *function_key(kiln_arena *arena, const char *domain, const char *name,
                                const char *overload) {
  return kiln_format(arena, "%s:%s:%s", plain_domain(domain), name, overload);
}

static const onnx_graph *read_function(model_reader *model, local_function *function) {
  const Kiln__OnnxFunction *stored = function->stored;
  onnx_graph *body = &function->body;
  if (function->progress == FINISHED) return body;
  if (function->progress == STARTED) {
    kiln_raise(KILN_INVALID_MODEL, "the function \"%s\" calls itself", stored->name);
  }
  function->progress = STARTED;
  graph_reader reader = {model, body, {stored->opsets, stored->n_opsets}, {model->arena}};
  body->inputs = name_list(stored->inputs, stored->n_inputs);
  body->outputs = name_list(stored->outputs, stored->n_outputs);
  body->default_attributes =
      read_attributes(&reader, stored->default_attributes, stored->n_default_attributes);
  read_nodes(&reader, stored->nodes, stored->n_nodes);
  function->progress = FINISHED;
  return body;
}

static void note_unsupported(model_reader *model, const char *domain,
                             const Kiln__OnnxNode *stored) {
  const char *name =
      kiln_format(model->arena, "%s%s%s", domain, domain[0] == '\0' ? "" : ".", stored->op);
  void **slot = kiln_map_name_slot(&model->unsupported, name);
  if (*slot != NULL) return;
  *slot = (void *)name;
  kiln_text_print(&model->unsupported_text, "%s%s (node \"%s\")",
                  model->unsupported.count > 1 ? ", " : "", name, onnx_node_name(stored));
}

typedef struct step_reading {
  graph_reader *reader;
  onnx_step *step;
} step_reading;

static void read_step(void *context) {
  graph_reader *reader = ((step_reading *)context)->reader;
  onnx_step *step = ((step_reading *)context)->step;
  model_reader *model = reader->model;
  const Kiln__OnnxNode *stored = step->stored;
  const char *domain = plain_domain(stored->domain);
  local_function *function = kiln_map_find_name(
      &model->functions, function_key(model->arena, domain, stored->op, stored->overload));
  const onnx_op *custom = onnx_find_custom_op(model->custom_ops, domain, stored->op);
  if (custom != NULL) {
    step->op = custom;
  } else if (function != NULL) {
    step->function = read_function(model, function);
  } else {
    step->op = onnx_find_op(domain, stored->op);
    step->opset = opset_for(reader, domain);
    if (step->op == NULL) {
      note_unsupported(model, domain, stored);
      return;
    }
    if (strcmp(domain, ONNX_CLASSICAL) == 0 && model->storage.request->vocabulary != NULL) {
      onnx_read_strings(&model->storage, (const char *[]){ONNX_DEFAULT_STRING}, 1);
    }
  }
  step->attributes = read_attributes(reader, stored->attributes, stored->n_attributes);
}

/* Names */

static definition *define(graph_reader *reader, const char *name) {
  void **slot = kiln_map_name_slot(&reader->definitions, name);
  if (*slot == NULL) *slot = KILN_NEW(reader->model->arena, definition);
  return *slot;
}

typedef struct initializer_reading {
  onnx_storage *storage;
  const definition *source;
  onnx_initializer result;
} initializer_reading;

static void read_initializer(void *context) {
  initializer_reading *reading = context;
  const definition *source = reading->source;
  if (source->dense == NULL) {
    reading->result.tensor = onnx_read_sparse_tensor(reading->storage, source->sparse);
  } else if (onnx_is_packed(source->dense)) {
    reading->result.packed = onnx_read_packed_tensor(reading->storage, source->dense);
  } else {
    reading->result.tensor = onnx_read_tensor(reading->storage, source->dense);
  }
}

static bool is_initializer(const definition *source) {
  return source != NULL && (source->dense != NULL || source->sparse != NULL);
}

static void need(graph_reader *reader, const char *name) {
  kiln_arena *arena = reader->model->arena;
  if (name[0] == '\0') return;
  if (kiln_map_find_name(&reader->definitions, name) == NULL) {
    KILN_APPEND(arena, &reader->graph->captured, name);
  }
  definition *source = define(reader, name);
  if (source->is_needed) return;
  source->is_needed = true;
  if (source->node != NULL && !source->node->is_needed) {
    source->node->is_needed = true;
    KILN_APPEND(arena, &reader->unread, source->node);
  } else if (is_initializer(source)) {
    initializer_reading reading = {&reader->model->storage, source, {name}};
    kiln_status *status = kiln_attempt(read_initializer, &reading);
    kiln_raise_if_error(kiln_error_in(status, "initializer \"%s\"", name));
    KILN_APPEND(arena, &reader->graph->initializers, reading.result);
  }
}

static void read_needed_node(graph_reader *reader, source_node *node) {
  const Kiln__OnnxNode *stored = node->step.stored;
  kiln_status *status = kiln_attempt(read_step, &(step_reading){reader, &node->step});
  kiln_raise_if_error(kiln_error_in(status, "%s \"%s\"", stored->op, onnx_node_name(stored)));
  node->step.needs = name_list(stored->inputs, stored->n_inputs);
  for (int i = 0; i < node->step.attributes.count; i++) {
    const onnx_graph *subgraph = node->step.attributes.items[i].graph;
    for (int j = 0; subgraph != NULL && j < subgraph->captured.count; j++) {
      KILN_APPEND(reader->model->arena, &node->step.needs, subgraph->captured.items[j]);
    }
  }
  for (int i = 0; i < node->step.needs.count; i++) {
    need(reader, node->step.needs.items[i]);
  }
}

static void append_step(graph_reader *reader, const onnx_step *step) {
  onnx_graph *graph = reader->graph;
  KILN_APPEND(reader->model->arena, &graph->steps, *step);
  graph->inlined_count += 1 + (step->function == NULL ? 0 : step->function->inlined_count);
  for (int i = 0; i < step->attributes.count; i++) {
    const onnx_graph *subgraph = step->attributes.items[i].graph;
    if (subgraph != NULL) graph->inlined_count += subgraph->inlined_count;
  }
  kiln_limit_source_nodes(graph->inlined_count);
}

/* Appends the node's step, after those of the nodes that it needs. */
static void order_node(graph_reader *reader, source_node *root, source_node_list *stack) {
  kiln_arena *arena = reader->model->arena;
  KILN_APPEND(arena, stack, root);
  while (stack->count > 0) {
    source_node *node = stack->items[stack->count - 1];
    node->progress = STARTED;
    if (node->ordered_needs == node->step.needs.count) {
      node->progress = FINISHED;
      append_step(reader, &node->step);
      stack->count--;
      continue;
    }
    const char *name = node->step.needs.items[node->ordered_needs++];
    source_node *producer = define(reader, name)->node;
    if (producer == NULL || producer->progress == FINISHED) continue;
    if (producer->progress == STARTED) {
      kiln_raise(KILN_INVALID_MODEL, "the graph has a cycle through \"%s\"", name);
    }
    KILN_APPEND(arena, stack, producer);
  }
}

static void define_outputs(graph_reader *reader, source_node *node) {
  const Kiln__OnnxNode *stored = node->step.stored;
  for (size_t i = 0; i < stored->n_outputs; i++) {
    const char *name = stored->outputs[i];
    if (name[0] == '\0') continue;
    if (kiln_map_find_name(&reader->definitions, name) != NULL) {
      kiln_raise(KILN_INVALID_MODEL, "%s \"%s\": the value \"%s\" is defined twice", stored->op,
                 onnx_node_name(stored), name);
    }
    define(reader, name)->node = node;
  }
}

/* Graphs */

static void read_nodes(graph_reader *reader, Kiln__OnnxNode *const *stored, size_t count) {
  if (reader->model->depth++ == KILN_MAX_NESTING) {
    kiln_raise(KILN_UNSUPPORTED, "graphs and functions nest more than %d deep", KILN_MAX_NESTING);
  }
  const onnx_graph *graph = reader->graph;
  for (int i = 0; i < graph->inputs.count; i++) {
    const char *name = graph->inputs.items[i];
    definition *source = define(reader, name);
    if (source->is_input) kiln_raise(KILN_INVALID_MODEL, "two inputs are named \"%s\"", name);
    source->is_input = true;
  }
  source_node *nodes = KILN_NEW_ARRAY(reader->model->arena, source_node, count);
  for (size_t i = 0; i < count; i++) {
    nodes[i].step.stored = stored[i];
    define_outputs(reader, &nodes[i]);
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    need(reader, graph->outputs.items[i]);
  }
  while (reader->unread.count > 0) {
    read_needed_node(reader, reader->unread.items[--reader->unread.count]);
  }
  source_node_list stack = {0};
  for (size_t i = 0; i < count; i++) {
    if (nodes[i].is_needed && nodes[i].progress == UNSEEN) order_node(reader, &nodes[i], &stack);
  }
  reader->model->depth--;
}

/* Keeps the graph's list of outputs, if it has been given one. */
static void read_graph(graph_reader *reader, const Kiln__OnnxGraph *stored) {
  kiln_arena *arena = reader->model->arena;
  onnx_graph *graph = reader->graph;
  graph->stored = stored;
  for (size_t i = 0; i < stored->n_initializers; i++) {
    define(reader, stored->initializers[i]->name)->dense = stored->initializers[i];
  }
  for (size_t i = 0; i < stored->n_sparse_initializers; i++) {
    const Kiln__OnnxSparseTensor *sparse = stored->sparse_initializers[i];
    if (sparse->values != NULL) define(reader, sparse->values->name)->sparse = sparse;
  }
  for (size_t i = 0; i < stored->n_inputs; i++) {
    const char *name = stored->inputs[i]->name;
    if (!is_initializer(define(reader, name))) KILN_APPEND(arena, &graph->inputs, name);
  }
  for (int i = 0; i < reader->fed_defaults.count; i++) {
    *define(reader, reader->fed_defaults.items[i]) = (definition){0};
    KILN_APPEND(arena, &graph->inputs, reader->fed_defaults.items[i]);
  }
  bool has_outputs = graph->outputs.count > 0;
  for (size_t i = 0; i < stored->n_outputs && !has_outputs; i++) {
    KILN_APPEND(arena, &graph->outputs, stored->outputs[i]->name);
  }
  read_nodes(reader, stored->nodes, stored->n_nodes);
}

const Kiln__OnnxModel *onnx_unpack_model(kiln_arena *arena, const kiln_buffer *file) {
  kiln_bytes bytes = {(const uint8_t *)file->data, file->bytes};
  const Kiln__OnnxModel *stored = kiln_protobuf_unpack(arena, &kiln__onnx_model__descriptor, bytes);
  if (stored->graph == NULL) {
    kiln_raise(KILN_INVALID_MODEL, "not an ONNX model, or one that is cut short: it has no graph");
  }
  return stored;
}

const onnx_graph *onnx_read_model(kiln_arena *arena, const Kiln__OnnxModel *stored,
                                  kiln_buffer *file, const kiln_import_request *request) {
  model_reader model = {.arena = arena,
                        .storage = {arena, file, request},
                        .opsets = {stored->opsets, stored->n_opsets},
                        .custom_ops = request->custom_ops,
                        .functions = {arena},
                        .unsupported = {arena},
                        .unsupported_text = {arena}};
  for (size_t i = 0; i < stored->n_functions; i++) {
    const Kiln__OnnxFunction *source = stored->functions[i];
    local_function *function = KILN_NEW(arena, local_function);
    function->stored = source;
    const char *key = function_key(arena, source->domain, source->name, source->overload);
    *kiln_map_name_slot(&model.functions, key) = function;
  }
  graph_reader reader = {&model, KILN_NEW(arena, onnx_graph), model.opsets, {arena}};
  reader.graph->outputs = request->outputs;
  reader.fed_defaults = request->fed_defaults;
  read_graph(&reader, stored->graph);
  if (model.unsupported.count > 0) {
    /* Only a host that shares a model lends files, and it runs such ops itself. */
    const char *advice = "; as a provider inside ONNX Runtime, Kiln can run the rest of the model";
    kiln_raise(KILN_UNSUPPORTED, "unsupported ops: %s%s", model.unsupported_text.bytes,
               request->lent_files == NULL ? advice : "");
  }
  return reader.graph;
}
