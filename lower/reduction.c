/* The reduction template. Either each lane is a result of its own, or the lanes run along the
   reduced axes and are folded at the end. */
#include "lower/arithmetic.h"
#include "lower/element.h"
#include "lower/templates.h"

typedef struct reduction {
  const kiln_node *node;
  kiln_shape extents; /* Of the reduced axes. */
  kiln_index counters;
  const kiln_size *start; /* Of a chunk, on its axis; else 0. */
  kiln_index index;       /* Of the operand. */
  kiln_instruction *total;
} reduction;

static void accumulate(kiln_emitter *emitter, reduction *state) {
  const kiln_attributes *attributes = state->node->attributes;
  for (int i = 0; i < attributes->axes.count; i++) {
    state->index.sizes[attributes->axes.items[i]] =
        kiln_size_add(state->start, state->counters.sizes[i]);
  }
  kiln_instruction *element = kiln_element(emitter, kiln_operand(state->node, 0), &state->index);
  state->total = kiln_emit_combine(emitter->loops, attributes->combiner, state->total, element);
}

static void accumulate_vectors(kiln_emitter *emitter, reduction *state, int first_axis, int lanes) {
  const kiln_shape *extents = &state->extents;
  const kiln_size *count =
      kiln_shape_product(&emitter->indices, extents, first_axis, extents->rank);
  kiln_sweep sweep = {kiln_number(emitter, 0), count, lanes, {&state->total, 1}};
  while (kiln_sweep_next(emitter, &sweep)) {
    kiln_unflatten(emitter, extents, first_axis, extents->rank, sweep.position, &state->counters);
    kiln_instruction *before = state->total;
    accumulate(emitter, state);
    if (emitter->vector.mask == NULL) continue;
    state->total = kiln_emit_select(emitter->loops, emitter->vector.mask, state->total, before);
  }
}

kiln_instruction *kiln_emit_reduction(kiln_emitter *emitter, const kiln_nest *nest,
                                      const kiln_index *index) {
  reduction state = {emitter->stage->anchor, .index = *index};
  const kiln_attributes *attributes = state.node->attributes;
  const kiln_value *operand = kiln_operand(state.node, 0);
  for (int i = 0; i < attributes->axes.count; i++) {
    const kiln_size *extent = kiln_dimension(operand, attributes->axes.items[i]);
    kiln_shape_append(&state.extents, kiln_local(emitter, extent));
  }
  state.start = kiln_number(emitter, 0);
  if (state.node->op == KILN_OP_REDUCE_CHUNKS) {
    int64_t chunk = attributes->window.items[0];
    state.start = kiln_size_times(index->sizes[attributes->axes.items[0]], chunk);
    state.extents.sizes[0] = kiln_block_length(emitter, state.extents.sizes[0], state.start, chunk);
  }
  bool folds_lanes = nest->reduced_lanes > 1;
  kiln_dtype dtype = kiln_dtype_computed(operand->type.dtype);
  kiln_instruction *identity =
      kiln_emit_constant(emitter->loops, dtype, kiln_op_identity(attributes->combiner, dtype));
  state.total = kiln_emit_splat(emitter->loops, identity,
                                folds_lanes ? nest->reduced_lanes : emitter->vector.lanes);

  int loop_count = state.extents.rank;
  if (folds_lanes) loop_count = nest->merges_reduced ? 0 : loop_count - 1;
  kiln_loop loops[KILN_MAX_RANK];
  for (int i = 0; i < loop_count; i++) {
    loops[i] = kiln_open_loop(emitter, kiln_number(emitter, 0), state.extents.sizes[i],
                              (kiln_carried){&state.total, 1});
    state.counters.sizes[i] = loops[i].counter;
  }
  if (folds_lanes) {
    accumulate_vectors(emitter, &state, loop_count, nest->reduced_lanes);
  } else {
    accumulate(emitter, &state);
  }
  for (int i = loop_count - 1; i >= 0; i--) {
    kiln_close_loop(emitter, &loops[i]);
  }
  if (!folds_lanes) return state.total;
  return kiln_emit_fold_lanes(emitter->loops, attributes->combiner, state.total);
}
