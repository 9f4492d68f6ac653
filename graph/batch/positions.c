/* Indices that count the rows. Models take something from each row as x[range(batch), where], and
   exporters flatten that to x[range(batch) * length + where]. Both stay within a part. */
#include "base/integer.h"
#include "graph/batch/prover.h"
#include "graph/fold/constants.h"

const kiln_value *kiln_prover_own_rows_index(kiln_prover *prover, const kiln_node *node) {
  const kiln_value *data = kiln_operand(node, 0);
  const kiln_batch_fact *rows = kiln_fact_of(prover, data);
  int64_t position = kiln_first_index(node) + rows->axis - node->attributes->axis;
  if (rows->axis < node->attributes->axis || position >= node->operands.count) return NULL;
  const kiln_value *index = kiln_operand(node, (int)position);
  const kiln_batch_fact *picks = kiln_fact_of(prover, index);
  if (picks->stride == NULL || picks->stride != kiln_prover_inner(prover, data)) return NULL;
  bool stays_in_row = kiln_prover_extent(prover, data, rows->axis) ==
                          kiln_size_multiply(picks->stride, prover->batch) &&
                      kiln_size_is_at_most(kiln_size_plus(picks->most, 1), picks->stride);
  return stays_in_row ? index : NULL;
}

/* The one element of a constant or of a tensor of sizes, unless it may be negative; or NULL. */
static const kiln_size *known_number(kiln_prover *prover, const kiln_value *value) {
  const kiln_tensor *literal = kiln_literal(value);
  const kiln_size_list *elements = &value->node->attributes->elements;
  const kiln_size *number = NULL;
  if (literal != NULL && kiln_tensor_count(literal) == 1) {
    number = kiln_size_constant(&prover->sizes, kiln_tensor_element(literal, 0).integer);
  } else if (value->node->op == KILN_OP_SIZES && elements->count == 1) {
    number = kiln_prover_size(prover, elements->items[0]);
  }
  return number != NULL && number->bounds.low >= 0 ? number : NULL;
}

/* Folding has turned a short range into a constant. */
static const kiln_size *most_of_constant(kiln_prover *prover, const kiln_tensor *literal) {
  if (kiln_tensor_bytes(literal) > KILN_SMALL_CONSTANT_BYTES) return NULL;
  int64_t most = 0;
  for (int64_t i = 0; i < kiln_tensor_count(literal); i++) {
    int64_t element = kiln_tensor_element(literal, i).integer;
    if (element < 0) return NULL;
    most = kiln_larger(most, element);
  }
  return kiln_size_constant(&prover->sizes, most);
}

static void follow_iota(kiln_prover *prover, const kiln_node *node, kiln_batch_fact *fact) {
  const kiln_size *extent = kiln_prover_extent(prover, node->results, node->attributes->axis);
  if (node->attributes->axis != fact->axis) {
    fact->most = kiln_size_plus(extent, -1);
    return;
  }
  fact->inner = fact->stride = kiln_prover_per_row(prover, extent);
  fact->most = kiln_size_plus(fact->stride, -1);
}

static void follow_sum(kiln_prover *prover, const kiln_node *node, kiln_batch_fact *fact) {
  const kiln_batch_fact *left = kiln_fact_of(prover, kiln_operand(node, 0));
  const kiln_batch_fact *right = kiln_fact_of(prover, kiln_operand(node, 1));
  if (left->most == NULL || right->most == NULL) return;
  if (left->stride != NULL && right->stride != NULL) return;
  fact->stride = left->stride != NULL ? left->stride : right->stride;
  fact->most = kiln_size_add(left->most, right->most);
}

static void follow_product(kiln_prover *prover, const kiln_node *node, kiln_batch_fact *fact) {
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_batch_fact *rows = kiln_fact_of(prover, kiln_operand(node, i));
    const kiln_size *factor = known_number(prover, kiln_operand(node, 1 - i));
    if (rows->stride == NULL || factor == NULL) continue;
    fact->stride = kiln_size_multiply(rows->stride, factor);
    fact->most = kiln_size_multiply(rows->most, factor);
  }
}

static void follow_index(kiln_prover *prover, const kiln_node *node, kiln_batch_fact *fact) {
  if (node->op == KILN_OP_CONSTANT) {
    fact->most = most_of_constant(prover, node->attributes->literal);
  } else if (node->op == KILN_OP_SIZES) {
    fact->most = known_number(prover, node->results);
  } else if (node->op == KILN_OP_IOTA) {
    follow_iota(prover, node, fact);
  } else if (node->op == KILN_OP_ARG_REDUCE) {
    const kiln_value *searched = kiln_operand(node, 0);
    fact->most = kiln_size_plus(kiln_prover_extent(prover, searched, node->attributes->axis), -1);
  } else if (node->op == KILN_OP_ADD) {
    follow_sum(prover, node, fact);
  } else if (node->op == KILN_OP_MUL) {
    follow_product(prover, node, fact);
  } else if (node->op == KILN_OP_CAST || kiln_op_has(node->op, KILN_VIEW)) {
    fact->stride = kiln_fact_of(prover, kiln_operand(node, 0))->stride;
    fact->most = kiln_fact_of(prover, kiln_operand(node, 0))->most;
  }
}

/* Long sums prove nothing, and would outgrow what a size can be. */
static bool is_useful_bound(const kiln_size *most) {
  enum { MAX_WEIGHT = 8 };
  return most != NULL && most->weight <= MAX_WEIGHT &&
         (most->weight > 0 || most->bounds.high <= KILN_MAX_DIMENSION);
}

void kiln_prover_follow_positions(kiln_prover *prover, const kiln_node *node,
                                  kiln_batch_fact *fact) {
  kiln_dtype dtype = node->results[0].type.dtype;
  if (dtype == KILN_I32 || dtype == KILN_I64) follow_index(prover, node, fact);
  if (!is_useful_bound(fact->most)) fact->stride = fact->most = NULL;
  if (fact->stride != NULL) return;

  bool is_indexed = node->op == KILN_OP_GATHER || node->op == KILN_OP_SCATTER;
  const kiln_value *index = is_indexed ? kiln_prover_own_rows_index(prover, node) : NULL;
  int uses = node->op == KILN_OP_IOTA && node->attributes->axis == fact->axis;
  for (int i = 0; i < node->operands.count; i++) {
    uses += kiln_fact_of(prover, kiln_operand(node, i))->stride != NULL;
  }
  if (uses > (index != NULL)) kiln_prover_refuse(prover, "uses each row's position in the batch");
}
