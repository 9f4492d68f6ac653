/* Follows the batch through sizes, through the nodes of a function, and in and out of regions. */
#include "graph/batch/prover.h"

const char *kiln_describe_refusal(kiln_arena *arena, const kiln_node *node, const char *predicate) {
  const char *subject = kiln_op_name(node->op);
  if (node->op == KILN_OP_INPUT) {
    subject = kiln_format(arena, "input \"%s\"", node->attributes->name);
  } else {
    subject = kiln_origins_text(arena, node->provenance.origins, subject);
  }
  return kiln_format(arena, "%s %s", subject, predicate);
}

_Noreturn void kiln_prover_refuse(kiln_prover *prover, const char *predicate) {
  kiln_raise(KILN_UNSUPPORTED, "%s", kiln_describe_refusal(prover->arena, prover->node, predicate));
}

/* Sizes */

static void translate_symbol(void *context, int symbol) {
  kiln_prover *prover = context;
  if (prover->symbols[symbol] != NULL) return;
  kiln_bounds bounds = prover->module_sizes->symbols.items[symbol]->bounds;
  prover->symbols[symbol] = kiln_size_symbol(&prover->sizes, NULL, bounds.low, bounds.high);
}

const kiln_size *kiln_prover_size(kiln_prover *prover, const kiln_size *size) {
  void **slot = kiln_map_slot(&prover->translations, &size->id, sizeof size->id);
  if (*slot == NULL) {
    kiln_size_visit_symbols(size, translate_symbol, prover);
    *slot = (void *)kiln_size_substitute(&prover->sizes, size, prover->symbols);
  }
  return *slot;
}

bool kiln_prover_mentions_batch(kiln_prover *prover, const kiln_size *size) {
  return kiln_size_mentions(kiln_prover_size(prover, size), prover->batch);
}

const kiln_size *kiln_prover_per_row(kiln_prover *prover, const kiln_size *size) {
  const kiln_size *slope = kiln_size_slope(size, prover->batch);
  return slope != NULL && kiln_size_multiply(slope, prover->batch) == size ? slope : NULL;
}

int kiln_prover_find_axis(kiln_prover *prover, const kiln_value *value) {
  int found = KILN_NO_BATCH_AXIS;
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    if (!kiln_prover_mentions_batch(prover, kiln_dimension(value, axis))) continue;
    if (found != KILN_NO_BATCH_AXIS) kiln_prover_refuse(prover, "has the batch on two axes");
    if (kiln_prover_per_row(prover, kiln_prover_extent(prover, value, axis)) == NULL) {
      const char *size = kiln_size_text(prover->arena, kiln_dimension(value, axis));
      kiln_prover_refuse(prover, kiln_format(prover->arena, "gives an axis the size %s", size));
    }
    found = axis;
  }
  return found;
}

const kiln_size *kiln_prover_inner(kiln_prover *prover, const kiln_value *value) {
  const kiln_batch_fact *fact = kiln_fact_of(prover, value);
  if (fact->inner != NULL || fact->axis == KILN_NO_BATCH_AXIS) return fact->inner;
  return kiln_prover_per_row(prover, kiln_prover_extent(prover, value, fact->axis));
}

static void expect_without_batch(kiln_prover *prover, const kiln_size *const *sizes, int count) {
  for (int i = 0; i < count; i++) {
    if (!kiln_prover_mentions_batch(prover, sizes[i])) continue;
    kiln_prover_refuse(prover, "computes with the batch size");
  }
}

/* Control flow. Its conditions are scalars, hence shared, so every part goes the same way. */

static _Noreturn void refuse_change(kiln_prover *prover) {
  kiln_prover_refuse(prover, "does not keep the batch in one place on every path");
}

/* `to` may bind a new name for the batch axis. Other values may be passed to it too. */
static void pass(kiln_prover *prover, const kiln_value *from, const kiln_value *to) {
  const kiln_batch_fact *given = kiln_fact_of(prover, from);
  if (given->stride != NULL) kiln_prover_refuse(prover, "uses each row's position in the batch");
  if (given->axis != KILN_NO_BATCH_AXIS) {
    const kiln_size *extent = kiln_prover_extent(prover, from, given->axis);
    int symbol = kiln_size_as_symbol(kiln_dimension(to, given->axis));
    if (symbol >= 0 && prover->symbols[symbol] == NULL) prover->symbols[symbol] = extent;
    if (kiln_prover_extent(prover, to, given->axis) != extent) refuse_change(prover);
  }
  if (kiln_prover_find_axis(prover, to) != given->axis) refuse_change(prover);
  kiln_batch_fact *taken = kiln_fact_of(prover, to);
  if (taken->inner == NULL) {
    *taken = (kiln_batch_fact){given->axis, kiln_prover_inner(prover, from)};
  } else if (given->inner != NULL && given->inner != taken->inner) {
    refuse_change(prover);
  }
}

static void follow_region(kiln_prover *prover, const kiln_node *node, const kiln_function *region) {
  for (int i = 0; i < region->inputs.count; i++) {
    pass(prover, kiln_operand(node, i + 1), region->inputs.items[i]);
  }
  kiln_prover_follow(prover, region);
  prover->node = node;
  bool is_loop = node->op == KILN_OP_WHILE;
  for (int i = 0; i < node->result_count; i++) {
    const kiln_value *output = region->outputs.items[is_loop ? i + 1 : i];
    pass(prover, output, &node->results[i]);
    if (!is_loop) continue;
    pass(prover, output, region->inputs.items[i]);
    pass(prover, kiln_operand(node, i + 1), &node->results[i]);
  }
}

static void follow_merge(kiln_prover *prover, const kiln_node *node) {
  for (int i = 0; i < node->operands.count; i++) {
    pass(prover, kiln_operand(node, i), node->results);
  }
  kiln_fact_of(prover, &node->results[1])->axis = KILN_NO_BATCH_AXIS;
}

/* Nodes */

static void follow_plain(kiln_prover *prover, const kiln_node *node) {
  const kiln_attributes *attributes = node->attributes;
  expect_without_batch(prover, attributes->elements.items, attributes->elements.count);
  expect_without_batch(prover, attributes->offsets.sizes, attributes->offsets.rank);
  kiln_batch_fact fact = kiln_prover_follow_rows(prover, node);
  kiln_prover_follow_positions(prover, node, &fact);
  for (int i = 0; i < node->result_count; i++) {
    if (kiln_prover_find_axis(prover, &node->results[i]) != fact.axis) {
      kiln_prover_refuse(prover, "has results with different batches");
    }
    *kiln_fact_of(prover, &node->results[i]) = fact;
  }
}

void kiln_prover_follow(kiln_prover *prover, const kiln_function *function) {
  KILN_APPEND(prover->arena, &prover->functions, function);
  for (int i = 0; i < function->nodes.count; i++) {
    const kiln_node *node = prover->node = function->nodes.items[i];
    if (node->op == KILN_OP_INPUT) continue;
    for (int j = 0; j < node->regions.count; j++) {
      follow_region(prover, node, node->regions.items[j]);
    }
    if (node->op == KILN_OP_MERGE) {
      follow_merge(prover, node);
    } else if (node->regions.count == 0) {
      follow_plain(prover, node);
    }
  }
}
