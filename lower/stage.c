/* A nest is chosen by emitting each candidate and comparing the builder's estimates, so the choice
   sees every view, mask and division that the stage really has. */
#include "lower/stage.h"

#include <math.h>

#include "base/integer.h"
#include "lower/structure.h"
#include "lower/templates.h"

enum {
  NATIVE_ELEMENT_BYTES = 4,
  ELEMENT_GRAIN = 64,
  STRIP_TILES = 8,
  MAX_INTERLEAVED_NODES = 64,
  LINES_THAT_STAY_CACHED = 128,
  INTERCHANGED_GRAIN = 16,
  INTERCHANGED_STRIP = 32,
  ITERATIONS_BETWEEN_PAUSES = 4096,
  /* Costs of one element, in sixteenths of a cycle. */
  UNITS_PER_CYCLE = 16,
  MEMORY_UNITS = 6,
  COSTLY_UNITS = 12,
  WINDOW_TAP_UNITS = 2,
  STREAMED_WEIGHT_UNITS = 4,

};

static const char *const template_names[] = {
    [KILN_TEMPLATE_MAP] = "map",         [KILN_TEMPLATE_PACK] = "pack",
    [KILN_TEMPLATE_COPY] = "copy",       [KILN_TEMPLATE_REDUCTION] = "reduce",
    [KILN_TEMPLATE_WINDOW] = "window",   [KILN_TEMPLATE_CONTRACTION] = "contract",
    [KILN_TEMPLATE_CONTROL] = "control", [KILN_TEMPLATE_WINOGRAD] = "winograd",
};

static bool has_own_tasks(const kiln_fused *stage) {
  return stage->kind == KILN_TEMPLATE_CONTRACTION && stage->tiling.blocks != NULL;
}

int kiln_finest_task_rank(const kiln_fused *stage) {
  bool has_rows = stage->kind != KILN_TEMPLATE_CONTROL && stage->kind != KILN_TEMPLATE_PACK &&
                  stage->kind != KILN_TEMPLATE_WINOGRAD;
  if (!has_rows || has_own_tasks(stage)) return 0;
  int rank = kiln_fused_domain(stage).rank;
  if (stage->kind == KILN_TEMPLATE_WINDOW) return rank - 2;
  return stage->kind == KILN_TEMPLATE_CONTRACTION ? rank - 1 : rank;
}

static const kiln_size *count_steps(const kiln_fusion *fusion, const kiln_fused *stage) {
  kiln_size_pool *pool = &fusion->module->sizes;
  kiln_shape domain = kiln_fused_domain(stage);
  return kiln_size_multiply(kiln_shape_count(pool, &domain), kiln_depth_of(pool, stage->anchor));
}

const kiln_size *kiln_stage_cycles(const kiln_fusion *fusion, const kiln_fused *stage) {
  kiln_size_pool *pool = &fusion->module->sizes;
  if (stage->kind == KILN_TEMPLATE_CONTROL) return kiln_size_constant(pool, 0);
  kiln_shape domain = kiln_fused_domain(stage);
  const kiln_size *count = kiln_shape_count(pool, &domain);
  int64_t element_units = MEMORY_UNITS + stage->node_count + COSTLY_UNITS * stage->costly_count;
  const kiln_size *units = kiln_size_times(count, element_units);
  if (stage->anchor != NULL) {
    int64_t step_units = stage->kind == KILN_TEMPLATE_REDUCTION ? element_units / 2
                         : stage->kind == KILN_TEMPLATE_WINDOW  ? WINDOW_TAP_UNITS
                                                                : 1;
    units = kiln_size_add(units, kiln_size_times(count_steps(fusion, stage), step_units));
  }
  if (has_own_tasks(stage)) {
    const kiln_size *weights = kiln_shape_count(pool, &kiln_operand(stage->anchor, 1)->type.shape);
    units = kiln_size_add(units, kiln_size_times(weights, STREAMED_WEIGHT_UNITS));
  }
  return kiln_size_floor_over(units, UNITS_PER_CYCLE);
}

/* One way to emit a stage. */
typedef struct plan {
  const kiln_fusion *fusion;
  const kiln_fused *stage;
  int task_rank;
  bool runs_all_tasks; /* It is part of a larger kernel. */
  kiln_nest nest;
} plan;

static const kiln_size *count_tasks(const plan *chosen) {
  const kiln_tiling *tiling = &chosen->stage->tiling;
  if (has_own_tasks(chosen->stage)) {
    const kiln_size *panels = kiln_size_ceil_over(tiling->columns, tiling->width);
    return kiln_size_multiply(kiln_size_multiply(tiling->batch, tiling->blocks), panels);
  }
  kiln_shape domain = kiln_nest_shape(chosen->stage);
  return kiln_shape_product(&chosen->fusion->module->sizes, &domain, 0, chosen->task_rank);
}

static const kiln_size *bind_task(kiln_emitter *emitter, int position, int64_t typical) {
  kiln_instruction *task = kiln_emit_argument(emitter->loops, KILN_LOOP_TASK, position);
  return kiln_bind(emitter, task, (kiln_bounds){0, KILN_MAX_TENSOR_BYTES}, typical);
}

static void emit_plan(kiln_arena *scratch, kiln_kernel_builder *kernel, const plan *chosen) {
  kiln_emitter *emitter = kiln_emitter_create(scratch, kernel, chosen->fusion, chosen->stage);
  const kiln_size *task_count = count_tasks(chosen);
  emitter->task_rank = chosen->task_rank;
  if (chosen->runs_all_tasks || kiln_size_is(task_count, 1)) {
    emitter->first_task = kiln_number(emitter, 0);
    emitter->end_task = kiln_local(emitter, task_count);
  } else {
    emitter->first_task = bind_task(emitter, 0, 0);
    emitter->end_task = bind_task(emitter, 1, kiln_typical(task_count));
  }
  if (chosen->stage->kind == KILN_TEMPLATE_CONTRACTION) {
    kiln_emit_contraction(emitter);
  } else {
    kiln_emit_nest(emitter, &chosen->nest);
  }
}

typedef struct search {
  plan best;
  double fewest_cycles;
  int task_rank;
} search;

static void consider(search *state, kiln_nest nest) {
  plan candidate = state->best;
  const kiln_fusion *fusion = candidate.fusion;
  candidate.nest = nest;
  if (state->task_rank == KILN_ANY_TASK_RANK) {
    candidate.task_rank =
        nest.vector_axis > 0 ? nest.vector_axis : kiln_nest_shape(candidate.stage).rank;
  }
  kiln_kernel_builder kernel = {kiln_loop_start(fusion->trial, fusion->target, "trial"),
                                fusion->trial};
  emit_plan(fusion->trial, &kernel, &candidate);
  double cycles = kernel.loops.cycles;
  kiln_arena_release(fusion->trial);
  /* A few long tasks do not divide evenly among threads. */
  if (!candidate.runs_all_tasks)
    cycles *= 1 + 1 / (1.0 + (double)kiln_typical(count_tasks(&candidate)));
  if (cycles >= state->fewest_cycles) return;
  kiln_shape domain = kiln_nest_shape(candidate.stage);
  const kiln_size *row =
      kiln_shape_product(&fusion->module->sizes, &domain, nest.vector_axis, domain.rank);
  candidate.nest.is_interchanged = kernel.strides_across_lines && nest.vector_axis > 0 &&
                                   candidate.stage->anchor == NULL &&
                                   kiln_typical(row) >= LINES_THAT_STAY_CACHED;
  state->fewest_cycles = cycles;
  state->best = candidate;
}

/* Vectors wider than a register are split by LLVM, which interleaves independent work and so hides
   latency. Templates that work on blocks have such work already, and need the registers. */
static int widest_lanes(const plan *base) {
  int native = base->fusion->target->vector_bytes / NATIVE_ELEMENT_BYTES;
  const kiln_fused *stage = base->stage;
  if (stage->kind == KILN_TEMPLATE_WINDOW && kiln_window_block(stage->anchor) > 2) return native;
  bool is_long = stage->node_count > MAX_INTERLEAVED_NODES ||
                 stage->kind == KILN_TEMPLATE_WINOGRAD || stage->kind == KILN_TEMPLATE_PACK;
  return (int)kiln_smaller((int64_t)native * (is_long ? 2 : 4), KILN_MAX_LANES);
}

static void consider_axis(search *state, int vector_axis, const kiln_size *extent) {
  int widest = widest_lanes(&state->best);
  for (int lanes = 4; lanes <= widest && lanes / 2 < extent->bounds.high; lanes *= 2) {
    bool is_dominated = 2 * lanes <= widest && kiln_size_is_multiple(extent, 4 * (int64_t)lanes) &&
                        lanes < widest / 2;
    if (!is_dominated) consider(state, (kiln_nest){vector_axis, lanes});
  }
  if (extent->bounds.high <= widest) consider(state, (kiln_nest){vector_axis, 1});
}

static void consider_folding_lanes(search *state) {
  const kiln_node *node = state->best.stage->anchor;
  const kiln_size *depth = kiln_depth_of(&state->best.fusion->module->sizes, node);
  int widest = widest_lanes(&state->best);
  for (int lanes = 4; lanes <= widest && lanes / 2 < depth->bounds.high; lanes *= 2) {
    consider(state, (kiln_nest){0, 1, .reduced_lanes = lanes, .merges_reduced = true});
    if (node->attributes->axes.count > 1)
      consider(state, (kiln_nest){0, 1, .reduced_lanes = lanes});
  }
}

static plan search_plans(plan base) {
  const kiln_fused *stage = base.stage;
  search state = {base, INFINITY, base.task_rank};

  kiln_shape domain = kiln_nest_shape(stage);
  kiln_size_pool *pool = &base.fusion->module->sizes;
  bool is_spatial = stage->kind == KILN_TEMPLATE_WINDOW || stage->kind == KILN_TEMPLATE_WINOGRAD;
  int first_axis = is_spatial ? domain.rank - 1 : 0;
  consider(&state, (kiln_nest){first_axis, 1});
  if (stage->kind == KILN_TEMPLATE_REDUCTION) consider_folding_lanes(&state);
  for (int axis = domain.rank - 1; axis >= first_axis; axis--) {
    bool is_distinct = axis == first_axis || !kiln_size_is(domain.sizes[axis], 1);
    if (!is_distinct || (axis > 0 && axis < base.task_rank)) continue;
    consider_axis(&state, axis, kiln_shape_product(pool, &domain, axis, domain.rank));
  }
  return state.best;
}

/* Models repeat their layers, so most stages have been searched before. */
static plan choose_plan(plan base) {
  const kiln_fused *stage = base.stage;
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
    plan found = search_plans(base);
    *known = kiln_arena_copy(key.arena, &found, 1, sizeof found);
  }
  plan chosen = *(plan *)*known;
  chosen.stage = stage;
  return chosen;
}

static void emit_control(kiln_kernel_builder *kernel, const kiln_fusion *fusion,
                         const kiln_fused *stage);

static void emit_stages(kiln_kernel_builder *kernel, const kiln_fusion *fusion,
                        const kiln_fused_list *stages) {
  for (int i = 0; i < stages->count; i++) {
    const kiln_fused *stage = stages->items[i];
    kernel->call.origins =
        kiln_origins_join(kernel->call_arena, kernel->call.origins, stage->origins);
    if (stage->kind == KILN_TEMPLATE_CONTROL) {
      emit_control(kernel, fusion, stage);
      continue;
    }
    plan chosen = choose_plan((plan){fusion, stage, 0, true});
    emit_plan(fusion->scratch, kernel, &chosen);
  }
}

/* All of a loop's state is in its buffers, so it can pause after any iteration and be called again.
   Loops do not nest, as only the outermost could resume. */
static void emit_control(kiln_kernel_builder *kernel, const kiln_fusion *fusion,
                         const kiln_fused *stage) {
  kiln_emitter *emitter = kiln_emitter_create(fusion->scratch, kernel, fusion, stage);
  kiln_loop_builder *loops = emitter->loops;
  const kiln_size *zero = kiln_number(emitter, 0);
  bool is_loop = stage->anchor->op == KILN_OP_WHILE;
  const kiln_size *trips = kiln_number(emitter, is_loop ? ITERATIONS_BETWEEN_PAUSES : 1);
  kiln_loop iterations = kiln_open_loop(emitter, zero, trips, (kiln_carried){0});
  kiln_open_if(loops,
               kiln_load(emitter, kiln_buffer_argument(emitter, stage->condition), KILN_BOOL, zero),
               1);
  emit_stages(kernel, fusion, &stage->regions[0]);
  if (is_loop) emit_stages(kernel, fusion, &stage->regions[1]);
  kiln_open_else(loops, NULL);
  if (is_loop) {
    kiln_emit_exit(loops, 0, NULL, 0);
  } else {
    emit_stages(kernel, fusion, &stage->regions[1]);
  }
  kiln_close_if(loops, NULL);
  kiln_close_loop(emitter, &iterations);
  if (is_loop) kiln_emit_exit(loops, KILN_EXIT_PAUSED, NULL, 0);
}

static void shape_strips(const plan *chosen, bool is_alone, kiln_pipeline *pipeline) {
  const kiln_fused *stage = chosen->stage;
  kiln_shape domain = kiln_fused_domain(stage);
  kiln_size_pool *pool = &chosen->fusion->module->sizes;
  pipeline->task_count = count_tasks(chosen);
  if (has_own_tasks(stage)) return;
  if (stage->kind == KILN_TEMPLATE_CONTRACTION) {
    const kiln_size *rows = kiln_shape_product(pool, &domain, chosen->task_rank, domain.rank - 1);
    if (!kiln_size_is(rows, 1)) return;
    pipeline->grain = stage->tiling.height;
    pipeline->strip_tasks = (int64_t)STRIP_TILES * stage->tiling.height;
  } else if (is_alone && chosen->nest.is_interchanged) {
    pipeline->grain = INTERCHANGED_GRAIN;
    pipeline->strip_tasks = INTERCHANGED_STRIP;
  } else if (is_alone && chosen->nest.vector_axis == 0 && chosen->nest.lanes > 1) {
    pipeline->grain = ELEMENT_GRAIN;
  }
}

static const kiln_loop_kernel *keep_once(const kiln_fusion *fusion, kiln_loop_builder *loops) {
  kiln_loop_seal(loops);
  void **known = kiln_map_name_slot(fusion->kernels, loops->kernel->text);
  if (*known == NULL) {
    *known = loops->kernel;
  } else {
    kiln_arena_release(loops->arena);
  }
  return *known;
}

void kiln_add_stage(const kiln_fusion *fusion, const kiln_fused *stage, int task_rank,
                    kiln_pipeline *pipeline) {
  kiln_arena *arena = &fusion->module->arena;
  kiln_kernel_builder kernel = {
      kiln_loop_start(kiln_arena_within(arena), fusion->target, template_names[stage->kind]),
      arena};
  kernel.call.origins = stage->origins;
  if (stage->kind == KILN_TEMPLATE_CONTROL) {
    emit_control(&kernel, fusion, stage);
    pipeline->task_count = kiln_size_constant(&fusion->module->sizes, 1);
  } else {
    plan chosen = choose_plan((plan){fusion, stage, task_rank});
    emit_plan(fusion->trial, &kernel, &chosen);
    kiln_arena_release(fusion->trial);
    shape_strips(&chosen, task_rank == KILN_ANY_TASK_RANK, pipeline);
  }
  kernel.call.kernel = keep_once(fusion, &kernel.loops);
  KILN_APPEND(arena, &pipeline->stages, kernel.call);
  pipeline->cycles = kiln_size_add(pipeline->cycles, kiln_stage_cycles(fusion, stage));
  if (stage->anchor != NULL && kiln_op_has(stage->anchor->op, KILN_CONTRACTION)) {
    pipeline->flops =
        kiln_size_add(pipeline->flops, kiln_size_times(count_steps(fusion, stage), 2));
  }
}
