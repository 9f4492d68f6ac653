/* The window template, for pooling and depthwise convolution. Vectors run along the channels, and a
   tile of neighbouring results stays in registers, so each input and weight that is loaded serves
   several of them. */
#include "lower/templates/window.h"

#include "base/integer.h"
#include "lower/emit/denormals.h"
#include "lower/math/accumulator.h"
#include "lower/math/elementwise.h"
#include "lower/strategy/graph_queries.h"
#include "lower/templates/templates.h"

enum {
  MAX_TILE_WIDTH = 8,
  MAX_INTERLEAVED_TILE = 2, /* A wider tile leaves no registers for wider vectors. */
};

/* A stage's data. */
typedef struct window_tiling {
  int width; /* How many neighbours along the last spatial axis are computed together. */
} window_tiling;

typedef struct window {
  kiln_emitter *emitter;
  const kiln_node *node;
  int last_axis; /* The spatial axis that tiles lie along. */
  int width;
  kiln_index result; /* Of the tile's first result. */
  kiln_index taps;
  kiln_vector vector;
  kiln_instruction *stack;
  kiln_accumulator accumulator;
  kiln_instruction *totals[MAX_TILE_WIDTH * KILN_MAX_TOTAL_PARTS];
} window;

static kiln_instruction **total_of(window *state, int result) {
  return &state->totals[(int64_t)result * state->accumulator.part_count];
}

const kiln_size *kiln_tap_position(kiln_emitter *emitter, const kiln_node *node, int spatial_axis,
                                   const kiln_size *position, const kiln_size *tap) {
  const kiln_attributes *attributes = node->attributes;
  const kiln_size *start = kiln_size_times(position, attributes->strides.items[spatial_axis]);
  start = kiln_size_subtract(start,
                             kiln_index_of_size(emitter, attributes->offsets.sizes[spatial_axis]));
  return kiln_size_add(start, kiln_size_times(tap, attributes->dilations.items[spatial_axis]));
}

kiln_counted_loop kiln_open_taps(kiln_emitter *emitter, const kiln_node *node, int spatial_axis,
                                 const kiln_size *position, const kiln_size *tap_count,
                                 const kiln_size *extent, kiln_loop_values carried) {
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  int64_t dilation = node->attributes->dilations.items[spatial_axis];
  const kiln_size *start = kiln_tap_position(emitter, node, spatial_axis, position, zero);
  const kiln_size *before = kiln_size_ceil_over(kiln_size_times(start, -1), dilation);
  const kiln_size *room = kiln_size_ceil_over(kiln_size_subtract(extent, start), dilation);
  return kiln_open_loop(emitter, kiln_size_max(before, zero), kiln_size_min(room, tap_count),
                        carried);
}

static const kiln_size *position_of(const window *state, int axis, const kiln_size *tap) {
  return kiln_tap_position(state->emitter, state->node, axis, state->result.sizes[1 + axis], tap);
}

static const kiln_size *extent_of(const window *state, int axis) {
  return kiln_index_of_size(state->emitter, kiln_dimension(kiln_operand(state->node, 0), 1 + axis));
}

/* The input under the current taps, `distance` further along the last axis. */
static kiln_instruction *input_element(const window *state, int64_t distance, bool may_be_padding) {
  kiln_emitter *emitter = state->emitter;
  const kiln_node *node = state->node;
  kiln_index place = state->result;
  for (int axis = 0; axis <= state->last_axis; axis++) {
    place.sizes[1 + axis] = position_of(state, axis, state->taps.sizes[axis]);
  }
  const kiln_size **position = &place.sizes[1 + state->last_axis];
  *position = kiln_size_plus(*position, distance);
  if (node->op == KILN_OP_CONVOLUTION) {
    int last = place.rank - 1;
    const kiln_size *channels =
        kiln_index_of_size(emitter, kiln_dimension(&node->results[0], last));
    const kiln_size *multiplier = kiln_size_floor_over(channels, node->attributes->groups);
    place.sizes[last] = kiln_size_floor_divide(place.sizes[last], multiplier);
  }
  kiln_instruction *is_inside =
      may_be_padding
          ? kiln_emit_inside(emitter, NULL, *position, extent_of(state, state->last_axis))
          : NULL;
  const kiln_value *input = kiln_operand(node, 0);
  kiln_instruction *padding =
      kiln_emit_cast(emitter->loops, kiln_neutral_term(&state->accumulator), input->type.dtype);
  return kiln_element_if(emitter, is_inside, input, &place, padding);
}

/* `tap` counts on from the current tap of the last axis. */
static void accumulate(window *state, int result, int64_t tap, kiln_instruction *element) {
  kiln_emitter *emitter = state->emitter;
  const kiln_node *node = state->node;
  kiln_instruction **total = total_of(state, result);
  if (node->op == KILN_OP_REDUCE_WINDOW) {
    kiln_fold_term(&state->accumulator, total, element);
    return;
  }
  kiln_index in_filter = state->taps;
  in_filter.sizes[state->last_axis] = kiln_size_plus(in_filter.sizes[state->last_axis], tap);
  kiln_shape_append(&in_filter, kiln_fixed_index(emitter, 0));
  kiln_shape_append(&in_filter, state->result.sizes[state->result.rank - 1]);
  kiln_instruction *weight = kiln_element(emitter, kiln_operand(node, 1), &in_filter);
  element = kiln_emit_cast(emitter->loops, element, state->accumulator.dtype);
  weight = kiln_emit_cast(emitter->loops, weight, state->accumulator.dtype);
  kiln_fold_product(&state->accumulator, total, element, weight);
}

/* Unrolls every pair of a result and a tap along the last axis, taking together those that read
   the same input. */
static void accumulate_tile(window *state) {
  const kiln_attributes *attributes = state->node->attributes;
  int64_t stride = attributes->strides.items[state->last_axis];
  int64_t dilation = attributes->dilations.items[state->last_axis];
  int tap_count = (int)kiln_tap_count(state->node, state->last_axis)->bounds.high;
  state->taps.sizes[state->last_axis] = kiln_fixed_index(state->emitter, 0);
  bool is_done[MAX_TILE_WIDTH * KILN_MAX_UNROLLED_TAPS] = {0};
  int pair_count = state->width * tap_count;
  for (int first = 0; first < pair_count; first++) {
    if (is_done[first]) continue;
    int64_t distance = first / tap_count * stride + first % tap_count * dilation;
    kiln_instruction *element = input_element(state, distance, true);
    for (int pair = first; pair < pair_count; pair++) {
      int result = pair / tap_count;
      int tap = pair % tap_count;
      if (result * stride + tap * dilation != distance) continue;
      accumulate(state, result, tap, element);
      is_done[pair] = true;
    }
  }
}

/* Loops over just the taps that fall inside the input. */
static void accumulate_from(window *state, int axis) {
  kiln_emitter *emitter = state->emitter;
  if (axis == state->last_axis && state->width > 1) {
    accumulate_tile(state);
    return;
  }
  if (axis > state->last_axis) {
    accumulate(state, 0, 0, input_element(state, 0, false));
    return;
  }
  const kiln_size *tap_count = kiln_index_of_size(emitter, kiln_tap_count(state->node, axis));
  kiln_loop_values totals = {state->totals, state->width * state->accumulator.part_count};
  kiln_counted_loop loop = kiln_open_taps(emitter, state->node, axis, state->result.sizes[1 + axis],
                                          tap_count, extent_of(state, axis), totals);
  state->taps.sizes[axis] = loop.counter;
  accumulate_from(state, axis + 1);
  kiln_close_loop(emitter, &loop);
}

static void finish_result(const window *state, const kiln_size *result, const kiln_size *lane) {
  kiln_emitter *emitter = state->emitter;
  kiln_index index = state->result;
  const kiln_size **channel = &index.sizes[index.rank - 1];
  *channel = kiln_size_add(kiln_size_subtract(*channel, state->vector.lane), lane);
  index.sizes[1 + state->last_axis] = kiln_size_add(index.sizes[1 + state->last_axis], result);
  const kiln_size *slot = kiln_size_add(kiln_size_times(result, state->vector.lanes), lane);
  kiln_finish_element(emitter, &index,
                      kiln_load(emitter, state->stack, state->accumulator.dtype, slot));
}

/* The totals pass through the stack, so that the epilogue is emitted once. */
static void finish_tile(window *state) {
  kiln_emitter *emitter = state->emitter;
  kiln_vector vector = state->vector;
  kiln_dtype dtype = state->accumulator.dtype;
  int64_t bytes = (int64_t)state->width * vector.lanes * (int64_t)kiln_dtype_bytes(dtype);
  state->stack = kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL, bytes);
  for (int i = 0; i < state->width; i++) {
    kiln_store(emitter, state->stack, dtype, kiln_size_plus(vector.lane, (int64_t)i * vector.lanes),
               kiln_finish_total(&state->accumulator, total_of(state, i), false));
  }
  int axis = 1 + state->last_axis;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  const kiln_size *extent =
      kiln_index_of_size(emitter, kiln_dimension(&state->node->results[0], axis));
  const kiln_size *length =
      kiln_chunk_length(emitter, extent, state->result.sizes[axis], state->width);
  int lanes = kiln_epilogue_lanes(emitter, vector.lanes);
  if (lanes > vector.lanes && vector.mask == NULL) {
    const kiln_size *width = kiln_fixed_index(emitter, vector.lanes);
    kiln_sweep sweep = {zero, kiln_size_multiply(length, width), lanes};
    while (kiln_sweep_next(emitter, &sweep)) {
      finish_result(state, kiln_size_floor_divide(sweep.position, width),
                    kiln_size_modulo(sweep.position, width));
    }
    return;
  }
  kiln_counted_loop results = kiln_open_loop(emitter, zero, length, (kiln_loop_values){0});
  finish_result(state, results.counter, vector.lane);
  kiln_close_loop(emitter, &results);
}

static void compute_tile(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                         const kiln_index *index) {
  const kiln_node *node = emitter->stage->anchor;
  const window_tiling *tiling = emitter->stage->data;
  window state = {emitter,
                  node,
                  .last_axis = index->rank - 3,
                  .width = tiling->width,
                  .result = *index,
                  .taps = {index->rank - 2},
                  .vector = emitter->vector};
  /* Bounds on the tile's number prove that most of its inputs are never padding. */
  int axis = 1 + state.last_axis;
  const kiln_size *number = kiln_index_symbol(emitter, index->sizes[axis], shape->sizes[axis]);
  state.result.sizes[axis] = kiln_size_times(number, state.width);

  kiln_op combiner = node->op == KILN_OP_CONVOLUTION ? KILN_OP_ADD : node->attributes->combiner;
  int64_t most_taps = kiln_depth_of(&emitter->fusion->module->sizes, node)->bounds.high;
  state.accumulator = kiln_choose_accumulator(emitter->loops, combiner, node->results[0].type.dtype,
                                              most_taps > KILN_MAX_PLAIN_PRODUCTS);
  for (int i = 0; i < state.width; i++) {
    kiln_start_total(&state.accumulator, total_of(&state, i), emitter->vector.lanes);
  }
  kiln_open_products(emitter);
  accumulate_from(&state, 0);
  kiln_close_products(emitter);
  emitter->lookahead = kiln_size_times(shape->sizes[shape->rank - 1], state.width);
  finish_tile(&state);
  emitter->lookahead = NULL;
}

static void emit_window(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_nest(emitter, nest, compute_tile);
}

static bool is_window(const kiln_node *node) {
  return node->op == KILN_OP_REDUCE_WINDOW || kiln_is_depthwise(node);
}

static int choose_tile_width(const kiln_node *node) {
  int last_axis = node->attributes->shape.rank - 1;
  int64_t taps;
  if (!kiln_size_is_constant(kiln_tap_count(node, last_axis), &taps) ||
      taps > KILN_MAX_UNROLLED_TAPS) {
    return 1;
  }
  /* A tile loads about one input for each result, and one more for each tap at its edge. */
  int64_t results = kiln_size_guess(node->attributes->shape.sizes[last_axis]);
  int best = 1;
  for (int width = 2; width <= MAX_TILE_WIDTH; width++) {
    if (kiln_ceil_divide(results, width) * (width + taps) <
        kiln_ceil_divide(results, best) * (best + taps)) {
      best = width;
    }
  }
  return best;
}

int kiln_window_aligned_axes(const kiln_node *node, int position) {
  if (position > 0) return 0;
  int axis = 1;
  while (kiln_is_pointwise_along(node, axis - 1)) {
    axis++;
  }
  return axis;
}

static void fuse_window(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage *stage) {
  window_tiling tiling = {choose_tile_width(stage->anchor)};
  stage->data = kiln_arena_copy(fusion->scratch, &tiling, 1, sizeof tiling);
  /* Each input is read many times, so it had better be transposed once. */
  stage->reads.needs_memory = !kiln_has_adjacent_columns(kiln_operand(stage->anchor, 0));
}

/* The last spatial axis is counted in tiles, so a shared pipeline must not divide it. */
static kiln_tasks window_tasks(const kiln_stage *stage) {
  const window_tiling *tiling = stage->data;
  kiln_shape shape = kiln_stage_domain(stage);
  int tiled_axis = shape.rank - 2;
  shape.sizes[tiled_axis] = kiln_size_ceil_over(shape.sizes[tiled_axis], tiling->width);
  return (kiln_tasks){shape, .finest_rank = tiled_axis, .has_divisible_rows = true};
}

static const kiln_size *window_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  const kiln_size *taps = kiln_count_terms(fusion, stage);
  int64_t ticks = kiln_ticks_of(fusion->target->costs->element.window_tap);
  return kiln_cycles_with_anchor(fusion, stage, kiln_size_times(taps, ticks));
}

static const kiln_size *window_flops(const kiln_fusion *fusion, const kiln_stage *stage) {
  bool multiplies = stage->anchor->op == KILN_OP_CONVOLUTION;
  return kiln_size_times(kiln_count_terms(fusion, stage), multiplies ? 2 : 0);
}

static void offer_nests(const kiln_fusion *fusion, const kiln_stage *stage,
                        kiln_nest_search *search) {
  const window_tiling *tiling = stage->data;
  int channel_axis = kiln_stage_domain(stage).rank - 1;
  kiln_offer_nest(search, (kiln_nest){channel_axis, 1});
  kiln_offer_vectors(search, channel_axis,
                     tiling->width > MAX_INTERLEAVED_TILE ? 1 : KILN_MAX_VECTOR_REGISTERS);
}

const kiln_template kiln_window_template = {
    .name = "window",
    .matches = is_window,
    .fuse = fuse_window,
    .sums_products = kiln_is_depthwise,
    .tasks = window_tasks,
    .aligned_axes = kiln_window_aligned_axes,
    .cycles = window_cycles,
    .flops = window_flops,
    .offer_nests = offer_nests,
    .emit = emit_window,
};
