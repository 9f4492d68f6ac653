#include "import/tensorflow/model.h"

#include <stdlib.h>

#include "import/tensorflow/tensorflow.h"

static tf_port declared_port(const char *name, int32_t type, const Kiln__TfShape *shape) {
  return (tf_port){name, type, shape != NULL && shape->has_unknown_rank ? NULL : shape};
}

static tf_signature *add_signature(tf_model *model, const char *name) {
  tf_signature *signature = KILN_NEW(model->graph->arena, tf_signature);
  signature->function.name = name;
  KILN_APPEND(model->graph->arena, &model->signatures, signature);
  return signature;
}

/* GraphDefs */

static bool is_one_of(const tf_node *node, const char *const *ops, int count) {
  for (int i = 0; i < count; i++) {
    if (tf_is(node, ops[i])) return true;
  }
  return false;
}

static bool gives_no_tensor(const tf_node *node) {
  static const char *const ops[] = {
      "NoOp", "Assert", "Stage", "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"};
  return is_one_of(node, ops, KILN_COUNT_OF(ops));
}

/* Nodes that may be left over without being meant as an output. */
static bool is_incidental(const tf_node *node) {
  static const char *const ops[] = {"Const", "Placeholder", "Switch", "VarIsInitializedOp"};
  return gives_no_tensor(node) || is_one_of(node, ops, KILN_COUNT_OF(ops));
}

/* By the edges as the file has them, before any loop is outlined. */
static kiln_name_list unused_nodes(const tf_graph *graph) {
  kiln_map used = {graph->arena};
  for (int i = 0; i < graph->nodes.count; i++) {
    const Kiln__TfNode *message = graph->nodes.items[i]->message;
    for (size_t j = 0; j < message->n_inputs; j++) {
      const char *source = message->inputs[j] + strspn(message->inputs[j], "^");
      *kiln_map_slot(&used, source, strcspn(source, ":")) = &used;
    }
  }
  kiln_name_list names = {0};
  for (int i = 0; i < graph->nodes.count; i++) {
    const tf_node *node = graph->nodes.items[i];
    bool is_in_a_branch = node->inputs.count == 1 && tf_is(node->inputs.items[0].node, "Switch");
    bool was_exit = strcmp(node->op, node->message->op) != 0;
    if (is_incidental(node) || is_in_a_branch || was_exit) continue;
    if (kiln_map_find_name(&used, node->name) == NULL) {
      KILN_APPEND(graph->arena, &names, node->name);
    }
  }
  return names;
}

static void add_fetch(const tf_graph *graph, tf_signature *signature, const char *name) {
  tf_edge edge = tf_graph_edge(graph, name);
  if (gives_no_tensor(edge.node)) {
    KILN_APPEND(graph->arena, &signature->function.targets, edge.node);
    return;
  }
  KILN_APPEND(graph->arena, &signature->function.results, edge);
  KILN_APPEND(graph->arena, &signature->outputs, {edge.output == 0 ? edge.node->name : name});
}

/* The placeholders that the fetches need become the inputs, in the order of the file. */
static void add_feeds(const tf_graph *graph, tf_signature *signature) {
  tf_function unfed = signature->function;
  const tf_nodes *needed = tf_schedule(graph->arena, &unfed);
  kiln_map is_needed = {graph->arena};
  for (int i = 0; i < needed->count; i++) {
    *tf_node_slot(&is_needed, needed->items[i]) = &is_needed;
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    tf_node *node = graph->nodes.items[i];
    if (!tf_is(node, "Placeholder") || *tf_node_slot(&is_needed, node) == NULL) continue;
    const Kiln__TfValue *type = tf_attribute(node, "dtype");
    const Kiln__TfValue *shape = tf_attribute(node, "shape");
    KILN_APPEND(graph->arena, &signature->function.parameters, node);
    KILN_APPEND(graph->arena, &signature->inputs,
                declared_port(node->name, type == NULL ? 0 : type->type,
                              shape == NULL ? NULL : shape->shape));
  }
}

static tf_model read_graph_def(kiln_arena *arena, kiln_bytes file, const kiln_name_list *outputs) {
  tf_model model = {tf_graph_read(arena, file)};
  tf_signature *signature = add_signature(&model, "main");
  kiln_name_list fetches = outputs->count > 0 ? *outputs : unused_nodes(model.graph);
  if (fetches.count == 0) {
    kiln_raise(KILN_INVALID_ARGUMENT, "the graph has no evident output, so name those to fetch");
  }
  for (int i = 0; i < fetches.count; i++) {
    add_fetch(model.graph, signature, fetches.items[i]);
  }
  add_feeds(model.graph, signature);
  /* A frozen graph keeps the op of tf.tables_initializer, for its user to run first. */
  static const char TABLES_INITIALIZER[] = "init_all_tables";
  if (kiln_map_find_name(&model.graph->nodes_by_name, TABLES_INITIALIZER) != NULL) {
    model.init_op = TABLES_INITIALIZER;
  }
  return model;
}

/* SavedModels */

static bool has_tag(const Kiln__TfMetaGraph *meta, const char *tag) {
  for (size_t i = 0; meta->info != NULL && i < meta->info->n_tags; i++) {
    if (strcmp(meta->info->tags[i], tag) == 0) return true;
  }
  return false;
}

static const Kiln__TfMetaGraph *serving_graph(const Kiln__TfSavedModel *saved) {
  for (size_t i = 0; i < saved->n_meta_graphs; i++) {
    const Kiln__TfMetaGraph *meta = saved->meta_graphs[i];
    if (has_tag(meta, "serve") && !has_tag(meta, "gpu") && !has_tag(meta, "tpu")) return meta;
  }
  return saved->meta_graphs[0];
}

/* A file keeps its maps in no particular order. */
static int compare_ports(const void *left, const void *right) {
  return strverscmp((*(Kiln__TfPort *const *)left)->key, (*(Kiln__TfPort *const *)right)->key);
}

static const char *sort_key(const void *signature) {
  const char *name = (*(Kiln__TfNamedSignature *const *)signature)->name;
  return strcmp(name, "serving_default") == 0 ? "" : name;
}

static int compare_signatures(const void *left, const void *right) {
  return strcmp(sort_key(left), sort_key(right));
}

static void sort_pointers(void *items, size_t count, int (*compare)(const void *, const void *)) {
  if (count > 0) qsort(items, count, sizeof(void *), compare);
}

static tf_edge add_port(const tf_graph *graph, tf_ports *ports, const Kiln__TfPort *stored) {
  const Kiln__TfTensorInfo *info = stored->info;
  if (info == NULL || info->name[0] == '\0') {
    kiln_raise(KILN_UNSUPPORTED, "\"%s\" is sparse or ragged, and not a dense tensor", stored->key);
  }
  KILN_APPEND(graph->arena, ports, declared_port(stored->key, info->type, info->shape));
  return tf_graph_edge(graph, info->name);
}

static bool is_wanted(const kiln_name_list *outputs, const char *name) {
  for (int i = 0; i < outputs->count; i++) {
    if (strcmp(outputs->items[i], name) == 0) return true;
  }
  return outputs->count == 0;
}

static void read_signature(tf_model *model, const Kiln__TfNamedSignature *named,
                           const kiln_name_list *outputs) {
  const tf_graph *graph = model->graph;
  const Kiln__TfSignature *stored = named->signature;
  tf_signature *signature = add_signature(model, named->name);
  tf_function *function = &signature->function;
  sort_pointers((void *)stored->inputs, stored->n_inputs, compare_ports);
  sort_pointers((void *)stored->outputs, stored->n_outputs, compare_ports);
  for (size_t i = 0; i < stored->n_outputs; i++) {
    if (!is_wanted(outputs, stored->outputs[i]->key)) continue;
    KILN_APPEND(graph->arena, &function->results,
                add_port(graph, &signature->outputs, stored->outputs[i]));
  }
  if (function->results.count == 0) {
    model->signatures.count--;
    return;
  }
  for (size_t i = 0; i < stored->n_inputs; i++) {
    if (i > 0 && strcmp(stored->inputs[i - 1]->key, stored->inputs[i]->key) == 0) {
      kiln_raise(KILN_INVALID_MODEL, "two inputs are named \"%s\"", stored->inputs[i]->key);
    }
    tf_edge fed = add_port(graph, &signature->inputs, stored->inputs[i]);
    if (fed.output != 0) {
      kiln_raise(KILN_UNSUPPORTED, "\"%s\" feeds a node's later output", stored->inputs[i]->key);
    }
    KILN_APPEND(graph->arena, &function->parameters, fed.node);
  }
}

static void expect_output(const tf_model *model, const char *name) {
  for (int i = 0; i < model->signatures.count; i++) {
    const tf_ports *outputs = &model->signatures.items[i]->outputs;
    for (int j = 0; j < outputs->count; j++) {
      if (strcmp(outputs->items[j].name, name) == 0) return;
    }
  }
  kiln_raise(KILN_INVALID_ARGUMENT, "no signature has an output \"%s\"", name);
}

/* A caller picks a signature by its name, and makes room for that one's outputs. */
static void expect_distinct_names(kiln_arena *arena, const Kiln__TfMetaGraph *meta) {
  kiln_map seen = {arena};
  for (size_t i = 0; i < meta->n_signatures; i++) {
    const char *name = meta->signatures[i]->name;
    void **slot = kiln_map_name_slot(&seen, name);
    if (*slot != NULL) kiln_raise(KILN_INVALID_MODEL, "two signatures are named \"%s\"", name);
    *slot = meta->signatures[i];
  }
}

static const Kiln__TfNamedCollection *find_collection(const Kiln__TfMetaGraph *meta,
                                                      const char *name) {
  for (size_t i = 0; i < meta->n_collections; i++) {
    if (strcmp(meta->collections[i]->name, name) == 0) return meta->collections[i];
  }
  return NULL;
}

/* TensorFlow 2 names the init op in a signature, and TensorFlow 1 in one of two collections. Only
   the first of the three that exists counts. */
static const char *find_init_op(const Kiln__TfMetaGraph *meta) {
  for (size_t i = 0; i < meta->n_signatures; i++) {
    if (strcmp(meta->signatures[i]->name, "__saved_model_init_op") != 0) continue;
    const Kiln__TfSignature *signature = meta->signatures[i]->signature;
    if (signature == NULL || signature->n_outputs != 1 || signature->outputs[0]->info == NULL) {
      kiln_raise(KILN_INVALID_MODEL, "the signature of the init op must name one op");
    }
    return signature->outputs[0]->info->name;
  }
  const Kiln__TfNamedCollection *named = find_collection(meta, "saved_model_main_op");
  if (named == NULL) named = find_collection(meta, "legacy_init_op");
  if (named == NULL) return NULL;
  const Kiln__TfNodeList *nodes = named->collection == NULL ? NULL : named->collection->nodes;
  if (nodes == NULL || nodes->n_names != 1) {
    kiln_raise(KILN_INVALID_MODEL, "the collection \"%s\" must name one op", named->name);
  }
  return nodes->names[0];
}

/* TensorFlow 1 lists the assets in a collection, which counts only if the newer list is empty. */
static void find_assets(kiln_arena *arena, const Kiln__TfMetaGraph *meta, tf_model *model) {
  for (size_t i = 0; i < meta->n_assets; i++) {
    KILN_APPEND(arena, &model->assets, meta->assets[i]);
  }
  const Kiln__TfNamedCollection *named = find_collection(meta, "saved_model_assets");
  if (meta->n_assets > 0 || named == NULL || named->collection == NULL) return;
  const Kiln__TfPackedAssets *packed = named->collection->assets;
  for (size_t i = 0; packed != NULL && i < packed->n_items; i++) {
    kiln_bytes asset = kiln_protobuf_span(packed->items[i]->asset);
    KILN_APPEND(arena, &model->assets,
                kiln_protobuf_unpack(arena, &kiln__tf_asset__descriptor, asset));
  }
}

static tf_model read_saved_model(kiln_arena *arena, kiln_bytes file,
                                 const kiln_name_list *outputs) {
  static const char INTERNAL[] = "__saved_model_";
  const Kiln__TfMetaGraph *meta =
      serving_graph(kiln_protobuf_unpack(arena, &kiln__tf_saved_model__descriptor, file));
  tf_model model = {tf_graph_read(arena, kiln_protobuf_span(meta->graph))};
  if (meta->saver != NULL && meta->saver->restore_op[0] != '\0') {
    model.restore_op = meta->saver->restore_op;
  }
  model.init_op = find_init_op(meta);
  find_assets(arena, meta, &model);
  expect_distinct_names(arena, meta);
  sort_pointers((void *)meta->signatures, meta->n_signatures, compare_signatures);
  for (size_t i = 0; i < meta->n_signatures; i++) {
    const Kiln__TfNamedSignature *named = meta->signatures[i];
    if (named->signature == NULL || strncmp(named->name, INTERNAL, strlen(INTERNAL)) == 0) continue;
    read_signature(&model, named, outputs);
  }
  for (int i = 0; i < outputs->count; i++) {
    expect_output(&model, outputs->items[i]);
  }
  if (model.signatures.count == 0) {
    kiln_raise(KILN_INVALID_MODEL,
               "the SavedModel has no signature; save it with `signatures=`, or with model.export");
  }
  tf_merge_equal_signatures(&model);
  return model;
}

tf_model tf_model_read(kiln_arena *arena, kiln_bytes file, const kiln_name_list *outputs) {
  /* A SavedModel starts with its version, a number in field 1, which in a GraphDef holds nodes. */
  enum { VERSION_KEY = 0x08 };
  if (file.bytes > 0 && file.data[0] == VERSION_KEY) return read_saved_model(arena, file, outputs);
  return read_graph_def(arena, file, outputs);
}
