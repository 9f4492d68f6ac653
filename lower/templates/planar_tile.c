/* The taps of a planar tile. One in the middle of a row is taken whole. One at either end is taken
   in parts, as many as hold results, and only those load with masks. */
#include "lower/templates/planar_tile.h"

#include "lower/emit/denormals.h"
#include "lower/emit/element.h"
#include "lower/math/elementwise.h"
#include "lower/templates/window.h"

enum {
  MAX_UNROLLED_TAPS = 12,
  MAX_TOTALS = KILN_MAX_PLANAR_CHANNELS * KILN_MAX_PLANAR_VECTORS * KILN_MAX_TOTAL_PARTS,
};

static const double EVEN_ODDS = 0.5;

/* A walk over the taps, for a tile or a part of one. */
typedef struct walk {
  const kiln_planar_tile *tile;
  kiln_emitter *emitter;
  int row_axis; /* The last spatial axis. */
  bool is_saving;
  bool is_masked;
  int vectors;
  const kiln_size *first; /* Its first position in the tile. */
  kiln_vector vector;
  kiln_vector span;     /* All the inputs that a strided vector covers. */
  kiln_index in_filter; /* The taps, and then the group's input channel. */
  kiln_loop_values totals;
} walk;

static kiln_instruction **total_at(const walk *state, int channel, int vector) {
  int64_t position = (int64_t)channel * state->vectors + vector;
  return &state->totals.values[position * state->tile->accumulator.part_count];
}

static const kiln_size *input_extent(const kiln_planar_tile *tile, int axis) {
  const kiln_value *input = kiln_operand(tile->node, 0);
  return kiln_index_of_size(tile->emitter, kiln_dimension(input, KILN_FIRST_PLANAR_AXIS + axis));
}

static const kiln_size *input_position(const kiln_planar_tile *tile, int axis,
                                       const kiln_size *tap) {
  return kiln_tap_position(tile->emitter, tile->node, axis,
                           tile->result.sizes[KILN_FIRST_PLANAR_AXIS + axis], tap);
}

const kiln_size *kiln_planar_length(const kiln_planar_tile *tile) {
  return kiln_chunk_length(tile->emitter, tile->row_length,
                           tile->result.sizes[tile->result.rank - 1],
                           kiln_planar_width(tile->plan));
}

/* Loading */

/* The current vector of the input's row in hand. The input is stored, so a mask may be empty. */
static kiln_instruction *load_from_row(const walk *state, const kiln_size *position) {
  const kiln_planar_tile *tile = state->tile;
  kiln_emitter *emitter = state->emitter;
  kiln_loop_builder *loops = emitter->loops;
  int lanes = emitter->vector.lanes;
  kiln_index place = tile->result;
  place.sizes[KILN_PLANE_AXIS] = kiln_size_add(kiln_size_times(tile->group, tile->plan->inputs),
                                               state->in_filter.sizes[state->row_axis + 1]);
  for (int axis = 0; axis < state->row_axis; axis++) {
    place.sizes[KILN_FIRST_PLANAR_AXIS + axis] =
        input_position(tile, axis, state->in_filter.sizes[axis]);
  }
  place.sizes[place.rank - 1] = position;
  const kiln_value *input = kiln_operand(tile->node, 0);
  if (!state->is_masked) return kiln_emit_splat(loops, kiln_element(emitter, input, &place), lanes);

  kiln_instruction *is_inside =
      kiln_emit_inside(emitter, NULL, position, input_extent(tile, state->row_axis));
  emitter->vector.mask = kiln_emit_splat(loops, is_inside, lanes);
  kiln_instruction *element = kiln_element(emitter, input, &place);
  bool is_padded_already = element->lanes > 1 && tile->accumulator.combiner == KILN_OP_ADD;
  if (is_padded_already) return element;
  kiln_instruction *padding =
      kiln_emit_cast(loops, kiln_neutral_term(&tile->accumulator), element->dtype);
  return kiln_emit_select(loops, emitter->vector.mask, element, padding);
}

/* What the current taps give one vector. With a stride, neighbouring taps take different lanes of
   the same load. */
static kiln_instruction *load_input(const walk *state, int vector) {
  kiln_emitter *emitter = state->emitter;
  int64_t stride = state->tile->plan->rows.stride;
  const kiln_size *tap = state->in_filter.sizes[state->row_axis];
  const kiln_size *in_tile = kiln_size_plus(state->first, (int64_t)vector * state->vector.lanes);
  const kiln_size *first = kiln_size_add(input_position(state->tile, state->row_axis, tap),
                                         kiln_size_times(in_tile, stride));
  kiln_instruction *element;
  if (state->span.lanes == state->vector.lanes) {
    element =
        load_from_row(state, kiln_size_add(first, kiln_size_times(state->vector.lane, stride)));
  } else {
    int64_t fixed_tap = 0;
    kiln_size_is_constant(tap, &fixed_tap);
    int64_t dilation = state->tile->node->attributes->dilations.items[state->row_axis];
    int64_t phase = fixed_tap * dilation % stride;
    emitter->vector = state->span;
    element = load_from_row(state, kiln_size_add(kiln_size_plus(first, -phase), state->span.lane));
    int64_t places[KILN_MAX_LANES];
    for (int lane = 0; lane < state->vector.lanes; lane++) {
      places[lane] = phase + lane * stride;
    }
    element = kiln_emit_shuffle(emitter->loops, element, element, places, state->vector.lanes);
  }
  emitter->vector = state->vector;
  return kiln_emit_cast(emitter->loops, element, state->tile->accumulator.dtype);
}

/* Where a vector lies in one of the buffers on the stack, whose rows are as wide as a tile. */
static const kiln_size *slot_in_row(const walk *state, const kiln_size *row, int vector) {
  const kiln_size *first =
      kiln_size_add(kiln_size_times(row, kiln_planar_width(state->tile->plan)), state->first);
  return kiln_size_add(kiln_size_plus(first, (int64_t)vector * state->vector.lanes),
                       state->vector.lane);
}

static const kiln_size *saved_slot(const walk *state, int vector) {
  const kiln_planar_tile *tile = state->tile;
  kiln_shape filter = kiln_index_shape(state->emitter, &kiln_operand(tile->node, 1)->type.shape);
  const kiln_size *term =
      kiln_flatten_axes(state->emitter, &filter, 0, filter.rank - 1, &state->in_filter);
  const kiln_size *earlier = kiln_size_times(tile->place_in_stretch, tile->plan->rows.terms);
  return slot_in_row(state, kiln_size_add(earlier, term), vector);
}

/* One tap */

static void save_tap(const walk *state) {
  for (int vector = 0; vector < state->vectors; vector++) {
    kiln_store(state->emitter, state->tile->saved, state->tile->accumulator.dtype,
               saved_slot(state, vector), load_input(state, vector));
  }
}

static kiln_instruction *load_weight(const walk *state, int channel) {
  const kiln_planar_tile *tile = state->tile;
  kiln_loop_builder *loops = state->emitter->loops;
  kiln_index place = state->in_filter;
  kiln_shape_append(&place, kiln_size_plus(tile->result.sizes[KILN_PLANE_AXIS], channel));
  kiln_instruction *weight = kiln_element(state->emitter, kiln_operand(tile->node, 1), &place);
  return kiln_emit_splat(loops, kiln_emit_cast(loops, weight, tile->accumulator.dtype),
                         state->vector.lanes);
}

static void fold_tap(const walk *state) {
  const kiln_planar_tile *tile = state->tile;
  kiln_instruction *inputs[KILN_MAX_PLANAR_VECTORS];
  for (int vector = 0; vector < state->vectors; vector++) {
    inputs[vector] = tile->saved == NULL
                         ? load_input(state, vector)
                         : kiln_load(state->emitter, tile->saved, tile->accumulator.dtype,
                                     saved_slot(state, vector));
    if (kiln_has_filter(tile->node)) continue;
    kiln_fold_term(&tile->accumulator, total_at(state, 0, vector), inputs[vector]);
  }
  if (!kiln_has_filter(tile->node)) return;
  for (int channel = 0; channel < tile->plan->tiling.channels; channel++) {
    kiln_instruction *weight = load_weight(state, channel);
    for (int vector = 0; vector < state->vectors; vector++) {
      kiln_fold_product(&tile->accumulator, total_at(state, channel, vector), inputs[vector],
                        weight);
    }
  }
}

/* All taps */

static void walk_row(walk *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  int64_t tap_count = state->tile->node->attributes->window.items[state->row_axis];
  int64_t unrolled = tap_count <= MAX_UNROLLED_TAPS ? tap_count : 1;
  kiln_counted_loop channels = kiln_open_loop(
      emitter, zero, kiln_fixed_index(emitter, state->tile->plan->inputs), state->totals);
  state->in_filter.sizes[state->row_axis + 1] = channels.counter;
  kiln_counted_loop taps =
      kiln_open_loop(emitter, zero, kiln_fixed_index(emitter, tap_count / unrolled), state->totals);
  for (int tap = 0; tap < unrolled; tap++) {
    state->in_filter.sizes[state->row_axis] = kiln_size_plus(taps.counter, tap);
    (state->is_saving ? save_tap : fold_tap)(state);
  }
  kiln_close_loop(emitter, &taps);
  kiln_close_loop(emitter, &channels);
}

/* Loops over just the rows that fall inside the input. */
static void walk_from(walk *state, int axis) {
  const kiln_planar_tile *tile = state->tile;
  kiln_emitter *emitter = state->emitter;
  if (axis == state->row_axis) {
    walk_row(state);
    return;
  }
  const kiln_size *tap_count =
      kiln_fixed_index(emitter, tile->node->attributes->window.items[axis]);
  kiln_counted_loop taps =
      kiln_open_taps(emitter, tile->node, axis, tile->result.sizes[KILN_FIRST_PLANAR_AXIS + axis],
                     tap_count, input_extent(tile, axis), state->totals);
  state->in_filter.sizes[axis] = taps.counter;
  walk_from(state, axis + 1);
  kiln_close_loop(emitter, &taps);
}

static void walk_taps(walk state) {
  const kiln_planar_tile *tile = state.tile;
  kiln_emitter *emitter = state.emitter;
  int channels = state.is_saving ? 0 : tile->plan->tiling.channels;
  kiln_instruction *totals[MAX_TOTALS];
  state.totals =
      (kiln_loop_values){totals, channels * state.vectors * tile->accumulator.part_count};
  kiln_vector outer = emitter->vector;
  emitter->vector = state.vector;
  for (int i = 0; i < channels * state.vectors; i++) {
    kiln_start_total(&tile->accumulator, total_at(&state, 0, i), state.vector.lanes);
  }
  kiln_open_products(emitter);
  walk_from(&state, 0);
  kiln_close_products(emitter);
  for (int i = 0; i < channels * state.vectors; i++) {
    const kiln_size *channel = kiln_fixed_index(emitter, i / state.vectors);
    kiln_store(emitter, tile->totals, tile->accumulator.dtype,
               slot_in_row(&state, channel, i % state.vectors),
               kiln_finish_total(&tile->accumulator, total_at(&state, 0, i), false));
  }
  emitter->vector = outer;
}

/* Whole tiles, and the parts of others */

static void walk_parts(walk state, bool is_masked) {
  kiln_emitter *emitter = state.emitter;
  const kiln_planar_tiling *tiling = &state.tile->plan->tiling;
  int64_t width = (int64_t)tiling->edge_vectors * tiling->lanes;
  const kiln_size *count = tiling->edge_vectors == tiling->vectors
                               ? kiln_fixed_index(emitter, 1)
                               : kiln_size_ceil_over(kiln_planar_length(state.tile), width);
  kiln_counted_loop parts =
      kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), count, (kiln_loop_values){0});
  /* Unless the position is pinned, the masks are computed ahead of the branch, for every tile. */
  kiln_planar_tile pinned = *state.tile;
  const kiln_size **position = &pinned.result.sizes[pinned.result.rank - 1];
  *position = kiln_pinned_index(emitter, *position);
  state.tile = &pinned;
  state.is_masked = is_masked;
  state.vectors = tiling->edge_vectors;
  state.first = kiln_size_times(parts.counter, width);
  walk_taps(state);
  kiln_close_loop(emitter, &parts);
}

/* Whether all that the tile's loads cover lies inside the input's row. */
static kiln_instruction *reads_inside(const walk *state) {
  const kiln_planar_tile *tile = state->tile;
  const kiln_attributes *attributes = tile->node->attributes;
  int axis = state->row_axis;
  int64_t covered = (attributes->window.items[axis] - 1) * attributes->dilations.items[axis] +
                    kiln_planar_width(tile->plan) * tile->plan->rows.stride;
  const kiln_size *starts = kiln_size_plus(input_extent(tile, axis), 1 - covered);
  if (starts->bounds.high <= 0) {
    return kiln_emit_constant(state->emitter->loops, KILN_BOOL, (kiln_scalar){0});
  }
  const kiln_size *start = input_position(tile, axis, kiln_fixed_index(state->emitter, 0));
  return kiln_emit_inside(state->emitter, NULL, start, starts);
}

static kiln_instruction *needs_every_part(const walk *state) {
  const kiln_planar_tiling *tiling = &state->tile->plan->tiling;
  if (tiling->edge_vectors == tiling->vectors) {
    return kiln_emit_constant(state->emitter->loops, KILN_BOOL, (kiln_scalar){.integer = true});
  }
  int64_t before_last = (int64_t)(tiling->vectors - tiling->edge_vectors) * tiling->lanes;
  return kiln_emit_less(state->emitter, kiln_fixed_index(state->emitter, before_last),
                        kiln_planar_length(state->tile));
}

static void walk_tile(const kiln_planar_tile *tile, bool is_saving) {
  kiln_emitter *emitter = tile->emitter;
  const kiln_planar_plan *plan = tile->plan;
  int row_axis = tile->node->attributes->window.count - 1;
  walk state = {tile,
                emitter,
                row_axis,
                is_saving,
                .vectors = plan->tiling.vectors,
                .first = kiln_fixed_index(emitter, 0),
                .in_filter = {row_axis + 2}};
  state.vector = state.span = kiln_whole_vector(emitter, plan->tiling.lanes);
  if (plan->rows.stride > 1 && plan->rows.stride <= KILN_MAX_THINNED_STRIDE) {
    state.span = kiln_whole_vector(emitter, plan->tiling.lanes * (int)plan->rows.stride);
  }

  bool reads_input = is_saving || tile->saved == NULL;
  kiln_instruction *is_whole = reads_input ? reads_inside(&state) : needs_every_part(&state);
  if (is_whole->kind != KILN_LOOP_CONSTANT) {
    kiln_open_if(emitter->loops, is_whole, EVEN_ODDS);
    walk_taps(state);
    kiln_open_else(emitter->loops, NULL);
    walk_parts(state, reads_input);
    kiln_close_if(emitter->loops, NULL);
  } else if (is_whole->immediate.integer) {
    walk_taps(state);
  } else {
    walk_parts(state, reads_input);
  }
}

void kiln_save_planar_inputs(const kiln_planar_tile *tile) {
  walk_tile(tile, true);
}

void kiln_fold_planar_tile(const kiln_planar_tile *tile) {
  walk_tile(tile, false);
}
