/* Attention for a few queries, as in decoding, where the time goes into reading the keys and
   values. Each chunk of those serves all the queries, one by one, while it is in cache. */
#include <float.h>
#include <math.h>

#include "base/integer.h"
#include "lower/emit/denormals.h"
#include "lower/emit/element.h"
#include "lower/math/elementwise.h"
#include "lower/strategy/attention_nodes.h"
#include "lower/strategy/graph_queries.h"
#include "lower/templates/attention_common.h"

enum { CHUNK_REGISTERS = 4, MAX_SUMS = 8 };

static const double EVEN_ODDS = 0.5;

typedef struct rows {
  kiln_emitter *emitter;
  kiln_loop_builder *loops;
  const kiln_node *node;
  kiln_attention_stack stack;
  kiln_instruction *scores; /* On the stack, for one query and each key of the chunk. */
  kiln_index first;
  const kiln_size *query_count;
  int64_t width;
  kiln_vector scalar;
  kiln_vector features; /* One register. */
  kiln_vector keys;     /* The whole chunk. */

  /* The chunk and the query in hand. */
  const kiln_size *first_key;
  const kiln_size *key_count;
  const kiln_size *query;
  kiln_index index; /* In the result. */
} rows;

static const kiln_size *fixed(const rows *state, int64_t value) {
  return kiln_fixed_index(state->emitter, value);
}

static kiln_instruction *number(const rows *state, kiln_dtype dtype, double value) {
  return kiln_emit_constant(state->loops, dtype, kiln_scalar_of(dtype, value));
}

static kiln_instruction *zeros(const rows *state, const kiln_vector *vector) {
  return kiln_emit_splat(state->loops, number(state, KILN_F32, 0), vector->lanes);
}

/* Makes the emitter's vector the first `count` lanes of `vector`. */
static void enter(const rows *state, const kiln_vector *vector, const kiln_size *count) {
  kiln_emitter *emitter = state->emitter;
  emitter->vector = *vector;
  if (count->bounds.low >= vector->lanes) return;
  kiln_instruction *is_real = kiln_emit_less(emitter, vector->lane, count);
  emitter->vector.mask = kiln_emit_splat(state->loops, is_real, vector->lanes);
}

/* Enters the register of features from `first` on, and returns their positions. */
static const kiln_size *enter_features(const rows *state, int64_t first, int64_t feature_count) {
  enter(state, &state->features, fixed(state, feature_count - first));
  return kiln_size_plus(state->features.lane, first);
}

/* Enters the chunk's keys, and returns their positions. */
static const kiln_size *enter_keys(const rows *state) {
  enter(state, &state->keys, state->key_count);
  return kiln_size_add(state->first_key, state->keys.lane);
}

/* An element of a matrix of the query's head. Lanes that are masked off get `filler`. */
static kiln_instruction *element_at(const rows *state, const kiln_value *value,
                                    const kiln_size *row, const kiln_size *column, double filler) {
  kiln_index index = state->index;
  index.sizes[index.rank - 2] = row;
  index.sizes[index.rank - 1] = column;
  const kiln_vector *vector = &state->emitter->vector;
  kiln_instruction *element =
      kiln_emit_splat(state->loops, kiln_element(state->emitter, value, &index), vector->lanes);
  if (vector->mask == NULL) return element;
  return kiln_emit_select(state->loops, vector->mask, element, number(state, KILN_F32, filler));
}

static kiln_instruction *query_element(const rows *state, const kiln_value *value,
                                       const kiln_size *column, double filler) {
  return element_at(state, value, state->index.sizes[state->index.rank - 2], column, filler);
}

static kiln_counted_loop open_count(const rows *state, const kiln_size *count,
                                    kiln_instruction **carried, int carried_count) {
  return kiln_open_loop(state->emitter, fixed(state, 0), count,
                        (kiln_loop_values){carried, carried_count});
}

/* Queries are counted through one head after another. */
static kiln_counted_loop open_queries(rows *state) {
  kiln_emitter *emitter = state->emitter;
  emitter->vector = state->scalar;
  kiln_counted_loop queries = open_count(state, state->query_count, NULL, 0);
  kiln_shape shape = kiln_index_shape(emitter, &state->node->results[0].type.shape);
  int row_axis = shape.rank - 2;
  state->query = queries.counter;
  state->index = state->first;
  kiln_unflatten(emitter, &shape, (int)kiln_larger(row_axis - 1, 0), row_axis + 1, queries.counter,
                 &state->index);
  if (row_axis > 0) {
    state->index.sizes[row_axis - 1] =
        kiln_size_add(state->index.sizes[row_axis - 1], state->first.sizes[row_axis - 1]);
  }
  return queries;
}

static const kiln_size *total_slot(const rows *state, const kiln_size *column) {
  return kiln_size_add(kiln_size_times(state->query, state->width + 1), column);
}

/* Products with the keys */

static void multiply_along_features(const rows *state) {
  kiln_emitter *emitter = state->emitter;
  int64_t depth = kiln_feature_count(state->node, KILN_QUERIES);
  kiln_counted_loop keys = open_count(state, state->key_count, NULL, 0);
  const kiln_size *key = kiln_size_add(state->first_key, keys.counter);
  kiln_instruction *sum = zeros(state, &state->features);
  for (int64_t first = 0; first < depth; first += state->features.lanes) {
    const kiln_size *feature = enter_features(state, first, depth);
    kiln_instruction *query =
        query_element(state, kiln_operand(state->node, KILN_QUERIES), feature, 0);
    emitter->lookahead = fixed(state, depth * state->keys.lanes);
    sum = kiln_emit_fma(state->loops,
                        element_at(state, kiln_operand(state->node, KILN_KEYS), feature, key, 0),
                        query, sum);
    emitter->lookahead = NULL;
  }
  emitter->vector = state->scalar;
  kiln_store(emitter, state->scores, KILN_F32, keys.counter,
             kiln_emit_fold_lanes(state->loops, KILN_OP_ADD, sum, 1));
  kiln_close_loop(emitter, &keys);
}

static kiln_instruction *multiply_along_keys(const rows *state) {
  const kiln_size *keys = enter_keys(state);
  kiln_instruction *sum = zeros(state, &state->keys);
  kiln_counted_loop features =
      open_count(state, fixed(state, kiln_feature_count(state->node, KILN_QUERIES)), &sum, 1);
  kiln_instruction *query =
      query_element(state, kiln_operand(state->node, KILN_QUERIES), features.counter, 0);
  sum = kiln_emit_fma(
      state->loops,
      element_at(state, kiln_operand(state->node, KILN_KEYS), features.counter, keys, 0), query,
      sum);
  kiln_close_loop(state->emitter, &features);
  return sum;
}

/* A lane for each key. Vectors run along whichever axis of the keys is dense. */
static kiln_instruction *multiply_keys(const rows *state) {
  if (kiln_has_adjacent_columns(kiln_operand(state->node, KILN_KEYS)))
    return multiply_along_keys(state);
  multiply_along_features(state);
  enter_keys(state);
  return kiln_load(state->emitter, state->scores, KILN_F32, state->keys.lane);
}

/* Products with the values */

static void sum_columns(const rows *state, int64_t first, kiln_instruction *decay) {
  kiln_emitter *emitter = state->emitter;
  int64_t lanes = state->features.lanes;
  int count = (int)kiln_smaller(kiln_ceil_divide(state->width - first, lanes), MAX_SUMS);
  kiln_instruction *sums[MAX_SUMS];
  for (int i = 0; i < count; i++) {
    sums[i] = zeros(state, &state->features);
  }
  emitter->vector = state->scalar;
  kiln_counted_loop keys = open_count(state, state->key_count, sums, count);
  kiln_instruction *weight = kiln_load(emitter, state->scores, KILN_F32, keys.counter);
  const kiln_size *key = kiln_size_add(state->first_key, keys.counter);
  emitter->lookahead = fixed(state, state->width * state->keys.lanes);
  for (int i = 0; i < count; i++) {
    const kiln_size *columns = enter_features(state, first + i * lanes, state->width);
    sums[i] = kiln_emit_fma(
        state->loops, element_at(state, kiln_operand(state->node, KILN_VALUES), key, columns, 0),
        weight, sums[i]);
  }
  emitter->lookahead = NULL;
  kiln_close_loop(emitter, &keys);
  for (int i = 0; i < count; i++) {
    const kiln_size *columns = enter_features(state, first + i * lanes, state->width);
    kiln_add_to_totals(emitter, &state->stack, total_slot(state, columns), decay, sums[i]);
  }
}

/* One query and one chunk */

static void attend_to_chunk(const rows *state, kiln_instruction *old_peak) {
  kiln_emitter *emitter = state->emitter;
  kiln_loop_builder *loops = state->loops;
  kiln_open_products(emitter);
  emitter->stand_in_element = multiply_keys(state);
  kiln_instruction *scores =
      query_element(state, kiln_attention_scores(state->node), enter_keys(state), -INFINITY);
  kiln_instruction *peak = kiln_emit_machine_min_max(
      loops, KILN_OP_MAX, old_peak, kiln_emit_fold_lanes(loops, KILN_OP_MAX, scores, 1));
  kiln_instruction *weights = kiln_emit_weights(emitter, scores, peak);
  emitter->vector = state->keys;
  kiln_store(emitter, state->scores, KILN_F32, state->keys.lane, weights);

  emitter->vector = state->scalar;
  kiln_store(emitter, state->stack.peaks, KILN_F32, state->query, peak);
  kiln_instruction *decay =
      kiln_emit_cast(loops, kiln_emit_weights(emitter, old_peak, peak), KILN_F64);
  kiln_add_to_totals(emitter, &state->stack, total_slot(state, fixed(state, state->width)), decay,
                     kiln_emit_fold_lanes(loops, KILN_OP_ADD, weights, 1));
  for (int64_t first = 0; first < state->width;
       first += (int64_t)MAX_SUMS * state->features.lanes) {
    sum_columns(state, first, decay);
  }
  kiln_close_products(emitter);
}

static void attend_unless_masked(const rows *state) {
  kiln_loop_builder *loops = state->loops;
  kiln_instruction *peak = kiln_load(state->emitter, state->stack.peaks, KILN_F32, state->query);
  const kiln_value *mask = kiln_attention_mask(state->node);
  if (kiln_literal(mask) != NULL) {
    attend_to_chunk(state, peak);
    return;
  }
  kiln_instruction *limit = kiln_emit_immediate(loops, KILN_OP_SUB, peak, KILN_MASKED_DISTANCE);
  kiln_instruction *are_masked = kiln_emit(
      loops, KILN_OP_LESS, query_element(state, mask, enter_keys(state), -INFINITY), limit);
  kiln_open_if(loops, kiln_emit_unary(loops, KILN_OP_NOT, kiln_emit_all(loops, are_masked)),
               EVEN_ODDS);
  attend_to_chunk(state, peak);
  kiln_close_if(loops, NULL);
}

/* All queries and all chunks */

static void start_queries(rows *state) {
  kiln_emitter *emitter = state->emitter;
  kiln_counted_loop queries = open_queries(state);
  kiln_store(emitter, state->stack.peaks, KILN_F32, state->query,
             number(state, KILN_F32, -FLT_MAX));
  kiln_sweep columns = {fixed(state, 0), fixed(state, state->width + 1), state->features.lanes};
  while (kiln_sweep_next(emitter, &columns)) {
    kiln_store(emitter, state->stack.totals, KILN_F64, total_slot(state, columns.position),
               number(state, KILN_F64, 0));
  }
  kiln_close_loop(emitter, &queries);
}

static void store_records(rows *state, const kiln_size *part) {
  kiln_emitter *emitter = state->emitter;
  kiln_counted_loop queries = open_queries(state);
  const kiln_size **position = &state->index.sizes[state->index.rank - 1];
  const kiln_size *record = kiln_size_times(part, kiln_part_record_length(state->node));
  kiln_sweep columns = {fixed(state, 0), fixed(state, state->width + 1), state->features.lanes};
  while (kiln_sweep_next(emitter, &columns)) {
    *position = kiln_size_add(record, columns.position);
    kiln_store_other_root(
        emitter, state->node->results, &state->index,
        kiln_load(emitter, state->stack.totals, KILN_F64, total_slot(state, columns.position)));
  }
  kiln_instruction *peak = kiln_load(emitter, state->stack.peaks, KILN_F32, state->query);
  *position = kiln_size_plus(record, state->width + KILN_PART_PEAK);
  kiln_store_other_root(emitter, state->node->results, &state->index,
                        kiln_emit_cast(state->loops, peak, KILN_F64));
  kiln_close_loop(emitter, &queries);
}

void kiln_emit_attention_rows(kiln_emitter *emitter, const kiln_attention_stack *stack,
                              const kiln_index *first, const kiln_size *head_count,
                              const kiln_size *part) {
  const kiln_node *node = emitter->stage->anchor;
  int lanes = kiln_float_lanes(emitter->loops->target);
  int chunk_keys = CHUNK_REGISTERS * lanes;
  const kiln_size *rows_in_head =
      kiln_index_of_size(emitter, kiln_dimension(node->results, first->rank - 2));
  rows state = {emitter,
                emitter->loops,
                node,
                *stack,
                .first = *first,
                .query_count = kiln_size_multiply(head_count, rows_in_head),
                .width = kiln_feature_count(node, KILN_VALUES),
                .scalar = emitter->vector};
  state.scores =
      kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL, chunk_keys * (int64_t)sizeof(float));
  state.features = kiln_whole_vector(emitter, lanes);
  state.keys = kiln_whole_vector(emitter, chunk_keys);

  start_queries(&state);
  const kiln_size *key_count = kiln_index_of_size(emitter, kiln_key_count(node));
  const kiln_size *skipped = kiln_size_times(part, KILN_KEYS_IN_PART);
  const kiln_size *own_keys = kiln_chunk_length(emitter, key_count, skipped, KILN_KEYS_IN_PART);
  kiln_counted_loop chunks = open_count(&state, kiln_size_ceil_over(own_keys, chunk_keys), NULL, 0);
  state.first_key = kiln_size_add(skipped, kiln_size_times(chunks.counter, chunk_keys));
  state.key_count = kiln_chunk_length(emitter, key_count, state.first_key, chunk_keys);
  kiln_counted_loop queries = open_queries(&state);
  attend_unless_masked(&state);
  kiln_close_loop(emitter, &queries);
  kiln_close_loop(emitter, &chunks);
  store_records(&state, part);
}
