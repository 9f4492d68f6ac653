/* Common subexpression elimination. Nodes that clustering must keep apart are not equal. */
#include "graph/passes/rewrite.h"

typedef struct repeat {
  kiln_function *function;
  const kiln_node *node;
} repeat;

typedef struct node_table {
  kiln_map nodes;
  kiln_text key;
  KILN_LIST(repeat) repeated_assertions;
} node_table;

static void append_address(kiln_text *key, const void *address) {
  kiln_text_append(key, (const void *)&address, sizeof address);
}

static void describe(kiln_text *key, const kiln_function *function, const kiln_node *node) {
  const int header[] = {(int)node->op, (int)node->provenance.mark, node->operands.count,
                        node->after.count};
  kiln_text_append(key, header, sizeof header);
  append_address(key, function);
  append_address(key, node->attributes);
  bool is_swapped = kiln_op_has(node->op, KILN_COMMUTATIVE) &&
                    kiln_operand(node, 0)->id > kiln_operand(node, 1)->id;
  for (int i = 0; i < node->operands.count; i++) {
    append_address(key, kiln_operand(node, is_swapped ? 1 - i : i));
  }
  for (int i = 0; i < node->after.count; i++) {
    append_address(key, node->after.items[i]);
  }
  const char *scope = node->provenance.scope;
  if (scope != NULL) kiln_text_append(key, scope, strlen(scope));
}

static kiln_value *merge_with_earlier(kiln_rewriter *rewriter, kiln_node *node) {
  /* The second of two equal assertions cannot be the one that fails. */
  bool is_stateful = kiln_op_has(node->op, KILN_STATEFUL) && node->op != KILN_OP_ASSERT;
  if (is_stateful || kiln_op_has(node->op, KILN_BINDS)) return NULL;
  node_table *table = rewriter->context;
  table->key.length = 0;
  describe(&table->key, rewriter->builder->function, node);
  void **slot = kiln_map_slot(&table->nodes, table->key.bytes, table->key.length);
  kiln_node *earlier = *slot;
  if (earlier == NULL) *slot = node;
  if (earlier != NULL && node->op == KILN_OP_ASSERT) {
    KILN_APPEND(table->key.arena, &table->repeated_assertions,
                (repeat){rewriter->builder->function, node});
  }
  for (int i = 0; earlier != NULL && i < node->result_count; i++) {
    kiln_replace(rewriter, &node->results[i], &earlier->results[i]);
  }
  return NULL;
}

/* An effect is never dead code, so this pass removes it. */
static void remove_assertion(repeat assertion) {
  kiln_node_list *nodes = &assertion.function->nodes;
  int kept = 0;
  for (int i = 0; i < nodes->count; i++) {
    if (nodes->items[i] != assertion.node) nodes->items[kept++] = nodes->items[i];
  }
  nodes->count = kept;
}

bool kiln_merge_equal_nodes(kiln_optimizer *optimizer) {
  kiln_arena *scratch = &optimizer->module->scratch;
  node_table table = {{scratch}, {scratch}};
  bool has_changed =
      kiln_rewrite(optimizer, (kiln_rewrite_plan){merge_with_earlier, .context = &table});
  for (int i = 0; i < table.repeated_assertions.count; i++) {
    remove_assertion(table.repeated_assertions.items[i]);
  }
  return has_changed;
}
