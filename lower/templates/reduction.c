/* The reduction template. Either each lane is a result of its own, or the lanes run along the
   reduced axes and are folded at the end. */
#include "base/integer.h"
#include "lower/math/accumulator.h"
#include "lower/math/elementwise.h"
#include "lower/strategy/graph_queries.h"
#include "lower/templates/templates.h"

typedef struct reduction {
  const kiln_node *node;
  kiln_shape extents; /* Of the reduced axes. */
  kiln_index counters;
  const kiln_size *start; /* Of a chunk, on its axis; else 0. */
  kiln_index index;       /* Of the operand. */
  bool folds_lanes;
  kiln_accumulator accumulator;
  kiln_instruction *total[KILN_MAX_TOTAL_PARTS];
} reduction;

static kiln_loop_values carried_total(reduction *state) {
  return (kiln_loop_values){state->total, state->accumulator.part_count};
}

/* Whether the terms are products that nothing else reads, so that the sum may use FMA. */
static bool sums_own_products(const kiln_emitter *emitter, const reduction *state) {
  const kiln_value *terms = kiln_operand(state->node, 0);
  return state->accumulator.combiner == KILN_OP_ADD && terms->node->op == KILN_OP_MUL &&
         kiln_buffer_of(emitter->fusion, terms) == KILN_NO_BUFFER &&
         !kiln_is_read_again(emitter->fusion, terms);
}

static void accumulate(kiln_emitter *emitter, reduction *state) {
  kiln_loop_builder *loops = emitter->loops;
  const kiln_accumulator *accumulator = &state->accumulator;
  const kiln_attributes *attributes = state->node->attributes;
  for (int i = 0; i < attributes->axes.count; i++) {
    state->index.sizes[attributes->axes.items[i]] =
        kiln_size_add(state->start, state->counters.sizes[i]);
  }
  const kiln_value *terms = kiln_operand(state->node, 0);
  kiln_instruction *mask = state->folds_lanes ? emitter->vector.mask : NULL;
  if (mask == NULL && !accumulator->is_long_sum && sums_own_products(emitter, state)) {
    kiln_instruction *left = kiln_element(emitter, kiln_operand(terms->node, 0), &state->index);
    kiln_instruction *right = kiln_element(emitter, kiln_operand(terms->node, 1), &state->index);
    kiln_fold_product(accumulator, state->total, left, right);
    return;
  }
  kiln_instruction *term = kiln_element(emitter, terms, &state->index);
  if (mask != NULL) term = kiln_emit_select(loops, mask, term, kiln_neutral_term(accumulator));
  term = kiln_emit_splat(loops, term, emitter->vector.lanes);
  term = kiln_emit_fold_lanes(loops, accumulator->combiner, term, state->total[0]->lanes);
  kiln_fold_term(accumulator, state->total, term);
}

static void accumulate_vectors(kiln_emitter *emitter, reduction *state, int first_axis, int lanes) {
  const kiln_shape *extents = &state->extents;
  const kiln_size *count =
      kiln_shape_product(&emitter->indices, extents, first_axis, extents->rank);
  kiln_sweep sweep = {kiln_fixed_index(emitter, 0), count, lanes, carried_total(state)};
  while (kiln_sweep_next(emitter, &sweep)) {
    kiln_unflatten(emitter, extents, first_axis, extents->rank, sweep.position, &state->counters);
    accumulate(emitter, state);
  }
}

/* The first `loop_count` of the reduced axes have loops of their own, and vectors take the rest. */
static void start_total(kiln_emitter *emitter, const kiln_nest *nest, reduction *state,
                        int loop_count) {
  const kiln_shape *extents = &state->extents;
  const kiln_size *terms = kiln_shape_product(&emitter->indices, extents, 0, loop_count);
  int lanes = emitter->vector.lanes;
  if (state->folds_lanes) {
    lanes = nest->inner_lanes;
    const kiln_size *swept =
        kiln_shape_product(&emitter->indices, extents, loop_count, extents->rank);
    terms = kiln_size_multiply(terms, kiln_size_ceil_over(swept, lanes));
  }
  kiln_dtype dtype = kiln_operand(state->node, 0)->type.dtype;
  state->accumulator = kiln_choose_accumulator(emitter->loops, state->node->attributes->combiner,
                                               dtype, terms->bounds.high > KILN_MAX_PLAIN_TERMS);
  /* Adding up the registers of a wide vector first leaves only one to convert. */
  if (state->folds_lanes && state->accumulator.is_long_sum) {
    int64_t in_register = emitter->loops->target->vector_bytes / (int64_t)kiln_dtype_bytes(dtype);
    lanes = (int)kiln_smaller(lanes, in_register);
  }
  kiln_start_total(&state->accumulator, state->total, lanes);
}

static void reduce_vector(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                          const kiln_index *index) {
  reduction state = {emitter->stage->anchor, .index = *index};
  const kiln_attributes *attributes = state.node->attributes;
  const kiln_value *operand = kiln_operand(state.node, 0);
  for (int i = 0; i < attributes->axes.count; i++) {
    const kiln_size *extent = kiln_dimension(operand, attributes->axes.items[i]);
    kiln_shape_append(&state.extents, kiln_index_of_size(emitter, extent));
  }
  state.start = kiln_fixed_index(emitter, 0);
  if (state.node->op == KILN_OP_REDUCE_CHUNKS) {
    int64_t chunk = attributes->window.items[0];
    state.start = kiln_size_times(index->sizes[attributes->axes.items[0]], chunk);
    state.extents.sizes[0] = kiln_chunk_length(emitter, state.extents.sizes[0], state.start, chunk);
  }
  state.folds_lanes = nest->inner_lanes > 1;
  int loop_count = state.folds_lanes ? nest->inner_vector_axis : state.extents.rank;
  start_total(emitter, nest, &state, loop_count);

  kiln_counted_loop loops[KILN_MAX_RANK];
  for (int i = 0; i < loop_count; i++) {
    loops[i] = kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), state.extents.sizes[i],
                              carried_total(&state));
    state.counters.sizes[i] = loops[i].counter;
  }
  if (state.folds_lanes) {
    accumulate_vectors(emitter, &state, loop_count, nest->inner_lanes);
  } else {
    accumulate(emitter, &state);
  }
  for (int i = loop_count - 1; i >= 0; i--) {
    kiln_close_loop(emitter, &loops[i]);
  }
  kiln_finish_element(emitter, index,
                      kiln_finish_total(&state.accumulator, state.total, state.folds_lanes));
}

static void emit_reduction(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_nest(emitter, nest, reduce_vector);
}

static bool is_reduction(const kiln_node *node) {
  return node->op == KILN_OP_REDUCE || node->op == KILN_OP_REDUCE_CHUNKS;
}

/* The caller compares extents, which already stops it at the first reduced axis. */
static int aligned_axes(const kiln_node *node, int position) {
  return kiln_rank(&node->results[0]);
}

/* A term is loaded and computed as an element is, but not stored. */
static const kiln_size *reduction_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  const kiln_size *terms = kiln_count_terms(fusion, stage);
  return kiln_cycles_with_anchor(fusion, stage,
                                 kiln_size_times(terms, kiln_element_ticks(fusion, stage) / 2));
}

static void offer_nests(const kiln_fusion *fusion, const kiln_stage *stage,
                        kiln_nest_search *search) {
  const kiln_node *node = stage->anchor;
  const kiln_integers *axes = &node->attributes->axes;
  kiln_offer_nest(search, (kiln_nest){0, 1});

  /* Vectors may run along all of the reduced axes, taken as one, or along the last. */
  kiln_integers inner_axes = {1, {0}};
  if (axes->count > 1) kiln_integers_append(&inner_axes, axes->count - 1);
  kiln_offer_inner_vectors(search, &inner_axes, kiln_depth_of(&fusion->module->sizes, node));

  /* The lanes of a vector must share their chunk, which sets the length of their loop. */
  int first_axis = node->op == KILN_OP_REDUCE_CHUNKS ? (int)axes->items[0] + 1 : 0;
  kiln_offer_vectors(search, first_axis, KILN_MAX_VECTOR_REGISTERS);
}

const kiln_template kiln_reduction_template = {
    .name = "reduce",
    .matches = is_reduction,
    .reads_operands_once = true,
    .aligned_axes = aligned_axes,
    .cycles = reduction_cycles,
    .offer_nests = offer_nests,
    .emit = emit_reduction,
};
