/* The reduction template, for sums, extremes and searches. Either each lane is a result of its own,
   or the lanes run along the reduced axes and are folded at the end. Siblings share the loops,
   which carry a total for each of them. */
#include "base/integer.h"
#include "lower/fuse/inlining.h"
#include "lower/math/accumulator.h"
#include "lower/math/elementwise.h"
#include "lower/math/search.h"
#include "lower/strategy/graph_queries.h"
#include "lower/templates/templates.h"

enum {
  /* A total of the widest vectors takes four registers, and its terms take as many. */
  REGISTERS_PER_SIBLING = 2 * KILN_MAX_VECTOR_REGISTERS,
  /* Siblings have no epilogues, so they make one more pass over their results. With fewer terms for
     each result than this, that costs what sharing the terms saves. */
  FEWEST_SHARED_TERMS = 16,
};

/* The work for one root of the stage. */
typedef struct fold {
  const kiln_node *node;
  kiln_accumulator accumulator;
  kiln_search search;       /* Instead, for an arg_reduce. */
  kiln_instruction **total; /* Its parts, among the carried values. */
} fold;

typedef struct reduction {
  kiln_integers axes;
  kiln_shape extents; /* Of the reduced axes. */
  kiln_index counters;
  const kiln_size *start; /* Of a chunk, on its axis; else 0. */
  kiln_index index;       /* Of the operands. */
  bool folds_lanes;
  KILN_LIST(fold) folds; /* The anchor's comes first. */
  kiln_loop_values carried;
} reduction;

static bool is_search(const kiln_node *node) {
  return node->op == KILN_OP_ARG_REDUCE;
}

static kiln_integers reduced_axes(const kiln_node *node) {
  return is_search(node) ? (kiln_integers){1, {node->attributes->axis}} : node->attributes->axes;
}

/* Whether the terms are products that no one else sees, which need not be rounded. A sibling may
   see them without reading them again. */
static bool sums_own_products(const kiln_emitter *emitter, const fold *sum) {
  const kiln_fusion *fusion = emitter->fusion;
  const kiln_value *terms = kiln_operand(sum->node, 0);
  if (sum->accumulator.combiner != KILN_OP_ADD || terms->node->op != KILN_OP_MUL) return false;
  if (emitter->stage->other_roots.count > 0 && kiln_demand_of(fusion, terms)->uses > 1)
    return false;
  return kiln_buffer_of(fusion, terms) == KILN_NO_BUFFER && !kiln_is_read_again(fusion, terms);
}

static void fold_term(kiln_emitter *emitter, const reduction *state, const fold *own,
                      kiln_instruction *mask) {
  kiln_loop_builder *loops = emitter->loops;
  const kiln_accumulator *accumulator = &own->accumulator;
  const kiln_value *terms = kiln_operand(own->node, 0);
  if (mask == NULL && !accumulator->is_long_sum && sums_own_products(emitter, own)) {
    kiln_instruction *left = kiln_element(emitter, kiln_operand(terms->node, 0), &state->index);
    kiln_instruction *right = kiln_element(emitter, kiln_operand(terms->node, 1), &state->index);
    kiln_fold_product(accumulator, own->total, left, right);
    return;
  }
  kiln_instruction *term = kiln_element(emitter, terms, &state->index);
  if (mask != NULL) term = kiln_emit_select(loops, mask, term, kiln_neutral_term(accumulator));
  term = kiln_emit_splat(loops, term, emitter->vector.lanes);
  term = kiln_emit_fold_lanes(loops, accumulator->combiner, term, own->total[0]->lanes);
  kiln_fold_term(accumulator, own->total, term);
}

static void fold_candidate(kiln_emitter *emitter, const reduction *state, const fold *own,
                           kiln_instruction *mask) {
  const kiln_size *position = state->counters.sizes[0];
  if (state->folds_lanes) position = kiln_size_subtract(position, emitter->vector.lane);
  kiln_instruction *candidate = kiln_element(emitter, kiln_operand(own->node, 0), &state->index);
  kiln_search_step(&own->search, own->total, candidate, kiln_emit_size(emitter, position), mask);
}

static void accumulate(kiln_emitter *emitter, reduction *state) {
  for (int i = 0; i < state->axes.count; i++) {
    state->index.sizes[state->axes.items[i]] =
        kiln_size_add(state->start, state->counters.sizes[i]);
  }
  kiln_instruction *mask = state->folds_lanes ? emitter->vector.mask : NULL;
  for (int i = 0; i < state->folds.count; i++) {
    const fold *own = &state->folds.items[i];
    if (is_search(own->node)) {
      fold_candidate(emitter, state, own, mask);
    } else {
      fold_term(emitter, state, own, mask);
    }
  }
}

static void accumulate_vectors(kiln_emitter *emitter, reduction *state, int first_axis, int lanes) {
  const kiln_shape *extents = &state->extents;
  const kiln_size *count =
      kiln_shape_product(&emitter->indices, extents, first_axis, extents->rank);
  kiln_sweep sweep = {kiln_fixed_index(emitter, 0), count, lanes, state->carried};
  while (kiln_sweep_next(emitter, &sweep)) {
    kiln_unflatten(emitter, extents, first_axis, extents->rank, sweep.position, &state->counters);
    accumulate(emitter, state);
  }
}

/* Each of `lanes` gets up to `most_terms`. */
static void add_fold(kiln_emitter *emitter, reduction *state, const kiln_node *node, int lanes,
                     int64_t most_terms) {
  fold own = {node, .total = &state->carried.values[state->carried.count]};
  kiln_op combiner = node->attributes->combiner;
  kiln_dtype dtype = kiln_operand(node, 0)->type.dtype;
  if (is_search(node)) {
    own.search = kiln_choose_search(emitter->loops, combiner, dtype, node->attributes->reverse,
                                    state->extents.sizes[0]->bounds.high);
    kiln_start_search(&own.search, own.total, lanes);
    state->carried.count += KILN_SEARCH_PARTS;
  } else {
    own.accumulator =
        kiln_choose_accumulator(emitter->loops, combiner, dtype, most_terms > KILN_MAX_PLAIN_TERMS);
    /* Adding up the registers of a wide vector first leaves only one to convert. */
    if (state->folds_lanes && own.accumulator.is_long_sum) {
      int64_t in_register = emitter->loops->target->vector_bytes / (int64_t)kiln_dtype_bytes(dtype);
      lanes = (int)kiln_smaller(lanes, in_register);
    }
    kiln_start_total(&own.accumulator, own.total, lanes);
    state->carried.count += own.accumulator.part_count;
  }
  KILN_APPEND(emitter->scratch, &state->folds, own);
}

/* The first `loop_count` of the reduced axes have loops of their own, and vectors take the rest. */
static void start_totals(kiln_emitter *emitter, const kiln_nest *nest, reduction *state,
                         int loop_count) {
  const kiln_stage *stage = emitter->stage;
  const kiln_shape *extents = &state->extents;
  const kiln_size *terms = kiln_shape_product(&emitter->indices, extents, 0, loop_count);
  int lanes = emitter->vector.lanes;
  if (state->folds_lanes) {
    lanes = nest->inner_lanes;
    const kiln_size *swept =
        kiln_shape_product(&emitter->indices, extents, loop_count, extents->rank);
    terms = kiln_size_multiply(terms, kiln_size_ceil_over(swept, lanes));
  }
  int64_t most_parts =
      (1 + stage->other_roots.count) * kiln_larger(KILN_MAX_TOTAL_PARTS, KILN_SEARCH_PARTS);
  state->carried.values = KILN_NEW_ARRAY(emitter->scratch, kiln_instruction *, most_parts);
  add_fold(emitter, state, stage->anchor, lanes, terms->bounds.high);
  for (int i = 0; i < stage->other_roots.count; i++) {
    add_fold(emitter, state, stage->other_roots.items[i]->node, lanes, terms->bounds.high);
  }
}

static void store_results(kiln_emitter *emitter, const reduction *state, const kiln_index *index) {
  for (int i = 0; i < state->folds.count; i++) {
    const fold *own = &state->folds.items[i];
    kiln_instruction *result =
        is_search(own->node) ? kiln_finish_search(&own->search, own->total, state->folds_lanes)
                             : kiln_finish_total(&own->accumulator, own->total, state->folds_lanes);
    if (own->node == emitter->stage->anchor) {
      kiln_finish_element(emitter, index, result);
    } else {
      kiln_store_other_root(emitter, own->node->results, index, result);
    }
  }
}

static void reduce_vector(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                          const kiln_index *index) {
  const kiln_node *anchor = emitter->stage->anchor;
  reduction state = {reduced_axes(anchor), .index = *index};
  for (int i = 0; i < state.axes.count; i++) {
    const kiln_size *extent = kiln_dimension(kiln_operand(anchor, 0), state.axes.items[i]);
    kiln_shape_append(&state.extents, kiln_index_of_size(emitter, extent));
  }
  state.start = kiln_fixed_index(emitter, 0);
  if (anchor->op == KILN_OP_REDUCE_CHUNKS) {
    int64_t chunk = anchor->attributes->window.items[0];
    state.start = kiln_size_times(index->sizes[state.axes.items[0]], chunk);
    state.extents.sizes[0] = kiln_chunk_length(emitter, state.extents.sizes[0], state.start, chunk);
  }
  state.folds_lanes = nest->inner_lanes > 1;
  int loop_count = state.folds_lanes ? nest->inner_vector_axis : state.extents.rank;
  start_totals(emitter, nest, &state, loop_count);

  kiln_counted_loop loops[KILN_MAX_RANK];
  for (int i = 0; i < loop_count; i++) {
    loops[i] = kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), state.extents.sizes[i],
                              state.carried);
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
  store_results(emitter, &state, index);
}

static void emit_reduction(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_nest(emitter, nest, reduce_vector);
}

static bool is_reduction(const kiln_node *node) {
  return node->op == KILN_OP_REDUCE || node->op == KILN_OP_REDUCE_CHUNKS || is_search(node);
}

/* 0 if the node folds its axes whole. */
static int64_t chunk_of(const kiln_node *node) {
  return node->op == KILN_OP_REDUCE_CHUNKS ? node->attributes->window.items[0] : 0;
}

static bool takes_sibling(const kiln_fusion *fusion, const kiln_node_list *earlier,
                          const kiln_node *node) {
  const kiln_node *first = earlier->items[0];
  kiln_integers axes = reduced_axes(node);
  kiln_integers first_axes = reduced_axes(first);
  return earlier->count < fusion->target->vector_registers / REGISTERS_PER_SIBLING &&
         kiln_integers_equal(&axes, &first_axes) && chunk_of(node) == chunk_of(first) &&
         kiln_shape_equal(&kiln_operand(node, 0)->type.shape,
                          &kiln_operand(first, 0)->type.shape) &&
         kiln_size_guess(kiln_depth_of(&fusion->module->sizes, node)) >= FEWEST_SHARED_TERMS;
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
  kiln_integers axes = reduced_axes(node);
  kiln_offer_nest(search, (kiln_nest){0, 1});

  /* Vectors may run along all of the reduced axes, taken as one, or along the last. */
  kiln_integers inner_axes = {1, {0}};
  if (axes.count > 1) kiln_integers_append(&inner_axes, axes.count - 1);
  kiln_offer_inner_vectors(search, &inner_axes, kiln_depth_of(&fusion->module->sizes, node));

  /* The lanes of a vector must share their chunk, which sets the length of their loop. */
  int first_axis = node->op == KILN_OP_REDUCE_CHUNKS ? (int)axes.items[0] + 1 : 0;
  kiln_offer_vectors(search, first_axis, KILN_MAX_VECTOR_REGISTERS);
}

const kiln_template kiln_reduction_template = {
    .name = "reduce",
    .matches = is_reduction,
    .takes_sibling = takes_sibling,
    .reads_operands_once = true,
    .may_repeat_work = true,
    .nest_orders_sums = true,
    .aligned_axes = aligned_axes,
    .cycles = reduction_cycles,
    .offer_nests = offer_nests,
    .emit = emit_reduction,
};
