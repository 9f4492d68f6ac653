/* The window template, for pooling and depthwise convolution. Vectors run along the channels. A
   window inside the input has its taps unrolled; one on the border loops over those that count. */
#include "lower/arithmetic.h"
#include "lower/element.h"
#include "lower/structure.h"
#include "lower/templates.h"

enum { MAX_UNROLLED_TAPS = 9 };
static const double INTERIOR_ODDS = 0.9;

typedef struct window {
  const kiln_node *node;
  int spatial_rank;
  kiln_index result;
  kiln_index taps;
  kiln_shape tap_counts;
  kiln_instruction *total;
} window;

const kiln_size *kiln_tap_position(kiln_emitter *emitter, const kiln_node *node, int spatial_axis,
                                   const kiln_size *position, const kiln_size *tap) {
  const kiln_attributes *attributes = node->attributes;
  const kiln_size *start = kiln_size_times(position, attributes->strides.items[spatial_axis]);
  start = kiln_size_subtract(start, kiln_local(emitter, attributes->offsets.sizes[spatial_axis]));
  return kiln_size_add(start, kiln_size_times(tap, attributes->dilations.items[spatial_axis]));
}

static const kiln_size *position_of(kiln_emitter *emitter, const window *state, int axis,
                                    const kiln_size *tap) {
  return kiln_tap_position(emitter, state->node, axis, state->result.sizes[1 + axis], tap);
}

static const kiln_size *extent_of(kiln_emitter *emitter, const window *state, int axis) {
  return kiln_local(emitter, kiln_dimension(kiln_operand(state->node, 0), 1 + axis));
}

static void accumulate(kiln_emitter *emitter, window *state) {
  const kiln_node *node = state->node;
  kiln_loop_builder *loops = emitter->loops;
  kiln_index place = state->result;
  for (int axis = 0; axis < state->spatial_rank; axis++) {
    place.sizes[1 + axis] = position_of(emitter, state, axis, state->taps.sizes[axis]);
  }
  if (node->op == KILN_OP_REDUCE_WINDOW) {
    kiln_instruction *element = kiln_element(emitter, kiln_operand(node, 0), &place);
    state->total = kiln_emit_combine(loops, node->attributes->combiner, state->total, element);
    return;
  }
  int last = place.rank - 1;
  kiln_index in_filter = state->taps;
  kiln_shape_append(&in_filter, kiln_number(emitter, 0));
  kiln_shape_append(&in_filter, place.sizes[last]);
  const kiln_size *channels = kiln_local(emitter, kiln_dimension(&node->results[0], last));
  const kiln_size *multiplier = kiln_size_floor_over(channels, node->attributes->groups);
  place.sizes[last] = kiln_size_floor_divide(place.sizes[last], multiplier);
  kiln_instruction *element = kiln_element(emitter, kiln_operand(node, 0), &place);
  kiln_instruction *weight = kiln_element(emitter, kiln_operand(node, 1), &in_filter);
  element = kiln_emit_cast(loops, element, state->total->dtype);
  weight = kiln_emit_cast(loops, weight, state->total->dtype);
  state->total = kiln_emit_fma(loops, element, weight, state->total);
}

static void accumulate_inside(kiln_emitter *emitter, window *state, int axis) {
  if (axis == state->spatial_rank) {
    accumulate(emitter, state);
    return;
  }
  const kiln_size *count = state->tap_counts.sizes[axis];
  const kiln_size *remaining =
      kiln_shape_product(&emitter->indices, &state->tap_counts, axis, state->spatial_rank);
  if (kiln_size_is_constant(count, NULL) && remaining->bounds.high <= MAX_UNROLLED_TAPS) {
    for (int64_t tap = 0; tap < count->bounds.high; tap++) {
      state->taps.sizes[axis] = kiln_number(emitter, tap);
      accumulate_inside(emitter, state, axis + 1);
    }
    return;
  }
  kiln_loop loop =
      kiln_open_loop(emitter, kiln_number(emitter, 0), count, (kiln_carried){&state->total, 1});
  state->taps.sizes[axis] = loop.counter;
  accumulate_inside(emitter, state, axis + 1);
  kiln_close_loop(emitter, &loop);
}

static void accumulate_clipped(kiln_emitter *emitter, window *state, int axis) {
  if (axis == state->spatial_rank) {
    accumulate(emitter, state);
    return;
  }
  const kiln_size *zero = kiln_number(emitter, 0);
  int64_t dilation = state->node->attributes->dilations.items[axis];
  const kiln_size *start = position_of(emitter, state, axis, zero);
  const kiln_size *room = kiln_size_subtract(extent_of(emitter, state, axis), start);
  const kiln_size *first =
      kiln_size_max(kiln_size_ceil_over(kiln_size_times(start, -1), dilation), zero);
  const kiln_size *end =
      kiln_size_min(kiln_size_ceil_over(room, dilation), state->tap_counts.sizes[axis]);
  kiln_loop loop = kiln_open_loop(emitter, first, end, (kiln_carried){&state->total, 1});
  state->taps.sizes[axis] = loop.counter;
  accumulate_clipped(emitter, state, axis + 1);
  kiln_close_loop(emitter, &loop);
}

static kiln_instruction *emit_is_inside(kiln_emitter *emitter, const window *state) {
  kiln_instruction *holds = NULL;
  for (int axis = 0; axis < state->spatial_rank; axis++) {
    const kiln_size *first = position_of(emitter, state, axis, kiln_number(emitter, 0));
    const kiln_size *span = kiln_size_times(kiln_size_plus(state->tap_counts.sizes[axis], -1),
                                            state->node->attributes->dilations.items[axis]);
    holds = kiln_emit_inside(emitter, holds, first,
                             kiln_size_subtract(extent_of(emitter, state, axis), span));
  }
  return holds;
}

kiln_instruction *kiln_emit_window(kiln_emitter *emitter, const kiln_index *index) {
  const kiln_node *node = emitter->stage->anchor;
  window state = {node, index->rank - 2, *index, {index->rank - 2}};
  for (int axis = 0; axis < state.spatial_rank; axis++) {
    kiln_shape_append(&state.tap_counts, kiln_local(emitter, kiln_tap_count(node, axis)));
  }
  kiln_dtype dtype = kiln_dtype_computed(node->results[0].type.dtype);
  kiln_instruction *identity = kiln_emit_constant(
      emitter->loops, dtype, kiln_op_identity(node->attributes->combiner, dtype));
  identity = kiln_emit_splat(emitter->loops, identity, emitter->vector.lanes);

  bool has_border = !kiln_windows_stay_inside(node);
  if (has_border) kiln_open_if(emitter->loops, emit_is_inside(emitter, &state), INTERIOR_ODDS);
  state.total = identity;
  accumulate_inside(emitter, &state, 0);
  if (!has_border) return state.total;
  kiln_open_else(emitter->loops, state.total);
  state.total = identity;
  accumulate_clipped(emitter, &state, 0);
  return kiln_close_if(emitter->loops, state.total);
}
