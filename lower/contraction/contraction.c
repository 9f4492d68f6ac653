/* The contraction template. A tile of sums stays in registers for the whole depth, while the left
   operand is broadcast from where it lies and the right one streams from a panel. The tile then
   goes to the stack, and a small loop runs the epilogue over it, so an epilogue of any size costs
   the inner loop no register. */

#include "lower/contraction/contraction.h"

#include "lower/emit/denormals.h"
#include "lower/emit/element.h"
#include "lower/strategy/graph_queries.h"

static kiln_index result_index(const kiln_contraction *state, const kiln_size *row,
                               const kiln_size *column) {
  int batch_rank = state->tiling->batch_rank;
  int last = state->shape.rank - 1;
  kiln_index index;
  kiln_unflatten(state->emitter, &state->shape, 0, batch_rank, state->batch, &index);
  kiln_unflatten(state->emitter, &state->shape, batch_rank, last, row, &index);
  index.sizes[last] = column;
  if (state->node->op == KILN_OP_CONVOLUTION) {
    index.sizes[last] = kiln_size_add(kiln_size_multiply(state->batch, state->columns), column);
  }
  return index;
}

/* Sums `height` rows from `row` on, into the tile buffer from its row `slot` on. If they may run
   past the end, the last row stands in for those that do. */
static void compute_tile(kiln_contraction *state, const kiln_size *row, int height,
                         bool may_overrun, const kiln_size *slot) {
  kiln_emitter *emitter = state->emitter;
  const kiln_tiling *tiling = state->tiling;
  emitter->vector = kiln_whole_vector(emitter, tiling->lanes);
  state->tile_row = row;
  state->height = height;
  state->tile_start = kiln_size_times(slot, tiling->width);
  for (int i = 0; i < height; i++) {
    const kiln_size *own_row = kiln_size_plus(row, i);
    if (may_overrun && i > 0) own_row = kiln_size_min(own_row, kiln_size_plus(state->end_row, -1));
    state->row_indices[i] = result_index(state, own_row, kiln_first_column(state));
  }
  kiln_open_products(emitter);
  if (tiling->widens_panels && height == tiling->height) {
    kiln_sum_widened(state);
  } else if (kiln_has_blocks(tiling->product)) {
    kiln_sum_blocks(state);
  } else {
    kiln_sum_tile(state);
  }
  kiln_close_products(emitter);
  emitter->vector = kiln_whole_vector(emitter, 1);
}

static void finish_element(kiln_contraction *state, const kiln_size *row,
                           const kiln_size *row_in_tile, const kiln_size *column_in_tile) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *slot =
      kiln_size_add(kiln_size_times(row_in_tile, state->tiling->width), column_in_tile);
  kiln_instruction *sum = kiln_load(emitter, state->tile_buffer, state->dtype, slot);
  kiln_index index = result_index(state, kiln_size_add(row, row_in_tile),
                                  kiln_size_add(kiln_first_column(state), column_in_tile));
  kiln_finish_element(emitter, &index, sum);
}

static void finish_across_rows(kiln_contraction *state, const kiln_size *row,
                               const kiln_size *height) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *width = kiln_fixed_index(emitter, state->tiling->width);
  kiln_sweep sweep = {kiln_fixed_index(emitter, 0), kiln_size_multiply(height, width),
                      kiln_epilogue_lanes(emitter, state->tiling->lanes)};
  while (kiln_sweep_next(emitter, &sweep)) {
    finish_element(state, row, kiln_size_floor_divide(sweep.position, width),
                   kiln_size_modulo(sweep.position, width));
  }
}

static void finish_tile(kiln_contraction *state, const kiln_size *row, const kiln_size *height) {
  kiln_emitter *emitter = state->emitter;
  const kiln_tiling *tiling = state->tiling;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  const kiln_size *width =
      kiln_chunk_length(emitter, state->columns, kiln_first_column(state), tiling->width);
  if (kiln_size_is(width, tiling->width) &&
      kiln_epilogue_lanes(emitter, tiling->lanes) > tiling->lanes) {
    finish_across_rows(state, row, height);
    return;
  }
  kiln_counted_loop rows = kiln_open_loop(emitter, zero, height, (kiln_loop_values){0});
  kiln_sweep sweep = {zero, width,
                      kiln_tile_vectors(state) % 2 == 0 ? 2 * tiling->lanes : tiling->lanes};
  while (kiln_sweep_next(emitter, &sweep)) {
    finish_element(state, row, rows.counter, sweep.position);
  }
  kiln_close_loop(emitter, &rows);
}

static void compute_tail(kiln_contraction *state, const kiln_size *row,
                         const kiln_size *remaining) {
  kiln_emitter *emitter = state->emitter;
  int height = state->tiling->tail_height;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  if (state->tiling->bands != NULL && kiln_size_is_constant(state->rows, NULL)) {
    compute_tile(state, row, height, false, zero);
    return;
  }
  kiln_counted_loop parts =
      kiln_open_loop(emitter, zero, kiln_size_ceil_over(remaining, height), (kiln_loop_values){0});
  const kiln_size *slot = kiln_size_times(parts.counter, height);
  compute_tile(state, kiln_size_add(row, slot), height, true, slot);
  kiln_close_loop(emitter, &parts);
}

/* Decoding gives a single row, whatever a model's sizes allow. A taller tile would waste
   instructions on it, and so have fewer loads from memory under way. */
static void compute_short_tile(kiln_contraction *state, const kiln_size *row,
                               const kiln_size *remaining) {
  kiln_emitter *emitter = state->emitter;
  if (!kiln_streams_weights(state) || kiln_size_is_constant(state->rows, NULL) ||
      state->node->op != KILN_OP_DOT) {
    compute_tail(state, row, remaining);
    return;
  }
  kiln_open_if(emitter->loops, kiln_emit_less(emitter, kiln_fixed_index(emitter, 1), remaining), 1);
  compute_tail(state, row, remaining);
  kiln_open_else(emitter->loops, NULL);
  kiln_plan_lone_prefetch(state);
  compute_tile(state, row, 1, false, kiln_fixed_index(emitter, 0));
  kiln_close_if(emitter->loops, NULL);
}

static void widen_for_whole_tiles(kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *row_count = kiln_size_subtract(state->end_row, state->first_row);
  const kiln_size *too_few = kiln_fixed_index(emitter, state->tiling->height - 1);
  kiln_open_if(emitter->loops, kiln_emit_less(emitter, too_few, row_count), 1);
  state->prefetches_own_panel = true;
  kiln_widen_panel(state);
  kiln_close_if(emitter->loops, NULL);
}

/* A loop over the tiles from the first row in hand to the last. */
typedef struct tile_loop {
  kiln_counted_loop loop;
  const kiln_size *count;
  const kiln_size *row;
  const kiln_size *remaining; /* The rows from `row` on. */
  const kiln_size *height;    /* How many of them this tile has. */
} tile_loop;

static tile_loop open_tiles(const kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_tiling *tiling = state->tiling;
  const kiln_size *row_count = kiln_size_subtract(state->end_row, state->first_row);
  tile_loop tiles = {.count = kiln_size_ceil_over(row_count, tiling->height)};
  tiles.loop =
      kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), tiles.count, (kiln_loop_values){0});
  tiles.row = kiln_size_add(state->first_row, kiln_size_times(tiles.loop.counter, tiling->height));
  tiles.remaining = kiln_size_subtract(state->end_row, tiles.row);
  tiles.height = kiln_fixed_index(emitter, tiling->height);
  if (tiling->tail_height > 0) tiles.height = kiln_size_min(tiles.height, tiles.remaining);
  return tiles;
}

static void compute_any_tile(kiln_contraction *state, const tile_loop *tiles) {
  kiln_emitter *emitter = state->emitter;
  int height = state->tiling->height;
  state->row_indices[0] = result_index(state, state->first_row, kiln_first_column(state));
  kiln_plan_prefetch(state, tiles->loop.counter, tiles->count);
  bool has_tail = state->tiling->tail_height > 0;
  if (has_tail) {
    const kiln_size *too_few = kiln_fixed_index(emitter, height - 1);
    kiln_instruction *is_whole = kiln_emit_less(emitter, too_few, tiles->remaining);
    /* A short tile widens its own codes, with constants that a whole tile has no registers for. */
    if (state->tiling->widens_panels) {
      kiln_open_usual_if(emitter->loops, is_whole);
    } else {
      kiln_open_if(emitter->loops, is_whole, 1);
    }
  }
  compute_tile(state, tiles->row, height, false, kiln_fixed_index(emitter, 0));
  if (has_tail) {
    kiln_open_else(emitter->loops, NULL);
    compute_short_tile(state, tiles->row, tiles->remaining);
    kiln_close_if(emitter->loops, NULL);
  }
}

static void sum_band_by_chunks(kiln_contraction *state) {
  kiln_open_band_chunks(state);
  tile_loop tiles = open_tiles(state);
  compute_any_tile(state, &tiles);
  kiln_close_loop(state->emitter, &tiles.loop);
  kiln_close_band_chunks(state);
}

static void emit_panel(kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_tiling *tiling = state->tiling;
  if (tiling->widens_panels) widen_for_whole_tiles(state);
  if (tiling->is_depth_blocked) sum_band_by_chunks(state);
  tile_loop tiles = open_tiles(state);
  if (tiling->is_depth_blocked) {
    kiln_fetch_band_totals(state, tiles.row, tiles.height);
  } else {
    compute_any_tile(state, &tiles);
  }
  emitter->lookahead = kiln_fixed_index(emitter, tiling->width);
  finish_tile(state, tiles.row, tiles.height);
  emitter->lookahead = NULL;
  kiln_close_loop(emitter, &tiles.loop);
}

/* The first row of a band. Bands differ by one tile at most. */
static const kiln_size *band_start(const kiln_contraction *state, const kiln_size *band,
                                   const kiln_size *bands) {
  const kiln_size *tiles = kiln_size_ceil_over(state->rows, state->tiling->height);
  const kiln_size *tile = kiln_size_floor_divide(kiln_size_multiply(band, tiles), bands);
  return kiln_size_times(kiln_index_symbol(state->emitter, tile, kiln_size_plus(tiles, 1)),
                         state->tiling->height);
}

/* Tasks are [batch, band, panel]. A computed right operand is in the cache of the core that made
   it, so threads divide the batch first. With constant weights they divide the bands first. */
static void emit_by_panels(kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  int band_axis = state->plan->weights != NULL ? 0 : 1;
  int batch_axis = 1 - band_axis;
  kiln_shape tasks = {3, {[2] = state->panel_count}};
  tasks.sizes[batch_axis] = kiln_index_of_size(emitter, state->tiling->batch);
  tasks.sizes[band_axis] = kiln_index_of_size(emitter, state->tiling->bands);
  kiln_counted_loop loop =
      kiln_open_loop(emitter, emitter->first_task, emitter->end_task, (kiln_loop_values){0});
  kiln_index task;
  kiln_unflatten(emitter, &tasks, 0, tasks.rank, loop.counter, &task);
  for (int axis = 0; axis < tasks.rank; axis++) {
    task.sizes[axis] = kiln_index_symbol(emitter, task.sizes[axis], tasks.sizes[axis]);
  }
  state->batch = task.sizes[batch_axis];
  state->panel = task.sizes[2];
  const kiln_size *band = task.sizes[band_axis];
  state->first_row = band_start(state, band, tasks.sizes[band_axis]);
  state->end_row = kiln_size_min(band_start(state, kiln_size_plus(band, 1), tasks.sizes[band_axis]),
                                 state->rows);
  emit_panel(state);
  kiln_close_loop(emitter, &loop);
}

/* Tasks are rows, counted across the batch. */
static void emit_by_rows(kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  const kiln_size *per_task = kiln_shape_product(&emitter->indices, &state->shape,
                                                 emitter->task_rank, state->shape.rank - 1);
  const kiln_size *begin = kiln_size_multiply(emitter->first_task, per_task);
  const kiln_size *end = kiln_size_multiply(emitter->end_task, per_task);
  kiln_counted_loop batches = {zero};
  state->first_row = begin;
  state->end_row = end;
  if (state->tiling->batch_rank > 0) {
    kiln_runs runs = kiln_open_runs(emitter, begin, end, state->rows);
    batches = runs.loop;
    state->first_row = kiln_index_symbol(emitter, runs.first, state->rows);
    state->end_row = kiln_index_symbol(emitter, runs.end, kiln_size_plus(state->rows, 1));
  }
  state->batch = batches.counter;
  kiln_counted_loop panels =
      kiln_open_loop(emitter, zero, state->panel_count, (kiln_loop_values){0});
  state->panel = panels.counter;
  emit_panel(state);
  kiln_close_loop(emitter, &panels);
  kiln_close_loop(emitter, &batches);
}

static kiln_shape depth_of_panels(kiln_emitter *emitter, const kiln_node *node,
                                  const kiln_tiling *tiling) {
  const kiln_value *right = kiln_operand(node, 1);
  kiln_shape depth = {0};
  for (int axis = tiling->panel_axis; axis < kiln_rank(right) - 1; axis++) {
    kiln_shape_append(&depth, kiln_dimension(right, axis));
  }
  const kiln_size **innermost = &depth.sizes[depth.rank - 1];
  *innermost = kiln_size_floor_over(*innermost, tiling->lane_depth);
  return kiln_index_shape(emitter, &depth);
}

void kiln_emit_contraction(kiln_emitter *emitter, const kiln_nest *nest) {
  const kiln_node *node = emitter->stage->anchor;
  const kiln_contraction_data *data = emitter->stage->data;
  const kiln_tiling *tiling = &data->plan->tiling;
  kiln_contraction state = {emitter, node,         data->plan,
                            tiling,  data->panels, node->attributes->dtype};
  state.shape = kiln_index_shape(emitter, &node->results[0].type.shape);
  state.depth = depth_of_panels(emitter, node, tiling);
  state.rows = kiln_index_of_size(emitter, tiling->rows);
  state.columns = kiln_index_of_size(emitter, tiling->columns);
  state.panel_count = kiln_size_ceil_over(state.columns, tiling->width);
  int64_t tile_elements = (int64_t)(tiling->height + tiling->tail_height) * tiling->width;
  state.tile_buffer = kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL,
                                         tile_elements * (int64_t)kiln_dtype_bytes(state.dtype));
  if (tiling->bands != NULL) {
    emit_by_panels(&state);
  } else {
    emit_by_rows(&state);
  }
}
