/* Common subexpression elimination. Nodes that clustering must keep apart are not equal. */
#include "graph/passes/rewrite.h"

typedef struct node_table {
  kiln_map nodes;
  kiln_text key;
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
  if (kiln_op_has(node->op, KILN_STATEFUL) || kiln_op_has(node->op, KILN_BINDS)) return NULL;
  node_table *table = rewriter->context;
  table->key.length = 0;
  describe(&table->key, rewriter->builder->function, node);
  void **slot = kiln_map_slot(&table->nodes, table->key.bytes, table->key.length);
  kiln_node *earlier = *slot;
  if (earlier == NULL) *slot = node;
  for (int i = 0; earlier != NULL && i < node->result_count; i++) {
    kiln_replace(rewriter, &node->results[i], &earlier->results[i]);
  }
  return NULL;
}

bool kiln_merge_equal_nodes(kiln_optimizer *optimizer) {
  kiln_arena *scratch = &optimizer->module->scratch;
  node_table table = {{scratch}, {scratch}};
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){merge_with_earlier, .context = &table});
}
