/* Writes nodes, graphs and the model. */
#include <search.h>
#include <string.h>

#include "hosts/onnxruntime/fields.h"
#include "hosts/onnxruntime/writer.h"

/* Kiln has no op of this domain, so it refuses the nodes that are put there. */
static const char HOST_DOMAIN[] = "kept_by_onnxruntime";

/* Kiln imports these, but would give other random numbers than ONNX Runtime. */
static const char *const KEPT_OPS[] = {
    "Bernoulli",        "Multinomial",   "RandomNormal",
    "RandomNormalLike", "RandomUniform", "RandomUniformLike",
};

typedef struct value_list {
  const OrtValueInfo **items;
  size_t count;
} value_list;

typedef struct node_list {
  const OrtNode **items;
  size_t count;
} node_list;

static void write_graph(writer *state, const OrtGraph *graph);

/* Nodes */

static void write_names(writer *state, int field, value_list values) {
  for (size_t i = 0; i < values.count; i++) {
    wire_text(&state->out, field, name_of(state, values.items[i]));
  }
}

static bool write_attributes(writer *state, const OrtNode *node) {
  struct {
    const OrtOpAttr **items;
    size_t count;
  } attributes;
  GET_LIST(state, Node, Attributes, node, attributes);
  bool are_written = true;
  for (size_t i = 0; i < attributes.count; i++) {
    are_written &= write_attribute(state, NODE_ATTRIBUTE, attributes.items[i]);
  }
  return are_written;
}

/* They nest no deeper than ONNX Runtime has already followed them. */
static void write_subgraphs(writer *state, const OrtNode *node) {
  size_t count = 0;
  if (!succeeds(state, state->api->Node_GetNumSubgraphs(node, &count)) || count == 0) return;
  const OrtGraph **graphs = allocate(state, count, sizeof *graphs);
  const char **names = allocate(state, count, sizeof *names);
  if (state->failure != NULL) return;
  if (!succeeds(state, state->api->Node_GetSubgraphs(node, graphs, count, names))) return;
  for (size_t i = 0; i < count; i++) {
    size_t attribute = wire_begin(&state->out, NODE_ATTRIBUTE);
    wire_text(&state->out, ATTRIBUTE_NAME, names[i]);
    size_t graph = wire_begin(&state->out, ATTRIBUTE_GRAPH);
    write_graph(state, graphs[i]);
    wire_end(&state->out, graph);
    wire_end(&state->out, attribute);
  }
}

static bool is_kept(writer *state, const OrtNode *node, const char *op) {
  for (size_t i = 0; i < sizeof KEPT_OPS / sizeof *KEPT_OPS; i++) {
    if (strcmp(op, KEPT_OPS[i]) == 0) return true;
  }
  const char *provider = NULL;
  succeeds(state, state->api->Node_GetEpName(node, &provider));
  return provider != NULL && *provider != '\0';
}

static void write_node(writer *state, const OrtNode *node) {
  const char *name = "";
  const char *op = "";
  const char *domain = "";
  succeeds(state, state->api->Node_GetName(node, &name));
  succeeds(state, state->api->Node_GetOperatorType(node, &op));
  succeeds(state, state->api->Node_GetDomain(node, &domain));
  value_list inputs;
  value_list outputs;
  GET_LIST(state, Node, Inputs, node, inputs);
  GET_LIST(state, Node, Outputs, node, outputs);

  wire *out = &state->out;
  size_t start = wire_begin(out, GRAPH_NODE);
  wire_text(out, NODE_NAME, name);
  wire_text(out, NODE_OP, op);
  write_names(state, NODE_INPUT, inputs);
  write_names(state, NODE_OUTPUT, outputs);
  bool is_whole = write_attributes(state, node);
  write_subgraphs(state, node);
  wire_text(out, NODE_DOMAIN, is_whole && !is_kept(state, node, op) ? domain : HOST_DOMAIN);
  wire_end(out, start);
  for (size_t i = 0; i < outputs.count; i++) {
    write_declaration(state, GRAPH_OTHER_VALUE, outputs.items[i]);
  }
}

/* Graphs */

/* An initializer that a run may override is an input like any other. */
static void write_graph(writer *state, const OrtGraph *graph) {
  value_list inputs;
  GET_LIST(state, Graph, Inputs, graph, inputs);
  for (size_t i = 0; i < inputs.count; i++) {
    const OrtValueInfo *input = inputs.items[i];
    if (!is_constant(state, input)) write_declaration(state, GRAPH_INPUT, input);
  }
  value_list initializers;
  GET_LIST(state, Graph, Initializers, graph, initializers);
  for (size_t i = 0; i < initializers.count; i++) {
    const OrtValueInfo *initializer = initializers.items[i];
    if (is_constant(state, initializer)) write_initializer(state, GRAPH_INITIALIZER, initializer);
  }
  node_list nodes;
  GET_LIST(state, Graph, Nodes, graph, nodes);
  for (size_t i = 0; i < nodes.count; i++) {
    write_node(state, nodes.items[i]);
  }
  value_list outputs;
  GET_LIST(state, Graph, Outputs, graph, outputs);
  for (size_t i = 0; i < outputs.count; i++) {
    write_declaration(state, GRAPH_OUTPUT, outputs.items[i]);
  }
}

static int compare_names(const void *left, const void *right) {
  return strcmp(left, right);
}

static void keep_name(void *name) {}

/* `written` is a tree of names. */
static void write_outer_values(writer *state, value_list values, void **written) {
  for (size_t i = 0; i < values.count; i++) {
    const OrtValueInfo *value = values.items[i];
    bool is_outer = false;
    if (value != NULL) succeeds(state, state->api->ValueInfo_IsFromOuterScope(value, &is_outer));
    const char *name = name_of(state, value);
    if (!is_outer || tfind(name, written, compare_names) != NULL) continue;
    if (tsearch(name, written, compare_names) == NULL) {
      succeeds(state, host_out_of_memory(state->api));
    } else if (is_constant(state, value)) {
      write_initializer(state, GRAPH_INITIALIZER, value);
    } else {
      write_declaration(state, GRAPH_INPUT, value);
    }
  }
}

/* A subgraph that is offered by itself takes what it uses of the graphs around it as its own. */
static void write_captures(writer *state, node_list nodes) {
  void *written = NULL;
  for (size_t i = 0; i < nodes.count; i++) {
    value_list used;
    GET_LIST(state, Node, Inputs, nodes.items[i], used);
    write_outer_values(state, used, &written);
    GET_LIST(state, Node, ImplicitInputs, nodes.items[i], used);
    write_outer_values(state, used, &written);
  }
  tdestroy(written, keep_name);
}

static void write_opsets(writer *state, const OrtGraph *graph) {
  size_t count = 0;
  succeeds(state, state->api->Graph_GetNumOperatorSets(graph, &count));
  const char **domains = allocate(state, count, sizeof *domains);
  int64_t *versions = allocate(state, count, sizeof *versions);
  if (state->failure != NULL) return;
  if (!succeeds(state, state->api->Graph_GetOperatorSets(graph, domains, versions, count))) return;
  for (size_t i = 0; i < count; i++) {
    size_t start = wire_begin(&state->out, MODEL_OPSET);
    wire_text(&state->out, OPSET_DOMAIN, domains[i]);
    wire_integer(&state->out, OPSET_VERSION, versions[i]);
    wire_end(&state->out, start);
  }
}

OrtStatus *write_model(writer *state, const OrtGraph *graph) {
  add_file(state, NULL, 0);
  node_list nodes;
  GET_LIST(state, Graph, Nodes, graph, nodes);
  write_opsets(state, graph);
  size_t start = wire_begin(&state->out, MODEL_GRAPH);
  write_captures(state, nodes);
  write_graph(state, graph);
  wire_end(&state->out, start);
  if (!succeeds(state, state->out.has_failed ? host_out_of_memory(state->api) : NULL)) {
    return state->failure;
  }
  state->files[0] = (kiln_file){"model", state->out.bytes, state->out.count};
  state->nodes = nodes.items;
  state->node_count = nodes.count;
  return NULL;
}
