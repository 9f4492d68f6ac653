/* Keras exports one function under two signatures, each behind wrappers of its own. Finding that
   halves the time and the memory that such a model takes to load. */
#include <inttypes.h>

#include "import/tensorflow/model.h"
#include "import/tensorflow/state_names.h"

/* A function, what it is called with, and which of its results are wanted. */
typedef struct invocation {
  tf_function *function;
  tf_edges arguments; /* Nodes of the graph; or no node, and the position of a signature's input. */
  tf_edges results;
} invocation;

/* The one call in a function that does nothing else, or NULL. */
static const tf_node *only_call(kiln_arena *arena, tf_function *function) {
  const tf_nodes *nodes = tf_schedule(arena, function);
  const tf_node *call = NULL;
  for (int i = 0; i < nodes->count; i++) {
    const tf_node *node = nodes->items[i];
    if (tf_is(node, "Identity") || tf_is(node, "NoOp") || tf_is(node, "VarHandleOp") ||
        tf_is(node, "Const") || tf_is_table(node)) {
      continue;
    }
    bool is_call = tf_is(node, "StatefulPartitionedCall") || tf_is(node, "PartitionedCall");
    if (!is_call || call != NULL) return NULL;
    call = node;
  }
  return call;
}

static tf_edge argument_for(const invocation *outer, tf_edge input) {
  tf_edge source = tf_source(input);
  for (int i = 0; i < outer->function->parameters.count; i++) {
    if (outer->function->parameters.items[i] == source.node) return outer->arguments.items[i];
  }
  return source;
}

/* Steps into the function that a wrapper calls. Returns false if it is no wrapper. */
static bool unwrap(tf_graph *graph, invocation *outer) {
  const tf_node *call = only_call(graph->arena, outer->function);
  const Kiln__TfValue *callee = call == NULL ? NULL : tf_attribute(call, "f");
  if (callee == NULL || callee->function == NULL) return false;
  invocation inner = {tf_graph_callee(graph, callee->function)};
  if (call->inputs.count != inner.function->parameters.count) return false;
  for (int i = 0; i < call->inputs.count; i++) {
    KILN_APPEND(graph->arena, &inner.arguments, argument_for(outer, call->inputs.items[i]));
  }
  for (int i = 0; i < outer->results.count; i++) {
    tf_edge source = tf_source(outer->results.items[i]);
    if (source.node != call || source.output >= inner.function->results.count) return false;
    KILN_APPEND(graph->arena, &inner.results, inner.function->results.items[source.output]);
  }
  *outer = inner;
  return true;
}

static void print_edges(kiln_text *text, const tf_edges *edges) {
  for (int i = 0; i < edges->count; i++) {
    kiln_text_print(text, "%p:%d ", (void *)edges->items[i].node, edges->items[i].output);
  }
}

static void print_ports(kiln_text *text, const tf_ports *ports) {
  for (int i = 0; i < ports->count; i++) {
    const tf_port *port = &ports->items[i];
    kiln_text_print(text, "%zu %s %d %d ", strlen(port->name), port->name, port->type,
                    port->shape != NULL);
    for (size_t axis = 0; port->shape != NULL && axis < port->shape->n_dimensions; axis++) {
      kiln_text_print(text, "%" PRId64 ",", port->shape->dimensions[axis]->size);
    }
  }
}

/* Signatures with equal fingerprints do the same. */
static const char *fingerprint(tf_graph *graph, tf_signature *signature) {
  invocation core = {&signature->function, .results = signature->function.results};
  for (int i = 0; i < signature->inputs.count; i++) {
    KILN_APPEND(graph->arena, &core.arguments, {NULL, i});
  }
  for (int depth = 0; depth < TF_MAX_NESTING && unwrap(graph, &core); depth++) {
  }
  kiln_text text = {graph->arena};
  kiln_text_print(&text, "%p ", (void *)core.function);
  print_edges(&text, &core.arguments);
  print_edges(&text, &core.results);
  print_ports(&text, &signature->inputs);
  print_ports(&text, &signature->outputs);
  return text.bytes;
}

void tf_merge_equal_signatures(tf_model *model) {
  kiln_arena *arena = model->graph->arena;
  kiln_map originals = {arena};
  int kept = 0;
  for (int i = 0; i < model->signatures.count; i++) {
    tf_signature *signature = model->signatures.items[i];
    tf_signature **original =
        (tf_signature **)kiln_map_name_slot(&originals, fingerprint(model->graph, signature));
    if (*original == NULL) {
      *original = model->signatures.items[kept++] = signature;
    } else {
      KILN_APPEND(arena, &(*original)->aliases, signature->function.name);
    }
  }
  model->signatures.count = kept;
}
