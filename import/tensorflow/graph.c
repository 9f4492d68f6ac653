#include "import/tensorflow/graph.h"

#include <stdlib.h>

#include "import/tensorflow/ops.h"

enum { MAX_OUTPUT_DIGITS = 6, MAX_IDENTITY_CHAIN = 1000 };

typedef struct library_entry {
  const Kiln__TfFunction *message;
  tf_function *function;
} library_entry;

/* The nodes of a graph or of a function. */
typedef struct node_table {
  kiln_arena *arena;
  tf_nodes nodes;
  kiln_map by_name;
  const kiln_map *library; /* Only a function's nodes refer to outputs by name, and need this. */
} node_table;

const Kiln__TfValue *tf_attribute(const tf_node *node, const char *name) {
  for (size_t i = 0; i < node->message->n_attributes; i++) {
    const Kiln__TfAttribute *attribute = node->message->attributes[i];
    if (strcmp(attribute->name, name) != 0) continue;
    if (attribute->value != NULL && attribute->value->placeholder != NULL) {
      kiln_raise(KILN_UNSUPPORTED, "the attribute \"%s\" is left to the function's caller", name);
    }
    node->was_attribute_read[i] = true;
    return attribute->value;
  }
  return NULL;
}

bool tf_is(const tf_node *node, const char *op) {
  static const char prefix[] = "Ref";
  bool has_prefix = strncmp(node->op, prefix, strlen(prefix)) == 0;
  return strcmp(has_prefix ? node->op + strlen(prefix) : node->op, op) == 0;
}

/* The bound serves only a chain that is closed into a ring. */
tf_edge tf_source(tf_edge edge) {
  for (int i = 0; i < MAX_IDENTITY_CHAIN; i++) {
    if (!tf_is(edge.node, "Identity") || edge.node->inputs.count != 1) break;
    edge = edge.node->inputs.items[0];
  }
  return edge;
}

static bool is_number(const char *text) {
  size_t digits = strspn(text, "0123456789");
  return digits > 0 && digits <= MAX_OUTPUT_DIGITS && text[digits] == '\0';
}

/* An op may be a function of the library, whose results have names of their own. */
static int output_position(const kiln_map *library, const char *op, const char *name,
                           size_t length) {
  const library_entry *callee = library == NULL ? NULL : kiln_map_find_name(library, op);
  if (callee == NULL) return tf_output_position(op, name, length);
  const Kiln__TfPrototype *prototype = callee->message->prototype;
  for (size_t i = 0; i < prototype->n_results; i++) {
    const char *result = prototype->results[i]->name;
    if (strlen(result) == length && memcmp(result, name, length) == 0) return (int)i;
  }
  return (int)prototype->n_results;
}

/* A graph writes `node` or `node:1`, and a function `node:output_name:1`. */
static tf_edge find_edge(const kiln_map *by_name, const kiln_map *library, const char *text) {
  size_t name_length = strcspn(text, ":");
  tf_edge edge = {kiln_map_find(by_name, text, name_length)};
  if (edge.node == NULL || text[name_length] == '\0') return edge;
  const char *output_name = text + name_length + 1;
  const char *number = strrchr(text, ':') + 1;
  if (!is_number(number)) return (tf_edge){0};
  edge.output = (int)strtol(number, NULL, 10);
  if (output_name != number) {
    edge.output += output_position(library, edge.node->op, output_name, number - output_name - 1);
  }
  return edge;
}

static tf_edge needed_edge(const node_table *table, const char *text, const char *user) {
  tf_edge edge = find_edge(&table->by_name, table->library, text);
  if (edge.node != NULL) return edge;
  kiln_raise(KILN_INVALID_MODEL, "\"%s\" needs \"%s\", which no node gives", user, text);
}

static tf_node *add_node(node_table *table, const Kiln__TfNode *message) {
  tf_node *node = KILN_NEW(table->arena, tf_node);
  *node = (tf_node){message->name, message->op, message};
  node->was_attribute_read = KILN_NEW_ARRAY(table->arena, bool, message->n_attributes);
  void **slot = kiln_map_name_slot(&table->by_name, node->name);
  if (*slot != NULL) kiln_raise(KILN_INVALID_MODEL, "two nodes are named \"%s\"", node->name);
  *slot = node;
  KILN_APPEND(table->arena, &table->nodes, node);
  return node;
}

static void connect(const node_table *table, tf_node *node) {
  for (size_t i = 0; i < node->message->n_inputs; i++) {
    const char *text = node->message->inputs[i];
    if (text[0] == '^') {
      KILN_APPEND(table->arena, &node->controls, needed_edge(table, text + 1, node->name).node);
    } else {
      KILN_APPEND(table->arena, &node->inputs, needed_edge(table, text, node->name));
    }
  }
}

static void read_nodes(node_table *table, const ProtobufCBinaryData *sources, size_t count) {
  for (size_t i = 0; i < count; i++) {
    kiln_bytes source = kiln_protobuf_span(sources[i]);
    const Kiln__TfNode *message =
        kiln_protobuf_unpack(table->arena, &kiln__tf_node__descriptor, source);
    add_node(table, message)->source = source;
  }
  for (int i = 0; i < table->nodes.count; i++) {
    connect(table, table->nodes.items[i]);
  }
  tf_outline_frames(table->arena, &table->nodes);
}

static const char *returned_source(const Kiln__TfFunction *message, const char *result) {
  for (size_t i = 0; i < message->n_returns; i++) {
    if (strcmp(message->returns[i]->result, result) == 0) return message->returns[i]->source;
  }
  kiln_raise(KILN_INVALID_MODEL, "the function \"%s\" does not return its result \"%s\"",
             message->prototype->name, result);
}

static tf_function *read_function(const tf_graph *graph, const Kiln__TfFunction *message) {
  kiln_arena *arena = graph->arena;
  const Kiln__TfPrototype *prototype = message->prototype;
  tf_function *function = KILN_NEW(arena, tf_function);
  function->name = prototype->name;
  node_table table = {arena, .by_name = {arena}, .library = &graph->library};
  for (size_t i = 0; i < prototype->n_parameters; i++) {
    Kiln__TfNode *parameter = KILN_NEW(arena, Kiln__TfNode);
    *parameter = (Kiln__TfNode){.name = prototype->parameters[i]->name, .op = "_Arg"};
    KILN_APPEND(arena, &function->parameters, add_node(&table, parameter));
  }
  read_nodes(&table, message->nodes, message->n_nodes);
  for (size_t i = 0; i < prototype->n_results; i++) {
    const char *source = returned_source(message, prototype->results[i]->name);
    KILN_APPEND(arena, &function->results, needed_edge(&table, source, function->name));
  }
  for (size_t i = 0; i < message->n_control_returns; i++) {
    const char *source = message->control_returns[i]->source;
    KILN_APPEND(arena, &function->targets, needed_edge(&table, source, function->name).node);
  }
  return function;
}

tf_graph *tf_graph_read(kiln_arena *arena, kiln_bytes source) {
  const Kiln__TfGraph *message = kiln_protobuf_unpack(arena, &kiln__tf_graph__descriptor, source);
  node_table table = {arena, .by_name = {arena}};
  read_nodes(&table, message->nodes, message->n_nodes);
  tf_graph *graph = KILN_NEW(arena, tf_graph);
  *graph = (tf_graph){arena, table.nodes, table.by_name, {arena}};
  for (size_t i = 0; message->library != NULL && i < message->library->n_functions; i++) {
    library_entry *entry = KILN_NEW(arena, library_entry);
    entry->message = message->library->functions[i];
    if (entry->message->prototype == NULL) kiln_raise(KILN_INVALID_MODEL, "a function has no name");
    *kiln_map_name_slot(&graph->library, entry->message->prototype->name) = entry;
  }
  return graph;
}

tf_edge tf_graph_edge(const tf_graph *graph, const char *name) {
  tf_edge edge = find_edge(&graph->nodes_by_name, NULL, name);
  if (edge.node == NULL) kiln_raise(KILN_INVALID_ARGUMENT, "the graph has no tensor \"%s\"", name);
  return edge;
}

tf_function *tf_graph_function(tf_graph *graph, const char *name) {
  library_entry *entry = kiln_map_find_name(&graph->library, name);
  if (entry == NULL) return NULL;
  if (entry->function == NULL) entry->function = read_function(graph, entry->message);
  return entry->function;
}

tf_function *tf_graph_callee(tf_graph *graph, const Kiln__TfName *name) {
  tf_function *function = tf_graph_function(graph, name->name);
  if (function != NULL) return function;
  kiln_raise(KILN_INVALID_MODEL, "the library has no function \"%s\"", name->name);
}

static void add_callee(tf_graph *graph, tf_functions *callees, tf_function *callee) {
  if (callee != NULL) KILN_APPEND(graph->arena, callees, callee);
}

tf_functions tf_graph_callees(tf_graph *graph, const tf_node *node) {
  tf_functions callees = {0};
  add_callee(graph, &callees, node->frame_condition);
  add_callee(graph, &callees, node->frame_body);
  add_callee(graph, &callees, tf_graph_function(graph, node->op));
  for (size_t i = 0; i < node->message->n_attributes; i++) {
    const Kiln__TfAttribute *attribute = node->message->attributes[i];
    const Kiln__TfValue *value = attribute->value;
    if (value == NULL || attribute->name[0] == '_') continue;
    if (value->function != NULL) {
      add_callee(graph, &callees, tf_graph_function(graph, value->function->name));
    }
    for (size_t j = 0; value->list != NULL && j < value->list->n_functions; j++) {
      add_callee(graph, &callees, tf_graph_function(graph, value->list->functions[j]->name));
    }
  }
  return callees;
}
