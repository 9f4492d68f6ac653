/* A contraction of floats over a long depth. It is summed one chunk of the depth at a time, and the
   chunks are added up in memory, so the rounding error does not grow with the depth.

   The loop over the chunks is usually inside a tile's. If the depth is blocked, it is around the
   tiles of a band, which then all use a chunk of the panel while it is in cache. The results are
   the same. */
#include "lower/contraction/contraction.h"
#include "lower/math/accumulator.h"

/* A multiple of every unrolling. Adding up the chunks then costs about 1% of their time. */
enum { CHUNK_DEPTH = 256 };

/* The axes after the one that is cut lie whole in each chunk. Those before it have one position.
   Returns how many chunks there are along each axis. */
static kiln_shape plan_chunks(kiln_contraction *state, const kiln_shape *depth) {
  kiln_depth_chunk *chunk = &state->chunk;
  *chunk = (kiln_depth_chunk){.axis = depth->rank - 1, .length = CHUNK_DEPTH};
  int64_t extent;
  while (chunk->axis > 0 && kiln_size_is_constant(depth->sizes[chunk->axis], &extent) &&
         extent > 0 && extent <= chunk->length) {
    chunk->length /= extent;
    chunk->axis--;
  }
  kiln_shape counts = *depth;
  counts.rank = chunk->axis + 1;
  counts.sizes[chunk->axis] = kiln_size_ceil_over(depth->sizes[chunk->axis], chunk->length);
  chunk->count = kiln_shape_count(&state->emitter->indices, &counts);
  return counts;
}

static void open_chunk_loop(kiln_contraction *state, const kiln_shape *counts) {
  kiln_emitter *emitter = state->emitter;
  kiln_depth_chunk *chunk = &state->chunk;
  chunk->loop =
      kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), chunk->count, (kiln_loop_values){0});
  kiln_unflatten(emitter, counts, 0, counts->rank, chunk->loop.counter, &chunk->index);
}

static kiln_accumulator accumulator_of(const kiln_contraction *state) {
  bool has_many_chunks = state->chunk.count->bounds.high > KILN_MAX_PLAIN_TERMS;
  return kiln_choose_accumulator(state->emitter->loops, KILN_OP_ADD, state->dtype, has_many_chunks);
}

typedef enum total_update { START_TOTALS, ADD_TILE, FINISH_TILE } total_update;

/* For one vector, at `in_tile` in the tile buffer and at `in_totals` among the totals. */
static void update_total(const kiln_contraction *state, total_update update,
                         const kiln_size *in_tile, const kiln_size *in_totals) {
  kiln_emitter *emitter = state->emitter;
  const kiln_depth_chunk *chunk = &state->chunk;
  kiln_accumulator accumulator = accumulator_of(state);
  const kiln_size *offsets[KILN_MAX_TOTAL_PARTS];
  kiln_instruction *total[KILN_MAX_TOTAL_PARTS];
  kiln_start_total(&accumulator, total, emitter->vector.lanes);
  for (int part = 0; part < accumulator.part_count; part++) {
    offsets[part] = kiln_size_plus(in_totals, part * chunk->total_rows * state->tiling->width);
    if (update == START_TOTALS) continue;
    total[part] = kiln_load(emitter, chunk->totals, accumulator.part_dtype, offsets[part]);
  }
  if (update == FINISH_TILE) {
    kiln_store(emitter, state->tile_buffer, state->dtype, in_tile,
               kiln_finish_total(&accumulator, total, false));
    return;
  }
  if (update == ADD_TILE) {
    kiln_fold_term(&accumulator, total,
                   kiln_load(emitter, state->tile_buffer, state->dtype, in_tile));
  }
  for (int part = 0; part < accumulator.part_count; part++) {
    kiln_store(emitter, chunk->totals, accumulator.part_dtype, offsets[part], total[part]);
  }
}

/* For `row_count` rows, from `tile_start` in the tile buffer and from `first_row` of the totals. */
static void update_totals(const kiln_contraction *state, total_update update,
                          const kiln_size *tile_start, const kiln_size *first_row,
                          const kiln_size *row_count) {
  kiln_emitter *emitter = state->emitter;
  int width = state->tiling->width;
  kiln_vector outer = emitter->vector;
  kiln_counted_loop rows =
      kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), row_count, (kiln_loop_values){0});
  emitter->vector = kiln_whole_vector(emitter, state->tiling->lanes);
  for (int vector = 0; vector < kiln_tile_vectors(state); vector++) {
    const kiln_size *position =
        kiln_size_add(kiln_size_times(rows.counter, width), kiln_column_in_tile(state, vector));
    update_total(state, update, kiln_size_add(tile_start, position),
                 kiln_size_add(kiln_size_times(first_row, width), position));
  }
  emitter->vector = outer;
  kiln_close_loop(emitter, &rows);
}

static int64_t bytes_of_totals(const kiln_tiling *tiling, int64_t rows) {
  return rows * tiling->width * KILN_MAX_TOTAL_PARTS * (int64_t)sizeof(double);
}

/* Chunks inside a tile */

/* A symbolic depth is usually a single chunk, whose sums are the result as they stand. */
static void update_own_totals(const kiln_contraction *state, total_update update) {
  kiln_emitter *emitter = state->emitter;
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *count = kiln_emit_size(emitter, state->chunk.count);
  kiln_instruction *is_single = kiln_emit_immediate(loops, KILN_OP_EQUAL, count, 1);
  kiln_open_if(loops, kiln_emit_unary(loops, KILN_OP_NOT, is_single), 1);
  update_totals(state, update, state->tile_start, kiln_fixed_index(emitter, 0),
                kiln_fixed_index(emitter, state->height));
  kiln_close_if(loops, NULL);
}

void kiln_open_tile_chunks(kiln_contraction *state, const kiln_shape *depth) {
  kiln_emitter *emitter = state->emitter;
  if (state->tiling->is_depth_blocked) return;
  state->chunk = (kiln_depth_chunk){.axis = -1};
  int64_t most_depth = kiln_shape_count(&emitter->indices, depth)->bounds.high;
  if (!kiln_dtype_is(state->dtype, KILN_KIND_FLOAT) || most_depth <= KILN_MAX_PLAIN_PRODUCTS) {
    return;
  }
  kiln_shape counts = plan_chunks(state, depth);
  state->chunk.total_rows = state->height;
  state->chunk.totals = kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL,
                                           bytes_of_totals(state->tiling, state->height));
  update_own_totals(state, START_TOTALS);
  open_chunk_loop(state, &counts);
}

void kiln_close_tile_chunks(kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  if (state->tiling->is_depth_blocked) {
    update_totals(state, ADD_TILE, state->tile_start,
                  kiln_size_subtract(state->tile_row, state->first_row),
                  kiln_fixed_index(emitter, state->height));
  } else if (state->chunk.axis >= 0) {
    update_own_totals(state, ADD_TILE);
    kiln_close_loop(emitter, &state->chunk.loop);
    update_own_totals(state, FINISH_TILE);
  }
}

/* Chunks around a band */

/* The last tile may run past the band's end. */
static int64_t band_total_rows(const kiln_tiling *tiling) {
  return tiling->most_band_rows + tiling->tail_height;
}

kiln_storage kiln_band_totals_storage(kiln_size_pool *pool, const kiln_tiling *tiling) {
  int64_t bytes = bytes_of_totals(tiling, band_total_rows(tiling));
  return (kiln_storage){KILN_STORAGE_STRIP,
                        {KILN_U8, {1, {kiln_size_constant(pool, bytes)}}},
                        .task_bytes = kiln_size_constant(pool, 0),
                        .fixed_bytes = bytes};
}

void kiln_open_band_chunks(kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_contraction_data *data = emitter->stage->data;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  kiln_shape counts = plan_chunks(state, &state->depth);
  state->chunk.total_rows = band_total_rows(state->tiling);
  state->chunk.totals = kiln_buffer_argument(emitter, data->band_totals);
  const kiln_size *row_count = kiln_size_subtract(state->end_row, state->first_row);
  update_totals(state, START_TOTALS, zero, zero,
                kiln_size_plus(row_count, state->tiling->tail_height));
  open_chunk_loop(state, &counts);
}

void kiln_close_band_chunks(kiln_contraction *state) {
  kiln_close_loop(state->emitter, &state->chunk.loop);
}

void kiln_fetch_band_totals(const kiln_contraction *state, const kiln_size *row,
                            const kiln_size *row_count) {
  update_totals(state, FINISH_TILE, kiln_fixed_index(state->emitter, 0),
                kiln_size_subtract(row, state->first_row), row_count);
}

kiln_panel_span kiln_shared_span(const kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  if (!state->tiling->is_depth_blocked) {
    const kiln_size *all = kiln_panel_row_count(state);
    return (kiln_panel_span){kiln_fixed_index(emitter, 0), all, all};
  }
  const kiln_depth_chunk *chunk = &state->chunk;
  const kiln_shape *depth = &state->depth;
  const kiln_size *inner =
      kiln_shape_product(&emitter->indices, depth, chunk->axis + 1, depth->rank);
  kiln_index start = chunk->index;
  start.sizes[chunk->axis] = kiln_size_times(start.sizes[chunk->axis], chunk->length);
  const kiln_size *length = kiln_chunk_length(emitter, depth->sizes[chunk->axis],
                                              start.sizes[chunk->axis], chunk->length);
  return (kiln_panel_span){
      kiln_size_multiply(kiln_flatten_axes(emitter, depth, 0, chunk->axis + 1, &start), inner),
      kiln_size_multiply(length, inner), kiln_size_times(inner, chunk->length)};
}

kiln_counted_loop kiln_open_depth_loop(kiln_contraction *state, int axis, const kiln_size *extent,
                                       int unroll) {
  kiln_emitter *emitter = state->emitter;
  const kiln_depth_chunk *chunk = &state->chunk;
  if (axis < chunk->axis) return (kiln_counted_loop){chunk->index.sizes[axis]};
  const kiln_size *begin = kiln_fixed_index(emitter, 0);
  const kiln_size *end = kiln_size_floor_over(extent, unroll);
  if (axis == chunk->axis) {
    int64_t trips = chunk->length / unroll;
    begin = kiln_size_times(chunk->index.sizes[axis], trips);
    end = kiln_size_add(begin, kiln_chunk_length(emitter, end, begin, trips));
  }
  return kiln_open_loop(emitter, begin, end, kiln_tile_sums(state));
}
