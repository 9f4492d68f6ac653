/* Where the rows of a contraction's panels lie in memory, and how they are fetched ahead. */
#include "base/integer.h"
#include "lower/contraction/contraction.h"
#include "lower/strategy/graph_queries.h"

enum { PREFETCH_SPACING_BYTES = 128, PREFETCH_DISTANCE_BYTES = 1024 };

kiln_dtype kiln_part_dtype(const kiln_contraction *state, kiln_panel_part part) {
  const kiln_emitter *emitter = state->emitter;
  const kiln_storage *storage = &emitter->fusion->schedule->buffers.items[state->panels[part]];
  if (storage->kind != KILN_STORAGE_WEIGHTS) return storage->type.dtype;
  return kiln_lane_dtype(state->tiling, storage->type.dtype);
}

kiln_instruction *kiln_part_buffer(const kiln_contraction *state, kiln_panel_part part) {
  return kiln_buffer_argument(state->emitter, state->panels[part]);
}

static int64_t panel_row_bytes(const kiln_contraction *state) {
  return state->tiling->width *
         (int64_t)kiln_dtype_bytes(kiln_part_dtype(state, KILN_PANEL_VALUES));
}

const kiln_size *kiln_panel_number(const kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *matrix = state->batch;
  if (state->node->op == KILN_OP_DOT) {
    kiln_shape batches = kiln_index_shape(emitter, &kiln_operand(state->node, 1)->type.shape);
    batches.rank = state->tiling->batch_rank;
    matrix = kiln_flat_index(emitter, &batches, &state->row_indices[0]);
  }
  return kiln_size_add(kiln_size_multiply(matrix, state->panel_count), state->panel);
}

const kiln_size *kiln_panel_row_count(const kiln_contraction *state) {
  return kiln_shape_count(&state->emitter->indices, &state->depth);
}

const kiln_size *kiln_panel_row_position(const kiln_contraction *state) {
  return kiln_flat_index(state->emitter, &state->depth, &state->depth_index);
}

/* How many rows of one panel lie in a stripe. Without stripes, all of them do. */
static const kiln_size *stripe_length(const kiln_contraction *state) {
  return kiln_size_floor_over(kiln_panel_row_count(state),
                              kiln_stripe_count(state->tiling->is_striped));
}

/* How many panel rows lie in memory before the stripe that holds `panel_row`. */
static const kiln_size *stripe_start(const kiln_contraction *state, const kiln_size *panel_row) {
  if (!state->tiling->is_striped) return kiln_fixed_index(state->emitter, 0);
  kiln_emitter *emitter = state->emitter;
  kiln_shape right = kiln_index_shape(emitter, &kiln_operand(state->node, 1)->type.shape);
  const kiln_size *matrices =
      kiln_shape_product(&emitter->indices, &right, 0, state->tiling->batch_rank);
  const kiln_size *stripe = kiln_size_modulo(panel_row, kiln_fixed_index(emitter, KILN_STRIPES));
  return kiln_size_multiply(kiln_size_multiply(stripe, stripe_length(state)),
                            kiln_size_multiply(matrices, state->panel_count));
}

static const kiln_size *place_in_stripe(const kiln_contraction *state, const kiln_size *panel_row) {
  return kiln_size_floor_over(panel_row, kiln_stripe_count(state->tiling->is_striped));
}

const kiln_size *kiln_panel_row_place(const kiln_contraction *state, const kiln_size *panel_row) {
  const kiln_size *panel_start = kiln_size_multiply(kiln_panel_number(state), stripe_length(state));
  return kiln_size_add(kiln_size_add(stripe_start(state, panel_row), panel_start),
                       place_in_stripe(state, panel_row));
}

const kiln_size *kiln_column_in_tile(const kiln_contraction *state, int vector) {
  return kiln_size_plus(state->emitter->vector.lane, (int64_t)vector * state->tiling->lanes);
}

kiln_instruction *kiln_panel_vector(const kiln_contraction *state, kiln_panel_part part,
                                    const kiln_size *offset, int vector) {
  return kiln_load(state->emitter, kiln_part_buffer(state, part), kiln_part_dtype(state, part),
                   kiln_size_add(offset, kiln_column_in_tile(state, vector)));
}

/* Prefetching */

bool kiln_streams_weights(const kiln_contraction *state) {
  return state->tiling->bands != NULL && state->tiling->listing != KILN_LIST_NONZERO &&
         state->plan->weights != NULL;
}

void kiln_plan_lone_prefetch(kiln_contraction *state) {
  state->prefetches_own_panel =
      kiln_streams_weights(state) && kiln_dtype_bytes(state->plan->weights->dtype) < sizeof(float);
  state->prefetch_start = NULL;
}

/* Weights that do not fit in cache come from memory. The tiles of one span share the job of
   fetching the next, each at the pace that finishes it just in time. A lone tile reads steady
   streams, which the hardware follows better, unless narrow weights leave it few loads to go by. */
void kiln_plan_prefetch(kiln_contraction *state, const kiln_size *tile,
                        const kiln_size *tile_count) {
  kiln_emitter *emitter = state->emitter;
  const kiln_tiling *tiling = state->tiling;
  if (tiling->bands == NULL || tiling->listing == KILN_LIST_NONZERO) return;
  if (tiling->rows->bounds.high <= tiling->height || tiling->widens_panels) {
    kiln_plan_lone_prefetch(state);
    return;
  }
  const kiln_size *padded_bytes = kiln_size_plus(tile_count, panel_row_bytes(state) - 1);
  const kiln_size *is_shared =
      kiln_size_min(kiln_size_plus(tile_count, -1), kiln_fixed_index(emitter, 1));
  state->prefetch_stride =
      kiln_size_multiply(kiln_size_floor_divide(padded_bytes, tile_count), is_shared);

  kiln_panel_span span = kiln_shared_span(state);
  const kiln_size *next_span =
      kiln_size_add(kiln_size_multiply(kiln_panel_number(state), stripe_length(state)),
                    place_in_stripe(state, kiln_size_add(span.first, span.most)));
  /* Each earlier tile has fetched one stride for each panel row of the span. The microkernel adds
     its own panel row, which counts from the panel's start, so the span's start is taken off. */
  const kiln_size *stride_count =
      kiln_size_subtract(kiln_size_multiply(tile, place_in_stripe(state, span.count)),
                         place_in_stripe(state, span.first));
  state->prefetch_start = kiln_size_add(kiln_size_times(next_span, panel_row_bytes(state)),
                                        kiln_size_multiply(stride_count, state->prefetch_stride));
}

static void prefetch(const kiln_contraction *state, const kiln_size *byte_offset) {
  kiln_emit_prefetch(state->emitter->loops, kiln_part_buffer(state, KILN_PANEL_VALUES),
                     kiln_emit_size(state->emitter, byte_offset), false);
}

static void prefetch_own_panel(const kiln_contraction *state, int64_t passed) {
  int64_t bytes = panel_row_bytes(state);
  const kiln_size *start =
      kiln_size_times(kiln_panel_row_place(state, kiln_panel_row_position(state)), bytes);
  int distance = PREFETCH_DISTANCE_BYTES / kiln_stripe_count(state->tiling->is_striped);
  for (int64_t byte = kiln_round_up(passed, KILN_ALIGNMENT) - passed; byte < bytes;
       byte += KILN_ALIGNMENT) {
    prefetch(state, kiln_size_plus(start, byte + distance));
  }
}

static void prefetch_next_span(const kiln_contraction *state) {
  const kiln_size *panel_row = kiln_panel_row_position(state);
  const kiln_size *stripe = kiln_size_times(stripe_start(state, panel_row), panel_row_bytes(state));
  const kiln_size *advance =
      kiln_size_multiply(place_in_stripe(state, panel_row), state->prefetch_stride);
  prefetch(state, kiln_size_add(kiln_size_add(stripe, state->prefetch_start), advance));
}

void kiln_prefetch_weights(const kiln_contraction *state, int place_in_trip) {
  int64_t bytes = panel_row_bytes(state);
  int64_t passed = place_in_trip / kiln_stripe_count(state->tiling->is_striped) * bytes;
  if (state->prefetches_own_panel) {
    prefetch_own_panel(state, passed);
  } else if (state->prefetch_start != NULL && passed % PREFETCH_SPACING_BYTES < bytes) {
    prefetch_next_span(state);
  }
}
