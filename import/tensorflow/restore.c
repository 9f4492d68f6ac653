#include "import/tensorflow/restore.h"

#include "import/tensorflow/state_names.h"

typedef struct activation {
  tf_function *function;
  const tf_node *call;
  const struct activation *caller;
} activation;

/* Where an input is made, through identities and calls. Its node is NULL if there is no input. */
static tf_edge origin_of(const activation *current, const tf_node *node, int input) {
  if (input >= node->inputs.count) return (tf_edge){0};
  tf_edge edge = tf_source(node->inputs.items[input]);
  const tf_nodes *parameters = &current->function->parameters;
  for (int i = 0; i < parameters->count; i++) {
    if (parameters->items[i] == edge.node) return origin_of(current->caller, current->call, i);
  }
  return edge;
}

const char *tf_table_part(tf_graph *graph, const tf_node *table, int part) {
  return kiln_format(graph->arena, "part %d of the table %s", part, tf_table_name(graph, table));
}

/* The node's first input is a variable or a table, and another is what that gets. */
static void note_assignment(tf_graph *graph, kiln_map *keys, const activation *current,
                            const tf_node *assign, int input) {
  const tf_node *target = origin_of(current, assign, 0).node;
  tf_edge value = origin_of(current, assign, input);
  if (target == NULL || value.node == NULL || !tf_is(value.node, "RestoreV2")) return;
  const tf_node *names = origin_of(current, value.node, 1).node;
  const Kiln__TfValue *constant = names == NULL ? NULL : tf_attribute(names, "value");
  if (constant == NULL || constant->tensor == NULL) return;
  if ((size_t)value.output >= constant->tensor->n_strings) return;
  const char *name =
      tf_is_table(target) ? tf_table_part(graph, target, input) : tf_state_name(graph, target);
  *kiln_map_name_slot(keys, name) =
      (void *)tf_listed_text(graph->arena, constant->tensor, value.output);
}

/* A function restores its variables once, so a second call of it is not followed. */
static void follow(tf_graph *graph, kiln_map *keys, kiln_map *followed, const activation *current,
                   int depth) {
  const tf_nodes *nodes = tf_schedule(graph->arena, current->function);
  for (int i = 0; i < nodes->count; i++) {
    const tf_node *node = nodes->items[i];
    if (tf_is(node, "AssignVariableOp") || tf_is(node, "Assign")) {
      note_assignment(graph, keys, current, node, 1);
    } else if (tf_is(node, "LookupTableImportV2")) {
      note_assignment(graph, keys, current, node, TF_TABLE_KEYS);
      note_assignment(graph, keys, current, node, TF_TABLE_VALUES);
    }
    const Kiln__TfValue *callee = tf_attribute(node, "f");
    if (callee == NULL || callee->function == NULL || depth == TF_MAX_NESTING) continue;
    void **mark = kiln_map_name_slot(followed, callee->function->name);
    if (*mark != NULL) continue;
    *mark = followed;
    activation inner = {tf_graph_callee(graph, callee->function), node, current};
    follow(graph, keys, followed, &inner, depth + 1);
  }
}

kiln_map tf_checkpoint_keys(tf_graph *graph, const char *restore_op) {
  tf_function restore = {restore_op};
  KILN_APPEND(graph->arena, &restore.targets, tf_graph_edge(graph, restore_op).node);
  kiln_map keys = {graph->arena};
  kiln_map followed = {graph->arena};
  follow(graph, &keys, &followed, &(activation){&restore}, 0);
  return keys;
}
