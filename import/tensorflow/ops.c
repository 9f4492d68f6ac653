#include "import/tensorflow/ops.h"

static const tf_op *const families[] = {
    tf_array_ops,    tf_math_ops,  tf_state_ops,  tf_control_ops,   tf_neural_ops,
    tf_linear_ops,   tf_slice_ops, tf_window_ops, tf_reduction_ops, tf_indexing_ops,
    tf_list_ops,     tf_image_ops, tf_branch_ops, tf_segment_ops,   tf_random_ops,
    tf_resizing_ops, tf_cast_ops,  tf_range_ops,  tf_assertion_ops,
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

typedef struct census {
  tf_graph *graph;
  tf_functions functions;
  kiln_map seen_functions;
  kiln_map seen_ops;
  kiln_text missing;
} census;

static void add_functions(census *state, const tf_functions *functions) {
  for (int i = 0; i < functions->count; i++) {
    uintptr_t key = (uintptr_t)functions->items[i];
    void **mark = kiln_map_slot(&state->seen_functions, &key, sizeof key);
    if (*mark == NULL) KILN_APPEND(state->graph->arena, &state->functions, functions->items[i]);
    *mark = state;
  }
}

static void note_op(census *state, const tf_node *node) {
  void **mark = kiln_map_name_slot(&state->seen_ops, node->op);
  if (*mark != NULL) return;
  *mark = state;
  if (tf_op_named(node->op) != NULL || tf_graph_function(state->graph, node->op) != NULL) return;
  const char *separator = state->missing.length == 0 ? "" : ", ";
  kiln_text_print(&state->missing, "%s%s (node \"%s\")", separator, node->op, node->name);
}

void tf_refuse_unsupported(tf_graph *graph, const tf_functions *functions) {
  kiln_arena *arena = graph->arena;
  census state = {graph, {0}, {arena}, {arena}, {arena}};
  add_functions(&state, functions);
  for (int i = 0; i < state.functions.count; i++) {
    const tf_nodes *nodes = tf_schedule(arena, state.functions.items[i]);
    for (int j = 0; j < nodes->count; j++) {
      note_op(&state, nodes->items[j]);
      tf_functions callees = tf_graph_callees(graph, nodes->items[j]);
      add_functions(&state, &callees);
    }
  }
  if (state.missing.length == 0) return;
  kiln_raise(KILN_UNSUPPORTED, "unsupported TensorFlow ops: %s", state.missing.bytes);
}
