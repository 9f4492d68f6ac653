/* Constant folding. graph/fold/constants.c has the size policy. */
#include "graph/fold/constants.h"
#include "graph/fold/fold.h"
#include "graph/passes/rewrite.h"

/* By node id, for the nodes that were there before the pass. */
typedef struct node_marks {
  bool *is_constant; /* Computed from constants alone. */
  bool *is_weight;   /* That, and a gather's table or on its way into a contraction. */
  bool *is_table; /* Constant, and on its way into a maths function, as of positions or a window. */
} node_marks;

/* Loading such a table is quicker than computing it in each run, so it may grow to this size. */
enum { MAX_TABLE_BYTES = 16 << 20 };

static void mark_constant(void *context, kiln_node *node) {
  node_marks *marks = context;
  bool is_constant = node->op == KILN_OP_CONSTANT || kiln_is_evaluable(node);
  for (int i = 0; i < node->operands.count; i++) {
    is_constant = is_constant && marks->is_constant[kiln_operand(node, i)->node->id];
  }
  marks->is_constant[node->id] = is_constant;
}

static bool widens_halves(const kiln_node *node) {
  return node->op == KILN_OP_CAST && kiln_dtype_is_half(kiln_operand(node, 0)->type.dtype);
}

static void mark_weights(void *context, kiln_node *node) {
  node_marks *marks = context;
  bool reads_table = node->op == KILN_OP_GATHER && kiln_widens_matrix(kiln_operand(node, 0)->node);
  bool takes_weights =
      (kiln_op_has(node->op, KILN_CONTRACTION) || reads_table) && !marks->is_constant[node->id];
  if (!takes_weights && !marks->is_weight[node->id]) return;
  bool computes = !takes_weights && !kiln_op_has(node->op, KILN_VIEW);
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_node *producer = kiln_operand(node, i)->node;
    /* Kernels scale and shift codes in registers, but do no arithmetic on stored 16-bit floats. */
    if (computes && widens_halves(producer)) continue;
    marks->is_weight[producer->id] = marks->is_constant[producer->id];
  }
}

static void mark_tables(void *context, kiln_node *node) {
  node_marks *marks = context;
  bool is_function = kiln_op_has(node->op, KILN_COSTLY) && node->operands.count == 1;
  if (!marks->is_constant[node->id] || !(is_function || marks->is_table[node->id])) return;
  for (int i = 0; i < node->operands.count; i++) {
    marks->is_table[kiln_operand(node, i)->node->id] = true;
  }
}

static bool is_empty(const kiln_value *value) {
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    if (kiln_size_is(kiln_dimension(value, axis), 0)) return true;
  }
  return false;
}

static bool is_fill(const kiln_node *node) {
  return node->op == KILN_OP_BROADCAST && kiln_rank(kiln_operand(node, 0)) == 0 &&
         kiln_literal(kiln_operand(node, 0)) != NULL;
}

static void fold_empty(kiln_rewriter *rewriter, kiln_node *node) {
  for (int i = 0; i < node->result_count; i++) {
    kiln_value *result = &node->results[i];
    kiln_value *zero = kiln_number_like(rewriter->builder, result, 0);
    kiln_replace(rewriter, result, kiln_broadcast(rewriter->builder, zero, &result->type.shape));
  }
}

/* An operand in a mapped file has most likely been read for the last time. */
static void evict_operands(const kiln_node *node) {
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_tensor *operand = kiln_literal(kiln_operand(node, i));
    size_t bytes = kiln_tensor_bytes(operand);
    if (bytes > KILN_SMALL_CONSTANT_BYTES && kiln_tensor_is_dense(operand)) {
      kiln_buffer_evict(operand->buffer, operand->data, bytes);
    }
  }
}

static void fold_within_budget(kiln_rewriter *rewriter, kiln_node *node) {
  const node_marks *marks = rewriter->context;
  int64_t small_bytes = marks->is_table[node->id] ? MAX_TABLE_BYTES : KILN_SMALL_CONSTANT_BYTES;
  int64_t bytes = kiln_folding_bytes_within(node, small_bytes);
  if (bytes < 0 || bytes > rewriter->optimizer->folding_budget) return;
  rewriter->optimizer->folding_budget -= bytes;
  kiln_value_list constants = kiln_fold_constants(rewriter->builder, node);
  evict_operands(node);
  for (int i = 0; i < constants.count; i++) {
    kiln_replace(rewriter, &node->results[i], constants.items[i]);
  }
}

static kiln_value *fold_node(kiln_rewriter *rewriter, kiln_node *node) {
  const node_marks *marks = rewriter->context;
  if (!kiln_is_evaluable(node)) return NULL;
  if (marks->is_weight[node->id] && kiln_widens_matrix(node)) return NULL;
  kiln_value *known = kiln_fold_known(rewriter->builder, node);
  if (known != NULL) return known;
  if (is_empty(node->results) && !is_fill(node)) {
    fold_empty(rewriter, node);
  } else {
    fold_within_budget(rewriter, node);
  }
  return NULL;
}

bool kiln_fold_constant_nodes(kiln_optimizer *optimizer) {
  if (optimizer->flags->disable_constant_folding) return false;
  kiln_module *module = optimizer->module;
  node_marks marks = {KILN_NEW_ARRAY(&module->scratch, bool, module->node_count),
                      KILN_NEW_ARRAY(&module->scratch, bool, module->node_count),
                      KILN_NEW_ARRAY(&module->scratch, bool, module->node_count)};
  kiln_visit_nodes(module, mark_constant, &marks);
  kiln_visit_nodes_backwards(module, mark_weights, &marks);
  kiln_visit_nodes_backwards(module, mark_tables, &marks);
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){fold_node, .context = &marks});
}
