/* A contraction of floats over a long depth. Its tile is summed one chunk of the depth at a time,
   and the chunks are added up on the stack, so the rounding error does not grow with the depth. */
#include "lower/contraction/contraction.h"
#include "lower/math/accumulator.h"

/* A multiple of every unrolling. Adding up the chunks then costs about 1% of their time. */
enum { CHUNK_DEPTH = 256 };

/* The axes after the one that is cut lie whole in each chunk. Those before it have one position. */
static void plan_chunks(kiln_contraction *state, const kiln_shape *depth) {
  kiln_depth_chunk *chunk = &state->chunk;
  chunk->axis = depth->rank - 1;
  chunk->length = CHUNK_DEPTH;
  int64_t extent;
  while (chunk->axis > 0 && kiln_size_is_constant(depth->sizes[chunk->axis], &extent) &&
         extent > 0 && extent <= chunk->length) {
    chunk->length /= extent;
    chunk->axis--;
  }
}

static kiln_accumulator accumulator_of(const kiln_contraction *state) {
  bool has_many_chunks = state->chunk.count->bounds.high > KILN_MAX_PLAIN_TERMS;
  return kiln_choose_accumulator(state->emitter->loops, KILN_OP_ADD, state->dtype, has_many_chunks);
}

typedef enum total_update { START_TOTALS, ADD_TILE, FINISH_TILE } total_update;

/* For the vector of the tile at `position`. */
static void update_total(const kiln_contraction *state, const kiln_accumulator *accumulator,
                         total_update update, const kiln_size *position) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *in_tile = kiln_size_add(state->tile_start, position);
  const kiln_size *offsets[KILN_MAX_TOTAL_PARTS];
  kiln_instruction *total[KILN_MAX_TOTAL_PARTS];
  kiln_start_total(accumulator, total, emitter->vector.lanes);
  for (int part = 0; part < accumulator->part_count; part++) {
    offsets[part] = kiln_size_plus(position, (int64_t)part * state->height * state->tiling->width);
    if (update == START_TOTALS) continue;
    total[part] = kiln_load(emitter, state->chunk.totals, accumulator->part_dtype, offsets[part]);
  }
  if (update == FINISH_TILE) {
    kiln_store(emitter, state->tile_buffer, state->dtype, in_tile,
               kiln_finish_total(accumulator, total, false));
    return;
  }
  if (update == ADD_TILE) {
    kiln_fold_term(accumulator, total,
                   kiln_load(emitter, state->tile_buffer, state->dtype, in_tile));
  }
  for (int part = 0; part < accumulator->part_count; part++) {
    kiln_store(emitter, state->chunk.totals, accumulator->part_dtype, offsets[part], total[part]);
  }
}

/* A symbolic depth is usually a single chunk, whose sums are the result as they stand. */
static void update_totals(const kiln_contraction *state, total_update update) {
  kiln_emitter *emitter = state->emitter;
  kiln_loop_builder *loops = emitter->loops;
  kiln_accumulator accumulator = accumulator_of(state);
  kiln_instruction *count = kiln_emit_size(emitter, state->chunk.count);
  kiln_instruction *is_single = kiln_emit_immediate(loops, KILN_OP_EQUAL, count, 1);
  kiln_open_if(loops, kiln_emit_unary(loops, KILN_OP_NOT, is_single), 1);
  int vectors = state->height * kiln_tile_vectors(state);
  int lanes = state->tiling->lanes;
  kiln_sweep sweep = {kiln_fixed_index(emitter, 0),
                      kiln_fixed_index(emitter, (int64_t)vectors * lanes),
                      vectors % 2 == 0 ? 2 * lanes : lanes};
  while (kiln_sweep_next(emitter, &sweep)) {
    update_total(state, &accumulator, update, sweep.position);
  }
  kiln_close_if(loops, NULL);
}

void kiln_open_depth_chunks(kiln_contraction *state, const kiln_shape *depth) {
  kiln_emitter *emitter = state->emitter;
  kiln_depth_chunk *chunk = &state->chunk;
  *chunk = (kiln_depth_chunk){.axis = -1};
  int64_t most_depth = kiln_shape_count(&emitter->indices, depth)->bounds.high;
  if (!kiln_dtype_is(state->dtype, KILN_KIND_FLOAT) || most_depth <= KILN_MAX_PLAIN_PRODUCTS)
    return;

  plan_chunks(state, depth);
  kiln_shape chunks = *depth;
  chunks.rank = chunk->axis + 1;
  chunks.sizes[chunk->axis] = kiln_size_ceil_over(depth->sizes[chunk->axis], chunk->length);
  chunk->count = kiln_shape_count(&emitter->indices, &chunks);
  int64_t total_bytes = KILN_MAX_TOTAL_PARTS * (int64_t)sizeof(double);
  chunk->totals = kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL,
                                     total_bytes * state->height * state->tiling->width);
  update_totals(state, START_TOTALS);
  chunk->loop =
      kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), chunk->count, (kiln_loop_values){0});
  kiln_unflatten(emitter, &chunks, 0, chunks.rank, chunk->loop.counter, &chunk->index);
}

void kiln_close_depth_chunks(kiln_contraction *state) {
  if (state->chunk.axis < 0) return;
  update_totals(state, ADD_TILE);
  kiln_close_loop(state->emitter, &state->chunk.loop);
  update_totals(state, FINISH_TILE);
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
