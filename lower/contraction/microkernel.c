/* The GEMM microkernel: it sums one tile over the rows of a panel, and over those of its list. */
#include "base/integer.h"
#include "lower/contraction/contraction.h"
#include "lower/emit/element.h"
#include "lower/math/elementwise.h"
#include "lower/strategy/graph_queries.h"
#include "lower/templates/window.h"

enum {
  DEPTH_UNROLL = KILN_STRIPES, /* Each unrolled row then has a stripe of its own. */
  MAX_WHOLLY_UNROLLED_DEPTH = 5,
};

void kiln_clear_sums(const kiln_contraction *state, kiln_loop_values sums, kiln_dtype dtype) {
  kiln_loop_builder *loops = state->emitter->loops;
  kiln_instruction *zero = kiln_emit_constant(loops, dtype, (kiln_scalar){0});
  for (int i = 0; i < sums.count; i++) {
    sums.values[i] = kiln_emit_splat(loops, zero, state->tiling->lanes);
  }
}

void kiln_store_sums(const kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *start = kiln_size_add(state->tile_start, emitter->vector.lane);
  for (int i = 0; i < state->height * kiln_tile_vectors(state); i++) {
    kiln_store(emitter, state->tile_buffer, state->dtype,
               kiln_size_plus(start, (int64_t)i * state->tiling->lanes), state->sums[i]);
  }
}

static void start_sums(kiln_contraction *state, const kiln_shape *depth) {
  kiln_open_tile_chunks(state, depth);
  kiln_clear_sums(state, kiln_tile_sums(state), state->dtype);
}

static void finish_sums(kiln_contraction *state) {
  kiln_store_sums(state);
  kiln_close_tile_chunks(state);
}

static kiln_index left_index(const kiln_contraction *state, int row, const kiln_size *depth) {
  kiln_emitter *emitter = state->emitter;
  kiln_index index = state->row_indices[row];
  int taps = state->depth.rank - 1;
  if (state->node->op == KILN_OP_CONVOLUTION) {
    const kiln_size *channels =
        kiln_size_times(state->depth.sizes[taps], state->tiling->lane_depth);
    depth = kiln_size_add(kiln_size_multiply(state->batch, channels), depth);
  }
  index.sizes[index.rank - 1] = depth;
  for (int axis = 0; axis < taps; axis++) {
    index.sizes[1 + axis] = kiln_tap_position(emitter, state->node, axis, index.sizes[1 + axis],
                                              state->depth_index.sizes[axis]);
  }
  return index;
}

kiln_instruction *kiln_left_element(const kiln_contraction *state, int row,
                                    const kiln_size *depth) {
  kiln_index index = left_index(state, row, depth);
  return kiln_element(state->emitter, kiln_operand(state->node, 0), &index);
}

kiln_instruction *kiln_left_lane(const kiln_contraction *state, const kiln_value *left, int row,
                                 const kiln_size *position) {
  kiln_emitter *emitter = state->emitter;
  int count = KILN_BYTES_PER_LANE / (int)kiln_dtype_bytes(left->type.dtype);
  kiln_vector columns = emitter->vector;
  emitter->vector = kiln_whole_vector(emitter, count);
  kiln_index index =
      left_index(state, row, kiln_size_add(kiln_size_times(position, count), emitter->vector.lane));
  kiln_instruction *elements =
      kiln_emit_splat(emitter->loops, kiln_element(emitter, left, &index), count);
  emitter->vector = columns;
  return kiln_emit_splat(emitter->loops, kiln_emit_regroup(emitter->loops, elements, KILN_I32),
                         columns.lanes);
}

/* The offset in lanes of the panel row that comes `later` rows after the one in hand. */
static const kiln_size *panel_row_offset(const kiln_contraction *state, int later) {
  const kiln_size *panel_row = kiln_size_plus(kiln_panel_row_position(state), later);
  return kiln_size_times(kiln_panel_row_place(state, panel_row), state->tiling->width);
}

static kiln_instruction *unpacked_vector(const kiln_contraction *state, int vector) {
  kiln_emitter *emitter = state->emitter;
  const kiln_value *right = kiln_operand(state->node, 1);
  kiln_index index = state->row_indices[0];
  const kiln_size *column =
      kiln_size_add(kiln_first_column(state), kiln_column_in_tile(state, vector));
  index.sizes[index.rank - 2] = kiln_panel_row_position(state);
  index.sizes[index.rank - 1] = column;
  bool is_whole = kiln_size_is_multiple(state->columns, state->tiling->width);
  kiln_instruction *zero =
      kiln_emit_constant(emitter->loops, kiln_dtype_computed(right->type.dtype), (kiln_scalar){0});
  return kiln_element_if(emitter, is_whole ? NULL : kiln_emit_less(emitter, column, state->columns),
                         right, &index, zero);
}

/* Multiplies by the panel row in hand, which starts at `offset` in `part`. */
static void multiply_elements(kiln_contraction *state, kiln_panel_part part,
                              const kiln_size *offset) {
  kiln_loop_builder *loops = state->emitter->loops;
  int vectors = kiln_tile_vectors(state);
  kiln_instruction *right[KILN_MAX_TILE_VECTORS];
  for (int vector = 0; vector < vectors; vector++) {
    right[vector] = state->tiling->is_packed ? kiln_panel_vector(state, part, offset, vector)
                                             : unpacked_vector(state, vector);
    right[vector] = kiln_emit_cast(loops, right[vector], state->dtype);
  }
  const kiln_size *depth = state->depth_index.sizes[state->depth.rank - 1];
  for (int row = 0; row < state->height; row++) {
    kiln_instruction *left =
        kiln_emit_cast(loops, kiln_left_element(state, row, depth), state->dtype);
    left = kiln_emit_splat(loops, left, state->tiling->lanes);
    for (int vector = 0; vector < vectors; vector++) {
      kiln_instruction **sum = &state->sums[row * vectors + vector];
      *sum = kiln_emit_fma(loops, left, right[vector], *sum);
    }
  }
}

static kiln_instruction *widen_to_words(kiln_loop_builder *loops, kiln_instruction *pairs) {
  kiln_instruction *bytes = kiln_emit_regroup(loops, pairs, KILN_I8);
  return kiln_emit_regroup(loops, kiln_emit_cast(loops, bytes, KILN_I16), KILN_I32);
}

static kiln_lane_dot kind_of_dot(const kiln_tiling *tiling, kiln_panel_part part) {
  if (tiling->product == KILN_PRODUCT_WORDS) return KILN_DOT_OF_WORDS;
  return part == KILN_PANEL_VALUES && tiling->bundle_rows > 0 ? KILN_DOT_OF_SMALL_BYTES
                                                              : KILN_DOT_OF_BYTES;
}

/* Likewise where a lane holds several elements of the depth. Bytes that are summed in 16 bits take
   all panel rows of their group at once. */
static void multiply_lanes(kiln_contraction *state, kiln_panel_part part, const kiln_size *offset) {
  kiln_loop_builder *loops = state->emitter->loops;
  kiln_lane_dot kind = kind_of_dot(state->tiling, part);
  int vectors = kiln_tile_vectors(state);
  int count = kind == KILN_DOT_OF_SMALL_BYTES ? state->tiling->bundle_rows : 1;
  kiln_instruction *right[KILN_MAX_TILE_VECTORS][KILN_MAX_BUNDLE_ROWS];
  for (int i = 0; i < count; i++) {
    const kiln_size *start = i == 0 ? offset : panel_row_offset(state, i);
    for (int vector = 0; vector < vectors; vector++) {
      kiln_instruction *stored = kiln_panel_vector(state, part, start, vector);
      right[vector][i] = stored->dtype == KILN_I32 ? stored : widen_to_words(loops, stored);
    }
  }
  const kiln_size *first = state->depth_index.sizes[state->depth.rank - 1];
  for (int row = 0; row < state->height; row++) {
    kiln_instruction *left[KILN_MAX_BUNDLE_ROWS];
    for (int i = 0; i < count; i++) {
      left[i] = kiln_left_lane(state, kiln_operand(state->node, 0), row, kiln_size_plus(first, i));
    }
    for (int vector = 0; vector < vectors; vector++) {
      /* The weights of the largest groups do not fit in registers. */
      for (int i = 0; count == KILN_MAX_BUNDLE_ROWS && i < count; i++) {
        right[vector][i] = kiln_emit_reload(loops, right[vector][i]);
      }
      kiln_instruction **sum = &state->sums[row * vectors + vector];
      *sum = kiln_emit_lane_dot(loops, kind, *sum, left, right[vector], count);
    }
  }
}

static void multiply(kiln_contraction *state, kiln_panel_part part, const kiln_size *offset) {
  if (state->tiling->lane_depth > 1) {
    multiply_lanes(state, part, offset);
  } else {
    multiply_elements(state, part, offset);
  }
  /* The tile fills the registers. If LLVM started on the next panel row early, it would spill.
     Bytes that are summed in 16 bits have long chains, and gain more from the overlap. */
  if (state->tiling->bundle_rows == 0) kiln_emit_fence(state->emitter->loops);
}

static int unroll_factor(const kiln_size *extent) {
  int64_t count;
  if (kiln_size_is_constant(extent, &count) && count <= MAX_WHOLLY_UNROLLED_DEPTH) {
    return (int)kiln_larger(count, 1);
  }
  int factor = DEPTH_UNROLL;
  while (!kiln_size_is_multiple(extent, factor)) {
    factor /= 2;
  }
  return factor;
}

static void sum_innermost_axis(kiln_contraction *state, int axis) {
  kiln_emitter *emitter = state->emitter;
  int unroll = unroll_factor(state->depth.sizes[axis]);
  kiln_counted_loop loop = kiln_open_depth_loop(state, axis, state->depth.sizes[axis], unroll);
  for (int panel_row = 0; panel_row < unroll; panel_row++) {
    state->depth_index.sizes[axis] =
        kiln_size_plus(kiln_size_times(loop.counter, unroll), panel_row);
    kiln_prefetch_weights(state, panel_row);
    if (panel_row % kiln_larger(state->tiling->bundle_rows, 1) != 0) continue;
    multiply(state, KILN_PANEL_VALUES, panel_row_offset(state, 0));
  }
  kiln_close_loop(emitter, &loop);
}

static void sum_panel(kiln_contraction *state, int axis) {
  kiln_emitter *emitter = state->emitter;
  if (axis == state->depth.rank - 1) {
    sum_innermost_axis(state, axis);
    return;
  }
  kiln_counted_loop taps = kiln_open_depth_loop(state, axis, state->depth.sizes[axis], 1);
  state->depth_index.sizes[axis] = taps.counter;
  sum_panel(state, axis + 1);
  kiln_close_loop(emitter, &taps);
}

/* A number from the list, which is from 0 up to `limit`. */
static const kiln_size *read_list(const kiln_contraction *state, kiln_dtype dtype,
                                  const kiln_size *offset, int64_t limit) {
  kiln_emitter *emitter = state->emitter;
  kiln_instruction *number =
      kiln_load(emitter, kiln_part_buffer(state, KILN_PANEL_LIST), dtype, offset);
  return kiln_bind(emitter, kiln_emit_cast(emitter->loops, number, KILN_I64),
                   (kiln_bounds){0, limit - 1}, limit / 2);
}

static const kiln_size *read_field(const kiln_contraction *state, int field, int64_t limit) {
  const kiln_size *first = kiln_size_times(kiln_panel_number(state), KILN_LIST_FIELDS);
  return read_list(state, KILN_I64, kiln_size_plus(first, field), limit);
}

/* Zero times an infinity is NaN. So unless the left operand is finite, the loop goes on through the
   positions that were left out, with the list's row of zeros. */
static const kiln_size *count_list_trips(const kiln_contraction *state, const kiln_size *listed) {
  kiln_emitter *emitter = state->emitter;
  const kiln_value *is_finite = state->plan->finite_guard;
  if (is_finite == NULL) return listed;
  kiln_instruction *trips = kiln_emit_select(
      emitter->loops, kiln_element(emitter, is_finite, &(kiln_index){0}),
      kiln_emit_size(emitter, listed), kiln_emit_size(emitter, kiln_panel_row_count(state)));
  return kiln_bind(emitter, trips, listed->bounds, kiln_index_guess(emitter, listed));
}

typedef struct list_extent {
  const kiln_size *length;
  const kiln_size *trips;
} list_extent;

static list_extent measure_list(const kiln_contraction *state) {
  int64_t panel_rows = kiln_panel_row_count(state)->bounds.high;
  const kiln_size *length = read_field(state, KILN_LIST_COUNT, panel_rows + 1);
  return (list_extent){length, count_list_trips(state, length)};
}

static void sum_list(kiln_contraction *state, list_extent list) {
  kiln_emitter *emitter = state->emitter;
  int64_t width = state->tiling->width;
  int64_t lane_bytes = (int64_t)kiln_dtype_bytes(kiln_part_dtype(state, KILN_PANEL_LIST));
  int64_t panel_rows = kiln_panel_row_count(state)->bounds.high;
  const kiln_size *start = read_field(state, KILN_LIST_OFFSET, KILN_MAX_TENSOR_BYTES);
  const kiln_size *entry_bytes =
      kiln_size_times(kiln_size_plus(list.length, 1), width * lane_bytes);
  const kiln_size *positions =
      kiln_size_floor_over(kiln_size_add(start, entry_bytes), sizeof(int32_t));

  kiln_counted_loop loop = kiln_open_depth_loop(state, 0, list.trips, 1);
  const kiln_size *position =
      read_list(state, KILN_I32, kiln_size_add(positions, loop.counter), panel_rows);
  kiln_unflatten(emitter, &state->depth, 0, state->depth.rank, position, &state->depth_index);
  const kiln_size *entry =
      list.trips == list.length ? loop.counter : kiln_size_min(loop.counter, list.length);
  multiply(state, KILN_PANEL_LIST,
           kiln_size_add(kiln_size_floor_over(start, lane_bytes), kiln_size_times(entry, width)));
  kiln_close_loop(emitter, &loop);
}

void kiln_sum_tile(kiln_contraction *state) {
  if (state->tiling->listing == KILN_LIST_NONZERO) {
    list_extent list = measure_list(state);
    start_sums(state, &(kiln_shape){1, {list.trips}});
    sum_list(state, list);
  } else {
    start_sums(state, &state->depth);
    sum_panel(state, 0);
    /* Only bytes have such a list, and their depth is summed whole. */
    if (state->tiling->listing == KILN_LIST_LARGE) sum_list(state, measure_list(state));
  }
  finish_sums(state);
}

void kiln_sum_widened(kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_size *depth = kiln_size_times(state->depth.sizes[0], state->tiling->lane_depth);
  start_sums(state, &(kiln_shape){1, {depth}});
  kiln_counted_loop loop = kiln_open_depth_loop(state, 0, depth, DEPTH_UNROLL);
  for (int panel_row = 0; panel_row < DEPTH_UNROLL; panel_row++) {
    const kiln_size *position =
        kiln_size_plus(kiln_size_times(loop.counter, DEPTH_UNROLL), panel_row);
    state->depth_index.sizes[0] = position;
    multiply_elements(state, KILN_PANEL_WIDENED, kiln_size_times(position, state->tiling->width));
    kiln_emit_fence(emitter->loops);
  }
  kiln_close_loop(emitter, &loop);
  finish_sums(state);
}
