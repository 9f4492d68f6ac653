/* A pairwise reduction folds the last axis of terms that combine each row of one operand with each
   row of another, as distances do. If that axis is short, adding up a vector's lanes for each
   result costs more than the terms. With the last two axes exchanged, each lane is a result of its
   own, and only the small operands are transposed. */
#include "graph/permutation.h"
#include "graph/primitives.h"
#include "lower/math/accumulator.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/graph_queries.h"

enum {
  FEWEST_RESULTS_IN_A_ROW = 16,
  MOST_TERM_NODES = 32,
};

typedef struct exchange {
  kiln_builder *builder;
  const kiln_value *terms;
  kiln_integers axes;
  kiln_map copies; /* By the original value. */
} exchange;

/* Whether a value is cheap to transpose: that moves none of its elements, or each is read often. */
static bool is_operand(const exchange *state, const kiln_value *value) {
  return kiln_rank(value) == 0 || !kiln_permutation_moves_data(&state->axes, &value->type.shape) ||
         kiln_is_broadcast_widely(value, state->terms);
}

/* A costly term outweighs the adding up of lanes, so it would gain nothing. */
static bool is_pairwise(const exchange *state, const kiln_value *value, int *nodes_left) {
  if (is_operand(state, value)) return true;
  const kiln_node *node = value->node;
  bool is_cheap = kiln_op_has(node->op, KILN_ELEMENTWISE) && !kiln_op_has(node->op, KILN_COSTLY);
  if (!is_cheap || --*nodes_left < 0) return false;
  for (int i = 0; i < node->operands.count; i++) {
    if (!is_pairwise(state, kiln_operand(node, i), nodes_left)) return false;
  }
  return true;
}

static kiln_value *exchanged(exchange *state, kiln_value *value);

static kiln_value *build_exchanged(exchange *state, kiln_value *value) {
  if (is_operand(state, value)) return kiln_transpose(state->builder, value, &state->axes);
  const kiln_node *node = value->node;
  kiln_value_list operands = {0};
  for (int i = 0; i < node->operands.count; i++) {
    kiln_value *operand = exchanged(state, kiln_operand(node, i));
    KILN_APPEND(state->copies.arena, &operands, operand);
  }
  return kiln_build(state->builder, node->op, operands.items, operands.count, node->attributes);
}

static kiln_value *exchanged(exchange *state, kiln_value *value) {
  if (kiln_rank(value) == 0) return value;
  void **copy = kiln_map_slot(&state->copies, &value->id, sizeof value->id);
  if (*copy == NULL) *copy = build_exchanged(state, value);
  return *copy;
}

kiln_value *kiln_prepare_pairwise(kiln_builder *builder, const kiln_node *reduce) {
  kiln_value *terms = kiln_operand(reduce, 0);
  int last = kiln_rank(terms) - 1;
  if (last < 2 || !kiln_integers_equal(&reduce->attributes->axes, &(kiln_integers){1, {last}})) {
    return NULL;
  }
  /* A lane that took more terms would need a wider total. */
  if (kiln_dimension(terms, last)->bounds.high > KILN_MAX_PLAIN_TERMS) return NULL;
  if (kiln_size_guess(kiln_dimension(terms, last - 1)) < FEWEST_RESULTS_IN_A_ROW) return NULL;

  exchange state = {builder, terms, kiln_permutation_identity(last + 1),
                    .copies = {&kiln_builder_module(builder)->scratch}};
  state.axes.items[last - 1] = last;
  state.axes.items[last] = last - 1;
  if (is_operand(&state, terms) || !is_pairwise(&state, terms, &(int){MOST_TERM_NODES})) {
    return NULL;
  }
  kiln_value *folded = kiln_reduce(builder, reduce->attributes->combiner, exchanged(&state, terms),
                                   &(kiln_integers){1, {last - 1}});
  return kiln_reshape(builder, folded, &reduce->results->type.shape);
}
