#include "import/tensorflow/state_names.h"

/* The shared name of a variable that is not shared. */
static const char ANONYMOUS[] = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

bool tf_names_state(const tf_node *node) {
  return tf_is(node, "VarHandleOp") || tf_is(node, "Variable") || tf_is(node, "VariableV2") ||
         tf_is(node, "Stage") || tf_is(node, "Unstage");
}

static const char *text_attribute(const tf_node *node, const char *name) {
  const Kiln__TfValue *value = tf_attribute(node, name);
  return value == NULL ? "" : value->text;
}

static const char *plain_name(const tf_node *node) {
  const char *shared = text_attribute(node, "shared_name");
  return shared[0] != '\0' && strcmp(shared, ANONYMOUS) != 0 ? shared : node->name;
}

void tf_assign_state_names(tf_graph *graph) {
  graph->containers = (kiln_map){graph->arena};
  for (int i = 0; i < graph->nodes.count; i++) {
    const tf_node *node = graph->nodes.items[i];
    if (!tf_names_state(node)) continue;
    const char *container = text_attribute(node, "container");
    void **owner = kiln_map_name_slot(&graph->containers, plain_name(node));
    if (*owner == NULL || container[0] == '\0') *owner = (void *)container;
  }
}

const char *tf_state_name(tf_graph *graph, const tf_node *node) {
  const char *name = plain_name(node);
  const char *container = text_attribute(node, "container");
  void **owner = kiln_map_name_slot(&graph->containers, name);
  if (*owner == NULL) *owner = (void *)container; /* The node lies in a function. */
  if (strcmp(*owner, container) == 0) return name;
  return kiln_format(graph->arena, "%s/%s", container, name);
}

bool tf_is_table(const tf_node *node) {
  return tf_is(node, "HashTable") || tf_is(node, "HashTableV2") ||
         tf_is(node, "MutableHashTableV2") || tf_is(node, "MutableHashTableOfTensorsV2");
}

/* A table without a name is its node's own. */
const char *tf_table_name(tf_graph *graph, const tf_node *node) {
  const Kiln__TfValue *goes_by_node = tf_attribute(node, "use_node_name_sharing");
  const char *container = text_attribute(node, "container");
  const char *name = text_attribute(node, "shared_name");
  if (name[0] == '\0' && goes_by_node != NULL && goes_by_node->truth) name = node->name;
  if (name[0] == '\0') return kiln_format(graph->arena, "%p", (const void *)node);
  return kiln_format(graph->arena, "%s/%s", container, name);
}
