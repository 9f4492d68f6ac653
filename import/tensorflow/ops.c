#include "import/tensorflow/ops.h"

static const tf_op *const families[] = {
    tf_array_ops,    tf_math_ops,       tf_state_ops,  tf_control_ops,   tf_neural_ops,
    tf_linear_ops,   tf_slice_ops,      tf_window_ops, tf_reduction_ops, tf_indexing_ops,
    tf_list_ops,     tf_image_ops,      tf_branch_ops, tf_segment_ops,   tf_random_ops,
    tf_resizing_ops, tf_cast_ops,       tf_range_ops,  tf_assertion_ops, tf_string_ops,
    tf_table_ops,    tf_sparse_ops,     tf_group_ops,  tf_cross_ops,     tf_ragged_ops,
    tf_count_ops,    tf_xla_module_ops,
};

const tf_op *tf_op_named(const char *name) {
  for (int i = 0; i < KILN_COUNT_OF(families); i++) {
    for (const tf_op *op = families[i]; op->name != NULL; op++) {
      if (strcmp(op->name, name) == 0) return op;
    }
  }
  return NULL;
}

int tf_word_position(const char *words, const char *word, size_t word_length) {
  for (int position = 0; *words != '\0'; position++) {
    size_t length = strcspn(words, " ");
    if (length == word_length && memcmp(words, word, length) == 0) return position;
    words += length + strspn(words + length, " ");
  }
  return -1;
}

/* An output that the row does not name lies after those that it does, so using it is an error. */
int tf_output_position(const char *op, const char *output, size_t output_length) {
  enum { PAST_ALL = 16 };
  const tf_op *row = tf_op_named(op);
  if (row == NULL || row->outputs == NULL) return 0;
  int position = tf_word_position(row->outputs, output, output_length);
  return position < 0 ? PAST_ALL : position;
}

static void add_new_functions(kiln_map *seen, tf_functions *all, const tf_functions *more) {
  for (int i = 0; i < more->count; i++) {
    uintptr_t key = (uintptr_t)more->items[i];
    void **mark = kiln_map_slot(seen, &key, sizeof key);
    if (*mark == NULL) KILN_APPEND(seen->arena, all, more->items[i]);
    *mark = seen;
  }
}

tf_nodes tf_reachable_nodes(tf_graph *graph, const tf_functions *functions) {
  kiln_map seen = {graph->arena};
  tf_functions all = {0};
  tf_nodes reached = {0};
  add_new_functions(&seen, &all, functions);
  for (int i = 0; i < all.count; i++) {
    const tf_nodes *nodes = tf_schedule(graph->arena, all.items[i]);
    for (int j = 0; j < nodes->count; j++) {
      KILN_APPEND(graph->arena, &reached, nodes->items[j]);
      tf_functions callees = tf_graph_callees(graph, nodes->items[j]);
      add_new_functions(&seen, &all, &callees);
    }
  }
  return reached;
}

static void refuse_examples(const tf_node *node) {
  static const char PARSERS[] =
      "ParseExample ParseExampleV2 ParseSingleExample "
      "ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample";
  if (tf_word_position(PARSERS, node->op, strlen(node->op)) < 0) return;
  kiln_raise(KILN_UNSUPPORTED,
             "%s \"%s\": parsing tf.Example is not supported; export a signature that takes each "
             "feature as a tensor",
             node->op, node->name);
}

void tf_refuse_unsupported(tf_graph *graph, const tf_functions *functions) {
  tf_nodes nodes = tf_reachable_nodes(graph, functions);
  kiln_map seen = {graph->arena};
  kiln_text missing = {graph->arena};
  for (int i = 0; i < nodes.count; i++) {
    const tf_node *node = nodes.items[i];
    void **mark = kiln_map_name_slot(&seen, node->op);
    if (*mark != NULL) continue;
    *mark = &seen;
    if (tf_op_named(node->op) != NULL || tf_graph_function(graph, node->op) != NULL) continue;
    refuse_examples(node);
    kiln_text_print(&missing, "%s%s (node \"%s\")", missing.length == 0 ? "" : ", ", node->op,
                    node->name);
  }
  if (missing.length == 0) return;
  kiln_raise(KILN_UNSUPPORTED, "unsupported TensorFlow ops: %s", missing.bytes);
}
