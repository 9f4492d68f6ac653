/* A pairwise reduction folds the last axis of terms that combine each row of one operand with each
   row of another, as distances do. If that axis is short, adding up a vector's lanes for each
   result costs more than the terms. With the last two axes exchanged, each lane is a result of its
   own, and only the small operands are transposed. */
#include "graph/permutation.h"
#include "graph/primitives.h"
#include "lower/math/accumulator.h"
#include "lower/prepare/prepare.h"

enum {
  FEWEST_RESULTS_IN_A_ROW = 16,
  MOST_TERM_NODES = 32,
  FEWEST_READS = 8, /* Of each element of an operand that is transposed. */
  MOST_SMALL_ELEMENTS = 1 << 14,
  LINE_ELEMENTS = 16, /* The floats in a cache line. */
};

typedef struct exchange {
  kiln_builder *builder;
  const kiln_value *terms;
  kiln_integers axes;
  kiln_map copies; /* By the original value. */
} exchange;

static bool is_read_often(const exchange *state, const kiln_value *value) {
  const kiln_size *count = kiln_shape_count(kiln_builder_sizes(state->builder), &value->type.shape);
  /* On a single example, the copy of a large operand would be most of the work. */
  bool is_small = count->bounds.high <= MOST_SMALL_ELEMENTS;
  double reads = 1;
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    if (!kiln_size_is(kiln_dimension(value, axis), 1)) continue;
    const kiln_size *extent = kiln_dimension(state->terms, axis);
    reads *= (double)(is_small ? kiln_size_guess(extent) : kiln_batch_guess(extent));
  }
  return reads >= FEWEST_READS;
}

static bool needs_copy(const exchange *state, const kiln_value *value) {
  return kiln_rank(value) > 0 && kiln_permutation_moves_data(&state->axes, &value->type.shape);
}

/* Whether a value is transposed as it is, and not computed again from transposed operands. */
static bool is_operand(const exchange *state, const kiln_value *value) {
  return !needs_copy(state, value) || is_read_often(state, value);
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

/* The same matrix, stored with an odd number of cache lines from one row to the next. Rows that lie
   a power of two apart would share a set of the cache. */
static kiln_value *with_padded_rows(kiln_builder *builder, kiln_value *matrix) {
  int last = kiln_rank(matrix) - 1;
  const kiln_size *width = kiln_dimension(matrix, last);
  const kiln_size *line = kiln_fixed_size(builder, LINE_ELEMENTS);
  const kiln_size *gap =
      kiln_size_modulo(kiln_size_subtract(line, width), kiln_size_times(line, 2));
  kiln_shape shape = matrix->type.shape;
  shape.sizes[last] = kiln_size_add(width, gap);
  kiln_shape none = kiln_zero_sizes(builder, last + 1);
  kiln_value *padded =
      kiln_pad(builder, matrix, kiln_number_like(builder, matrix, 0), &none, &shape);
  return kiln_slice_axis(builder, padded, last, none.sizes[last], width, 1);
}

static kiln_value *exchanged(exchange *state, kiln_value *value);

static kiln_value *build_exchanged(exchange *state, kiln_value *value) {
  if (is_operand(state, value)) {
    kiln_value *transposed = kiln_transpose(state->builder, value, &state->axes);
    return needs_copy(state, value) ? with_padded_rows(state->builder, transposed) : transposed;
  }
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
  int nodes_left = MOST_TERM_NODES;
  if (is_operand(&state, terms) || !is_pairwise(&state, terms, &nodes_left)) return NULL;
  kiln_value *folded = kiln_reduce(builder, reduce->attributes->combiner, exchanged(&state, terms),
                                   &(kiln_integers){1, {last - 1}});
  return kiln_reshape(builder, folded, &reduce->results->type.shape);
}
