/* Attention for a tile of queries, which are the lanes of a vector. The elements of a key or a
   value are then scalars, which can be read from any layout without packing, and the softmax needs
   nothing across lanes. Each row of a buffer on the stack has an element for each lane. */
#include <float.h>

#include "base/integer.h"
#include "lower/emit/denormals.h"
#include "lower/emit/element.h"
#include "lower/emit/sheets.h"
#include "lower/math/elementwise.h"
#include "lower/strategy/attention_nodes.h"
#include "lower/templates/attention_common.h"

enum {
  CHUNK_KEYS = 96, /* A multiple of each microkernel's height. */
  MAX_HEIGHT = 8,
};

static const double EVEN_ODDS = 0.5;

typedef struct tile {
  kiln_emitter *emitter;
  kiln_loop_builder *loops;
  const kiln_node *node;
  kiln_attention_stack stack;
  kiln_instruction *queries; /* On the stack, with a row for each feature. */
  kiln_instruction *scores;  /* Likewise for each key of the chunk. */
  kiln_instruction *results; /* Likewise for each feature. It takes the place of the queries. */
  kiln_instruction *widened; /* Or NULL: see widen_chunk. */
  kiln_index first;          /* Of the first query, in the result. */
  const kiln_size *row_count;
  kiln_vector vector;
  kiln_instruction *is_real; /* Which lanes have a query. */
  int height;                /* How many vectors a microkernel sums at once. */
  int64_t depth;
  int64_t width;
  const kiln_size *first_key; /* Of the chunk in hand. */
  const kiln_size *key_count;
} tile;

/* Indices and the stack */

static const kiln_size *fixed(const tile *state, int64_t value) {
  return kiln_fixed_index(state->emitter, value);
}

static kiln_counted_loop open_count(const tile *state, const kiln_size *count,
                                    kiln_instruction **carried, int carried_count) {
  return kiln_open_loop(state->emitter, fixed(state, 0), count,
                        (kiln_loop_values){carried, carried_count});
}

static const kiln_size *slot(const tile *state, const kiln_size *row, const kiln_size *lane) {
  return kiln_size_add(kiln_size_times(row, state->vector.lanes), lane);
}

static kiln_instruction *load_row(const tile *state, kiln_instruction *buffer, kiln_dtype dtype,
                                  const kiln_size *row) {
  return kiln_load(state->emitter, buffer, dtype, slot(state, row, state->vector.lane));
}

static void store_row(const tile *state, kiln_instruction *buffer, const kiln_size *row,
                      kiln_instruction *value) {
  kiln_store(state->emitter, buffer, value->dtype, slot(state, row, state->vector.lane), value);
}

static kiln_instruction *filled(const tile *state, kiln_dtype dtype, double number) {
  kiln_instruction *scalar = kiln_emit_constant(state->loops, dtype, kiln_scalar_of(dtype, number));
  return kiln_emit_splat(state->loops, scalar, state->vector.lanes);
}

static void clear_rows(const tile *state, kiln_instruction *buffer, kiln_dtype dtype,
                       int64_t count) {
  kiln_counted_loop rows = open_count(state, fixed(state, count), NULL, 0);
  store_row(state, buffer, rows.counter, filled(state, dtype, 0));
  kiln_close_loop(state->emitter, &rows);
}

/* In the queries, the scores or the result, for the query in a lane. */
static kiln_index query_index(const tile *state, const kiln_size *lane, const kiln_size *column) {
  kiln_index index = state->first;
  index.sizes[index.rank - 2] = kiln_size_add(index.sizes[index.rank - 2], lane);
  index.sizes[index.rank - 1] = column;
  return index;
}

/* An element of the keys or the values. */
static kiln_instruction *read_element(const tile *state, int position, const kiln_size *key,
                                      const kiln_size *feature) {
  kiln_index index = state->first;
  index.sizes[index.rank - 2] = position == KILN_KEYS ? feature : key;
  index.sizes[index.rank - 1] = position == KILN_KEYS ? key : feature;
  return kiln_element(state->emitter, kiln_operand(state->node, position), &index);
}

static const kiln_size *widened_slot(const tile *state, int position, const kiln_size *key,
                                     const kiln_size *feature) {
  const kiln_size *own_key = kiln_size_subtract(key, state->first_key);
  int64_t feature_count = position == KILN_KEYS ? state->depth : state->width;
  return kiln_size_add(kiln_size_times(own_key, feature_count), feature);
}

/* Converting each scalar would take longer than multiplying it. So a chunk of 16-bit keys or values
   is first converted onto the stack, a vector at a time. */
static void widen_chunk(const tile *state, int position, int64_t feature_count) {
  kiln_emitter *emitter = state->emitter;
  if (state->widened == NULL) return;
  kiln_counted_loop keys = open_count(state, state->key_count, NULL, 0);
  const kiln_size *key = kiln_size_add(state->first_key, keys.counter);
  kiln_sweep features = {fixed(state, 0), fixed(state, feature_count), state->vector.lanes};
  while (kiln_sweep_next(emitter, &features)) {
    kiln_store(emitter, state->widened, KILN_F32,
               widened_slot(state, position, key, features.position),
               read_element(state, position, key, features.position));
  }
  kiln_close_loop(emitter, &keys);
}

/* An element of the chunk's keys or values, in every lane. */
static kiln_instruction *shared_element(const tile *state, int position, const kiln_size *key,
                                        const kiln_size *feature) {
  kiln_instruction *element = state->widened == NULL
                                  ? read_element(state, position, key, feature)
                                  : kiln_load(state->emitter, state->widened, KILN_F32,
                                              widened_slot(state, position, key, feature));
  return kiln_emit_splat(state->loops, element, state->vector.lanes);
}

/* One of the node's expressions, for a key of the chunk. */
static kiln_instruction *evaluate(const tile *state, const kiln_value *expression,
                                  const kiln_size *key) {
  kiln_index index = query_index(state, state->vector.lane, kiln_size_add(state->first_key, key));
  state->emitter->vector.mask = state->is_real;
  kiln_instruction *element = kiln_element(state->emitter, expression, &index);
  state->emitter->vector.mask = NULL;
  return kiln_emit_splat(state->loops, element, state->vector.lanes);
}

/* The start and the end of a tile */

/* The last query stands in for the lanes that have none. */
static void transpose_queries(const tile *state) {
  kiln_emitter *emitter = state->emitter;
  int side = kiln_sheet_side(state->loops->target);
  const kiln_size *depth = fixed(state, state->depth);
  kiln_counted_loop across = open_count(state, fixed(state, state->vector.lanes / side), NULL, 0);
  kiln_counted_loop down = open_count(state, kiln_size_ceil_over(depth, side), NULL, 0);
  const kiln_size *first_feature = kiln_start_of_sheet(emitter, down.counter, depth);
  kiln_sheet place = kiln_enter_sheet(emitter);
  const kiln_size *feature = kiln_size_add(first_feature, place.row);
  const kiln_size *lane = kiln_size_add(kiln_size_times(across.counter, side), place.column);
  const kiln_size *query = kiln_size_min(lane, kiln_size_plus(state->row_count, -1));
  kiln_index index = query_index(state, query, feature);
  kiln_store(emitter, state->queries, KILN_F32, slot(state, feature, lane),
             kiln_element(emitter, kiln_operand(state->node, KILN_QUERIES), &index));
  emitter->vector = state->vector;
  kiln_close_loop(emitter, &down);
  kiln_close_loop(emitter, &across);
}

static void start_tile(const tile *state) {
  store_row(state, state->stack.peaks, fixed(state, 0), filled(state, KILN_F32, -FLT_MAX));
  clear_rows(state, state->stack.totals, KILN_F64, state->width + 1);
  transpose_queries(state);
}

static void finish_result(const tile *state, const kiln_size *query, const kiln_size *feature) {
  kiln_index index = query_index(state, query, feature);
  kiln_finish_element(
      state->emitter, &index,
      kiln_load(state->emitter, state->results, KILN_F32, slot(state, feature, query)));
}

/* Takes whole sheets of queries, and then those that are left one by one. */
static void transpose_results(const tile *state) {
  kiln_emitter *emitter = state->emitter;
  int side = kiln_sheet_side(state->loops->target);
  const kiln_size *width = fixed(state, state->width);
  const kiln_size *sheet_count = kiln_size_floor_over(state->row_count, side);
  kiln_counted_loop down = open_count(state, sheet_count, NULL, 0);
  kiln_counted_loop across = open_count(state, kiln_size_ceil_over(width, side), NULL, 0);
  const kiln_size *first_feature = kiln_start_of_sheet(emitter, across.counter, width);
  kiln_sheet place = kiln_enter_sheet(emitter);
  finish_result(state, kiln_size_add(kiln_size_times(down.counter, side), place.row),
                kiln_size_add(first_feature, place.column));
  emitter->vector = state->vector;
  kiln_close_loop(emitter, &across);
  kiln_close_loop(emitter, &down);
  if (kiln_size_is_multiple(state->row_count, side)) return;

  kiln_counted_loop rows = kiln_open_loop(emitter, kiln_size_times(sheet_count, side),
                                          state->row_count, (kiln_loop_values){0});
  kiln_sweep features = {fixed(state, 0), width, side};
  while (kiln_sweep_next(emitter, &features)) {
    finish_result(state, rows.counter, features.position);
  }
  kiln_close_loop(emitter, &rows);
}

static void finish_tile(const tile *state) {
  kiln_emitter *emitter = state->emitter;
  kiln_instruction *totals = state->stack.totals;
  kiln_instruction *sum = load_row(state, totals, KILN_F64, fixed(state, state->width));
  kiln_instruction *factor = kiln_emit_normalizer(emitter, sum);
  kiln_counted_loop columns = open_count(state, fixed(state, state->width), NULL, 0);
  kiln_instruction *total = load_row(state, totals, KILN_F64, columns.counter);
  kiln_instruction *result = kiln_emit_normalized(emitter, total, factor);
  store_row(state, state->results, columns.counter, kiln_emit_cast(state->loops, result, KILN_F32));
  kiln_close_loop(emitter, &columns);
  transpose_results(state);
}

/* A chunk of keys */

/* Past the chunk's end, a microkernel repeats its last key. */
static void multiply_keys(const tile *state) {
  kiln_emitter *emitter = state->emitter;
  kiln_counted_loop groups =
      open_count(state, kiln_size_ceil_over(state->key_count, state->height), NULL, 0);
  const kiln_size *first = kiln_size_times(groups.counter, state->height);
  const kiln_size *limit = kiln_index_of_size(emitter, kiln_key_count(state->node));
  const kiln_size *keys[MAX_HEIGHT];
  kiln_instruction *sums[MAX_HEIGHT];
  for (int i = 0; i < state->height; i++) {
    const kiln_size *key = kiln_size_add(state->first_key, kiln_size_plus(first, i));
    keys[i] = kiln_index_symbol(emitter, kiln_size_min(key, kiln_size_plus(limit, -1)), limit);
    sums[i] = filled(state, KILN_F32, 0);
  }
  kiln_counted_loop features = open_count(state, fixed(state, state->depth), sums, state->height);
  kiln_instruction *queries = load_row(state, state->queries, KILN_F32, features.counter);
  for (int i = 0; i < state->height; i++) {
    sums[i] =
        kiln_emit_fma(state->loops, shared_element(state, KILN_KEYS, keys[i], features.counter),
                      queries, sums[i]);
  }
  kiln_close_loop(emitter, &features);
  for (int i = 0; i < state->height; i++) {
    store_row(state, state->scores, kiln_size_plus(first, i), sums[i]);
  }
  kiln_close_loop(emitter, &groups);
}

/* Turns the products into scores, and returns the new peaks. Those ignore NaN, which reaches the
   result through its own weight. */
static kiln_instruction *score_products(const tile *state, kiln_instruction *peaks) {
  kiln_counted_loop keys = open_count(state, state->key_count, &peaks, 1);
  state->emitter->stand_in_element = load_row(state, state->scores, KILN_F32, keys.counter);
  kiln_instruction *scores = evaluate(state, kiln_attention_scores(state->node), keys.counter);
  store_row(state, state->scores, keys.counter, scores);
  peaks = kiln_emit_machine_min_max(state->loops, KILN_OP_MAX, peaks, scores);
  kiln_close_loop(state->emitter, &keys);
  return peaks;
}

/* Turns the scores into weights, and returns their sum. */
static kiln_instruction *weigh_scores(const tile *state, kiln_instruction *peaks) {
  kiln_instruction *sum = filled(state, KILN_F32, 0);
  kiln_counted_loop keys = open_count(state, state->key_count, &sum, 1);
  kiln_instruction *scores = load_row(state, state->scores, KILN_F32, keys.counter);
  kiln_instruction *weights = kiln_emit_weights(state->emitter, scores, peaks);
  store_row(state, state->scores, keys.counter, weights);
  sum = kiln_emit(state->loops, KILN_OP_ADD, sum, weights);
  kiln_close_loop(state->emitter, &keys);
  return sum;
}

static void sum_columns(const tile *state, const kiln_size *first, int count,
                        kiln_instruction *decay) {
  kiln_instruction *sums[MAX_HEIGHT];
  for (int i = 0; i < count; i++) {
    sums[i] = filled(state, KILN_F32, 0);
  }
  kiln_counted_loop keys = open_count(state, state->key_count, sums, count);
  const kiln_size *key = kiln_size_add(state->first_key, keys.counter);
  kiln_instruction *weights = load_row(state, state->scores, KILN_F32, keys.counter);
  for (int i = 0; i < count; i++) {
    kiln_instruction *value = shared_element(state, KILN_VALUES, key, kiln_size_plus(first, i));
    sums[i] = kiln_emit_fma(state->loops, value, weights, sums[i]);
  }
  kiln_close_loop(state->emitter, &keys);
  for (int i = 0; i < count; i++) {
    kiln_add_to_totals(state->emitter, &state->stack,
                       slot(state, kiln_size_plus(first, i), state->vector.lane), decay, sums[i]);
  }
}

static void multiply_values(const tile *state, kiln_instruction *decay) {
  kiln_counted_loop groups = open_count(state, fixed(state, state->width / state->height), NULL, 0);
  sum_columns(state, kiln_size_times(groups.counter, state->height), state->height, decay);
  kiln_close_loop(state->emitter, &groups);
  int left_over = (int)(state->width % state->height);
  if (left_over > 0) sum_columns(state, fixed(state, state->width - left_over), left_over, decay);
}

static void attend_to_chunk(const tile *state, kiln_instruction *old_peaks) {
  kiln_open_products(state->emitter);
  widen_chunk(state, KILN_KEYS, state->depth);
  multiply_keys(state);
  kiln_instruction *peaks = score_products(state, old_peaks);
  store_row(state, state->stack.peaks, fixed(state, 0), peaks);
  kiln_instruction *decay =
      kiln_emit_cast(state->loops, kiln_emit_weights(state->emitter, old_peaks, peaks), KILN_F64);
  kiln_instruction *sum = weigh_scores(state, peaks);
  kiln_add_to_totals(state->emitter, &state->stack,
                     slot(state, fixed(state, state->width), state->vector.lane), decay, sum);
  widen_chunk(state, KILN_VALUES, state->width);
  multiply_values(state, decay);
  kiln_close_products(state->emitter);
}

/* Skipping */

static kiln_instruction *is_masked(const tile *state, const kiln_size *key,
                                   kiln_instruction *limits) {
  return kiln_emit(state->loops, KILN_OP_LESS,
                   evaluate(state, kiln_attention_mask(state->node), key), limits);
}

static kiln_instruction *holds_for_all_queries(const tile *state, kiln_instruction *condition) {
  kiln_instruction *is_spare = kiln_emit_unary(state->loops, KILN_OP_NOT, state->is_real);
  return kiln_emit_all(state->loops, kiln_emit(state->loops, KILN_OP_OR, condition, is_spare));
}

/* Whether the mask hides the whole chunk from all queries. Its first key often shows that it does
   not. */
static kiln_instruction *is_chunk_masked(const tile *state, kiln_instruction *peaks) {
  kiln_loop_builder *loops = state->loops;
  kiln_instruction *limits = kiln_emit_immediate(loops, KILN_OP_SUB, peaks, KILN_MASKED_DISTANCE);
  kiln_instruction *are_masked = is_masked(state, fixed(state, 0), limits);
  kiln_open_if(loops, holds_for_all_queries(state, are_masked), EVEN_ODDS);
  kiln_counted_loop keys = open_count(state, state->key_count, &are_masked, 1);
  are_masked = kiln_emit(loops, KILN_OP_AND, are_masked, is_masked(state, keys.counter, limits));
  kiln_close_loop(state->emitter, &keys);
  kiln_open_else(loops, holds_for_all_queries(state, are_masked));
  return kiln_close_if(loops, kiln_emit_constant(loops, KILN_BOOL, (kiln_scalar){0}));
}

static void attend_to_keys(tile *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *count = kiln_index_of_size(emitter, kiln_key_count(state->node));
  kiln_counted_loop chunks = open_count(state, kiln_size_ceil_over(count, CHUNK_KEYS), NULL, 0);
  state->first_key = kiln_size_times(chunks.counter, CHUNK_KEYS);
  state->key_count = kiln_chunk_length(emitter, count, state->first_key, CHUNK_KEYS);
  kiln_instruction *peaks = load_row(state, state->stack.peaks, KILN_F32, fixed(state, 0));
  bool may_skip =
      kiln_literal(kiln_attention_mask(state->node)) == NULL && count->bounds.high > CHUNK_KEYS;
  if (may_skip) {
    kiln_open_if(state->loops,
                 kiln_emit_unary(state->loops, KILN_OP_NOT, is_chunk_masked(state, peaks)),
                 EVEN_ODDS);
  }
  attend_to_chunk(state, peaks);
  if (may_skip) kiln_close_if(state->loops, NULL);
  kiln_close_loop(emitter, &chunks);
}

/* Besides its sums, a microkernel holds one vector of queries or weights, and two scalars. */
static int choose_height(const tile *state) {
  int registers_for_each = state->vector.lanes / kiln_float_lanes(state->loops->target);
  int spare = state->loops->target->vector_registers - registers_for_each - 2;
  return (int)kiln_smaller(spare / registers_for_each, MAX_HEIGHT);
}

static bool is_stored_in_halves(const kiln_fusion *fusion, const kiln_value *value) {
  while (kiln_buffer_of(fusion, value) == KILN_NO_BUFFER && value->node->operands.count == 1) {
    value = kiln_operand(value->node, 0);
  }
  return kiln_dtype_is_half(value->type.dtype);
}

void kiln_emit_attention_tile(kiln_emitter *emitter, const kiln_attention_stack *stack,
                              const kiln_index *first, int lanes) {
  int axis = first->rank - 2;
  const kiln_node *node = emitter->stage->anchor;
  const kiln_size *extent = kiln_index_of_size(emitter, kiln_dimension(node->results, axis));
  tile state = {emitter,
                emitter->loops,
                node,
                *stack,
                .first = *first,
                .row_count = kiln_chunk_length(emitter, extent, first->sizes[axis], lanes),
                .vector = kiln_whole_vector(emitter, lanes),
                .depth = kiln_feature_count(node, KILN_QUERIES),
                .width = kiln_feature_count(node, KILN_VALUES)};
  state.height = choose_height(&state);
  int64_t row_bytes = lanes * (int64_t)sizeof(float);
  int64_t most_features = kiln_larger(state.depth, state.width);
  state.queries = kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL, most_features * row_bytes);
  state.results = state.queries;
  state.scores = kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL, CHUNK_KEYS * row_bytes);
  if (is_stored_in_halves(emitter->fusion, kiln_operand(node, KILN_VALUES))) {
    int64_t bytes = CHUNK_KEYS * most_features * (int64_t)sizeof(float);
    state.widened = kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL, bytes);
  }
  kiln_vector outer = emitter->vector;
  emitter->vector = state.vector;
  state.is_real = kiln_emit_splat(
      emitter->loops, kiln_emit_less(emitter, state.vector.lane, state.row_count), lanes);
  start_tile(&state);
  attend_to_keys(&state);
  finish_tile(&state);
  emitter->vector = outer;
}
