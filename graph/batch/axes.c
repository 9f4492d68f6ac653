/* Where each primitive takes the batch axis of its operands. One with no rule here must have none.
 */
#include "graph/batch/prover.h"

enum { MIXED = -2 };

/* The axis of the result that has the same positions as `axis` of an operand, or MIXED. */
typedef int axis_rule(const kiln_node *node, int operand, int axis);

static int keep_axis(const kiln_node *node, int operand, int axis) {
  return axis;
}

static int keep_first_operand(const kiln_node *node, int operand, int axis) {
  return operand == 0 ? axis : MIXED;
}

static int keep_other_axis(const kiln_node *node, int operand, int axis) {
  return axis != node->attributes->axis ? axis : MIXED;
}

static int keep_unreduced(const kiln_node *node, int operand, int axis) {
  return kiln_integers_contain(&node->attributes->axes, axis) ? MIXED : axis;
}

static int keep_unmoved(const kiln_node *node, int operand, int axis) {
  const kiln_attributes *attributes = node->attributes;
  bool has_stride = node->op == KILN_OP_SLICE && attributes->strides.items[axis] != 1;
  return !has_stride && kiln_size_is(attributes->offsets.sizes[axis], 0) ? axis : MIXED;
}

static int keep_signals(const kiln_node *node, int operand, int axis) {
  return axis < kiln_rank(node->results) - 2 ? axis : MIXED;
}

static int keep_images(const kiln_node *node, int operand, int axis) {
  return operand == 0 && axis == 0 ? 0 : MIXED;
}

static int keep_uncontracted(const kiln_node *node, int operand, int axis) {
  int contracted = kiln_rank(node->results) - (operand == 0 ? 1 : 2);
  return axis != contracted ? axis : MIXED;
}

static int move_first_to_last(const kiln_node *node, int operand, int axis) {
  return axis == 0 ? kiln_rank(node->results) - 1 : MIXED;
}

static int permute_axis(const kiln_node *node, int operand, int axis) {
  int position = 0;
  while (node->attributes->axes.items[position] != axis) {
    position++;
  }
  return position;
}

/* For a scatter, the updates stand in the result's place. */
static int gather_axis(const kiln_node *node, int operand, int axis) {
  int first = (int)node->attributes->axis;
  if (operand > 0) return first + axis;
  if (axis < first) return axis;
  const kiln_value *gathered = node->op == KILN_OP_SCATTER ? kiln_operand(node, 1) : node->results;
  if (axis >= first + node->operands.count - kiln_first_index(node)) {
    return axis + kiln_rank(gathered) - kiln_rank(kiln_operand(node, 0));
  }
  return MIXED;
}

static axis_rule *const rules[KILN_OP_LIMIT] = {
    [KILN_OP_TRANSPOSE] = permute_axis,
    [KILN_OP_BROADCAST] = keep_axis,
    [KILN_OP_SLICE] = keep_unmoved,
    [KILN_OP_PAD] = keep_unmoved,
    [KILN_OP_CONCAT] = keep_other_axis,
    [KILN_OP_REPLACE_TAIL] = keep_other_axis,
    [KILN_OP_GATHER] = gather_axis,
    [KILN_OP_SCATTER] = gather_axis,
    [KILN_OP_REDUCE] = keep_unreduced,
    [KILN_OP_ARG_REDUCE] = keep_other_axis,
    [KILN_OP_SCAN] = keep_other_axis,
    [KILN_OP_TOP_K] = keep_other_axis,
    [KILN_OP_DOT] = keep_uncontracted,
    [KILN_OP_CONVOLUTION] = keep_images,
    [KILN_OP_TRANSPOSED_CONVOLUTION] = keep_images,
    [KILN_OP_REDUCE_WINDOW] = keep_images,
    [KILN_OP_DEQUANTIZE_BLOCKS] = move_first_to_last,
    [KILN_OP_SWITCH] = keep_axis,
    [KILN_OP_DEQUANTIZE_ROWS] = keep_axis,
    [KILN_OP_HASH_TEXT] = keep_first_operand,
    [KILN_OP_FOURIER_TRANSFORM] = keep_signals,
};

static axis_rule *rule_of(const kiln_node *node) {
  return kiln_op_has(node->op, KILN_ELEMENTWISE) ? keep_axis : rules[node->op];
}

int kiln_carried_axis(const kiln_node *node, int operand, int axis) {
  return rule_of(node) == NULL ? MIXED : rule_of(node)(node, operand, axis);
}

static _Noreturn void refuse_mixing(kiln_prover *prover) {
  kiln_prover_refuse(prover, "mixes the rows of the batch");
}

static _Noreturn void refuse_pairing(kiln_prover *prover) {
  kiln_prover_refuse(prover, "pairs the batch with an axis of another tensor");
}

/* Has `target` take the rows of `source` on `axis`, position for position. */
static void align(kiln_prover *prover, const kiln_value *source, int axis, const kiln_value *target,
                  kiln_batch_fact *fact) {
  const kiln_batch_fact *given = kiln_fact_of(prover, source);
  if (axis == MIXED) refuse_mixing(prover);
  if (axis != fact->axis) refuse_pairing(prover);
  if (kiln_prover_extent(prover, source, given->axis) != kiln_prover_extent(prover, target, axis)) {
    refuse_mixing(prover);
  }
  if (fact->inner == NULL) fact->inner = given->inner;
  if (given->inner != NULL && given->inner != fact->inner) refuse_mixing(prover);
}

/* Whether a node may give rows without taking any. */
static bool makes_rows(const kiln_node *node, int axis) {
  if (node->op != KILN_OP_BROADCAST) return node->op == KILN_OP_IOTA;
  const kiln_value *operand = kiln_operand(node, 0);
  return kiln_rank(operand) == 0 || kiln_size_is(kiln_dimension(operand, axis), 1);
}

/* Other ops' shared operands broadcast along the batch, or have no axis that matches it. */
static bool needs_rows_in_all(const kiln_node *node) {
  return node->op == KILN_OP_CONCAT || node->op == KILN_OP_DEQUANTIZE_BLOCKS ||
         node->op == KILN_OP_DEQUANTIZE_ROWS || node->op == KILN_OP_REPLACE_TAIL;
}

static kiln_batch_fact follow_rule(kiln_prover *prover, const kiln_node *node) {
  kiln_batch_fact fact = {kiln_prover_find_axis(prover, node->results)};
  bool is_gather = node->op == KILN_OP_GATHER;
  int batched_count = 0;
  int scalar_count = 0;
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_value *operand = kiln_operand(node, i);
    scalar_count += kiln_rank(operand) == 0;
    if (!kiln_has_rows(prover, operand)) continue;
    if (rule_of(node) == NULL) kiln_prover_refuse(prover, "takes the batch as a whole");
    batched_count++;
    if (is_gather && i == 0 && kiln_prover_own_rows_index(prover, node) != NULL) continue;
    int axis = kiln_carried_axis(node, i, kiln_fact_of(prover, operand)->axis);
    align(prover, operand, axis, node->results, &fact);
  }
  if (fact.axis == KILN_NO_BATCH_AXIS) return fact;
  if (batched_count == 0 && !makes_rows(node, fact.axis)) refuse_pairing(prover);
  bool has_shared_tensor = batched_count + scalar_count < node->operands.count;
  if (has_shared_tensor && needs_rows_in_all(node)) refuse_pairing(prover);
  return fact;
}

/* Each row's updates must go to its own part of the data. */
static kiln_batch_fact follow_scatter(kiln_prover *prover, const kiln_node *node) {
  const kiln_value *data = kiln_operand(node, 0);
  const kiln_value *updates = kiln_operand(node, 1);
  kiln_batch_fact written = *kiln_fact_of(prover, updates);
  if (!kiln_has_rows(prover, data) && kiln_has_rows(prover, updates)) refuse_mixing(prover);
  for (int i = kiln_first_index(node); i < node->operands.count; i++) {
    const kiln_value *index = kiln_operand(node, i);
    if (!kiln_has_rows(prover, index)) continue;
    int axis = gather_axis(node, i, kiln_fact_of(prover, index)->axis);
    align(prover, index, axis, updates, &written);
  }
  kiln_batch_fact fact = {kiln_fact_of(prover, data)->axis};
  if (fact.axis == KILN_NO_BATCH_AXIS) return fact;
  const kiln_value *index = kiln_prover_own_rows_index(prover, node);
  if (index != NULL) return (kiln_batch_fact){fact.axis, kiln_fact_of(prover, index)->stride};
  align(prover, data, gather_axis(node, 0, fact.axis), updates, &written);
  return (kiln_batch_fact){fact.axis, written.inner};
}

/* Reshapes */

static const kiln_size *count_after(kiln_prover *prover, const kiln_value *value, int axis) {
  const kiln_size *count = kiln_size_constant(&prover->sizes, 1);
  for (int later = axis + 1; later < kiln_rank(value); later++) {
    count = kiln_size_multiply(count, kiln_prover_extent(prover, value, later));
  }
  return count;
}

/* A reshape keeps the distance from one row to the next, which must fall within the new axis. */
static kiln_batch_fact follow_reshape(kiln_prover *prover, const kiln_node *node) {
  const kiln_value *operand = kiln_operand(node, 0);
  const kiln_value *result = node->results;
  int old_axis = kiln_fact_of(prover, operand)->axis;
  int axis = kiln_prover_find_axis(prover, result);
  if (old_axis == KILN_NO_BATCH_AXIS && axis == KILN_NO_BATCH_AXIS) return (kiln_batch_fact){axis};
  if (old_axis == KILN_NO_BATCH_AXIS) refuse_pairing(prover);
  if (axis == KILN_NO_BATCH_AXIS) kiln_prover_refuse(prover, "fixes the batch size");

  const kiln_size *distance = kiln_size_multiply(kiln_prover_inner(prover, operand),
                                                 count_after(prover, operand, old_axis));
  const kiln_size *inner = kiln_size_exact_quotient(distance, count_after(prover, result, axis));
  const kiln_size *per_row = kiln_prover_per_row(prover, kiln_prover_extent(prover, result, axis));
  if (inner == NULL || kiln_size_exact_quotient(per_row, inner) == NULL) refuse_mixing(prover);
  return (kiln_batch_fact){axis, inner};
}

kiln_batch_fact kiln_prover_follow_rows(kiln_prover *prover, const kiln_node *node) {
  switch (node->op) {
    case KILN_OP_RESHAPE:
      return follow_reshape(prover, node);
    case KILN_OP_SCATTER:
      return follow_scatter(prover, node);
    case KILN_OP_DECIMAL: /* Replicas share the run's vocabulary, so they may only read it. */
      kiln_prover_refuse(prover, "makes strings");
    case KILN_OP_ASSERT: /* It fails for the whole batch exactly if it fails for some part. */
      return (kiln_batch_fact){KILN_NO_BATCH_AXIS};
    default:
      return follow_rule(prover, node);
  }
}
