/* A nest is chosen by emitting each candidate and comparing the builder's estimates, so the choice
   sees every view, mask and division that the stage really has. */
#include "lower/pipeline/nest_search.h"

#include <math.h>

#include "base/integer.h"
#include "lower/contraction/contraction.h"
#include "lower/strategy/graph_queries.h"

enum {
  NARROWEST_LANES = 4,
  CACHE_WAYS = 8,
  MAX_INTERLEAVED_NODES = 64,
  LINES_THAT_STAY_CACHED = 128,
};

const kiln_size *kiln_count_tasks(const kiln_plan *plan) {
  const kiln_tiling *tiling = &plan->stage->tiling;
  if (kiln_works_by_panels(plan->stage)) {
    const kiln_size *panels = kiln_size_ceil_over(tiling->columns, tiling->width);
    return kiln_size_multiply(kiln_size_multiply(tiling->batch, tiling->bands), panels);
  }
  kiln_shape domain = kiln_nest_shape(plan->stage);
  return kiln_shape_product(&plan->fusion->module->sizes, &domain, 0, plan->task_rank);
}

static const kiln_size *bind_task(kiln_emitter *emitter, int position, int64_t typical) {
  kiln_instruction *task = kiln_emit_argument(emitter->loops, KILN_LOOP_TASK, position);
  return kiln_bind(emitter, task, (kiln_bounds){0, KILN_MAX_TENSOR_BYTES}, typical);
}

void kiln_emit_plan(kiln_arena *scratch, kiln_kernel_builder *kernel, const kiln_plan *plan) {
  kiln_emitter *emitter = kiln_emitter_create(scratch, kernel, plan->fusion, plan->stage);
  const kiln_size *task_count = kiln_count_tasks(plan);
  emitter->task_rank = plan->task_rank;
  if (plan->runs_all_tasks || kiln_size_is(task_count, 1)) {
    emitter->first_task = kiln_fixed_index(emitter, 0);
    emitter->end_task = kiln_index_of_size(emitter, task_count);
  } else {
    emitter->first_task = bind_task(emitter, 0, 0);
    emitter->end_task = bind_task(emitter, 1, kiln_size_guess(task_count));
  }
  if (plan->stage->kind == KILN_TEMPLATE_CONTRACTION) {
    kiln_emit_contraction(emitter);
  } else {
    kiln_emit_nest(emitter, &plan->nest);
  }
}

typedef struct search {
  kiln_plan best;
  double fewest_cycles;
  int task_rank;
} search;

static void consider(search *state, kiln_nest nest) {
  kiln_plan candidate = state->best;
  const kiln_fusion *fusion = candidate.fusion;
  candidate.nest = nest;
  if (state->task_rank == KILN_ANY_TASK_RANK) {
    candidate.task_rank =
        nest.vector_axis > 0 ? nest.vector_axis : kiln_nest_shape(candidate.stage).rank;
  }
  kiln_kernel_builder kernel = {kiln_loop_start(fusion->trial, fusion->target, "trial"),
                                fusion->trial};
  kiln_emit_plan(fusion->trial, &kernel, &candidate);
  double cycles = kernel.loops.cycles;

  kiln_arena_release(fusion->trial);
  /* Lines that lie a power of two apart share a set of the cache, and evict each other. */
  if (kernel.strides_across_lines && candidate.stage->anchor == NULL && nest.lanes > CACHE_WAYS)
    return;
  /* A few long tasks do not divide evenly among threads. */
  double tasks = (double)kiln_size_guess(kiln_count_tasks(&candidate));
  if (!candidate.runs_all_tasks) cycles += cycles / (tasks + 1);
  if (cycles >= state->fewest_cycles) return;
  kiln_shape domain = kiln_nest_shape(candidate.stage);
  const kiln_size *row =
      kiln_shape_product(&fusion->module->sizes, &domain, nest.vector_axis, domain.rank);
  candidate.nest.is_interchanged = kernel.strides_across_lines && nest.vector_axis > 0 &&
                                   candidate.stage->anchor == NULL &&
                                   kiln_size_guess(row) >= LINES_THAT_STAY_CACHED;
  state->fewest_cycles = cycles;
  state->best = candidate;
}

/* Vectors wider than a register are split by LLVM, which interleaves independent work and so hides
   latency. Templates that work on blocks have such work already, and need the registers. */
static int widest_lanes(const kiln_plan *base) {
  int native = base->fusion->target->vector_bytes / (int)sizeof(float);
  const kiln_stage *stage = base->stage;
  if (stage->kind == KILN_TEMPLATE_WINDOW && kiln_window_tile_width(stage->anchor) > 2)
    return native;
  bool is_long = stage->node_count > MAX_INTERLEAVED_NODES ||
                 stage->kind == KILN_TEMPLATE_WINOGRAD || stage->kind == KILN_TEMPLATE_PACK;
  return (int)kiln_smaller((int64_t)native * (is_long ? 2 : 4), KILN_MAX_LANES);
}

static void consider_axis(search *state, int vector_axis, const kiln_size *extent) {
  int widest = widest_lanes(&state->best);
  for (int lanes = NARROWEST_LANES; lanes <= widest && lanes / 2 < extent->bounds.high;
       lanes *= 2) {
    consider(state, (kiln_nest){vector_axis, lanes});
  }
  if (extent->bounds.high <= widest) consider(state, (kiln_nest){vector_axis, 1});
}

static void consider_folding_lanes(search *state) {
  const kiln_node *node = state->best.stage->anchor;
  const kiln_size *depth = kiln_depth_of(&state->best.fusion->module->sizes, node);
  int widest = widest_lanes(&state->best);
  for (int lanes = NARROWEST_LANES; lanes <= widest && lanes / 2 < depth->bounds.high; lanes *= 2) {
    consider(state, (kiln_nest){0, 1, .reduced_lanes = lanes, .merges_reduced = true});
    if (node->attributes->axes.count == 1) continue;
    consider(state, (kiln_nest){0, 1, .reduced_lanes = lanes});
  }
}

static kiln_plan search_plans(kiln_plan base) {
  const kiln_stage *stage = base.stage;
  search state = {base, INFINITY, base.task_rank};

  kiln_shape domain = kiln_nest_shape(stage);
  kiln_size_pool *pool = &base.fusion->module->sizes;
  bool is_spatial = stage->kind == KILN_TEMPLATE_WINDOW || stage->kind == KILN_TEMPLATE_WINOGRAD;
  int first_axis = is_spatial ? domain.rank - 1 : 0;
  consider(&state, (kiln_nest){first_axis, 1});
  if (stage->kind == KILN_TEMPLATE_REDUCTION) consider_folding_lanes(&state);
  /* The lanes of a vector must share their chunk, which sets the length of their loop. */
  if (stage->anchor != NULL && stage->anchor->op == KILN_OP_REDUCE_CHUNKS) {
    first_axis = (int)stage->anchor->attributes->axes.items[0] + 1;
  }
  for (int axis = domain.rank - 1; axis >= first_axis; axis--) {
    bool is_distinct = axis == first_axis || !kiln_size_is(domain.sizes[axis], 1);
    if (!is_distinct || (axis > 0 && axis < base.task_rank)) continue;
    consider_axis(&state, axis, kiln_shape_product(pool, &domain, axis, domain.rank));
  }
  return state.best;
}

/* Models repeat their layers, so most stages have been searched before. */
kiln_plan kiln_choose_plan(kiln_plan base) {
  const kiln_stage *stage = base.stage;
  if (stage->kind == KILN_TEMPLATE_CONTRACTION) {
    if (base.task_rank == KILN_ANY_TASK_RANK) base.task_rank = kiln_finest_task_rank(stage);
    return base;
  }
  kiln_shape shape = kiln_nest_shape(stage);
  const int facts[] = {(int)stage->kind, base.task_rank, base.runs_all_tasks, shape.rank,
                       stage->whole != NULL};
  kiln_text key = {base.fusion->scratch};
  kiln_text_append(&key, facts, sizeof facts);
  kiln_text_append(&key, (const void *)shape.sizes, shape.rank * sizeof(void *));
  kiln_text_append(&key, stage->likeness.bytes, stage->likeness.length);
  void **known = kiln_map_slot(base.fusion->plans, key.bytes, key.length);
  if (*known == NULL) {
    kiln_plan found = search_plans(base);
    *known = kiln_arena_copy(key.arena, &found, 1, sizeof found);
  }
  kiln_plan chosen = *(kiln_plan *)*known;
  chosen.stage = stage;
  return chosen;
}
