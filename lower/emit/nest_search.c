/* A nest is chosen by emitting each candidate and comparing the builder's estimates, so the choice
   sees every view, mask and division that the stage really has. */
#include "lower/emit/nest_search.h"

#include <math.h>

#include "base/integer.h"
#include "lower/emit/denormals.h"
#include "lower/emit/sheets.h"
#include "lower/fuse/template.h"
#include "lower/strategy/graph_queries.h"

enum {
  NARROWEST_LANES = 4,
  /* A stage with more nodes than this has no registers to spare for the widest vectors. */
  MAX_INTERLEAVED_NODES = 64,
  LONG_STAGE_REGISTERS = 2,
  MAX_UNROLLED_NODES = 256,
  MAX_SHEET_NODES = 24,
};

const kiln_size *kiln_count_tasks(const kiln_stage_loops *chosen) {
  kiln_tasks tasks = kiln_stage_tasks(chosen->stage);
  if (tasks.count != NULL) return tasks.count;
  const kiln_size *rows =
      kiln_shape_product(&chosen->fusion->module->sizes, &tasks.shape, 0, chosen->task_rank);
  return kiln_size_times(rows, kiln_larger(chosen->nest.row_parts, 1));
}

static const kiln_size *bind_task(kiln_emitter *emitter, int position, int64_t typical) {
  kiln_instruction *task = kiln_emit_argument(emitter->loops, KILN_LOOP_TASK, position);
  return kiln_bind(emitter, task, (kiln_bounds){0, KILN_MAX_TENSOR_BYTES}, typical);
}

/* The template sees each task as one row, of which the nest covers a part. */
static void emit_row_parts(kiln_emitter *emitter, const kiln_nest *nest) {
  const kiln_size *parts = kiln_fixed_index(emitter, nest->row_parts);
  kiln_counted_loop tasks =
      kiln_open_loop(emitter, emitter->first_task, emitter->end_task, (kiln_loop_values){0});
  emitter->row_part = kiln_index_symbol(emitter, kiln_size_modulo(tasks.counter, parts), parts);
  emitter->first_task = kiln_size_floor_divide(tasks.counter, parts);
  emitter->end_task = kiln_size_plus(emitter->first_task, 1);
  emitter->stage->template->emit(emitter, nest);
  kiln_close_loop(emitter, &tasks);
}

static void emit_tasks(kiln_emitter *emitter, const kiln_stage_loops *chosen) {
  emitter->task_rank = chosen->task_rank;
  emitter->flush_scope = kiln_choose_flush_scope(chosen->fusion, chosen->stage);
  if (emitter->flush_scope == KILN_FLUSH_STAGE) kiln_emit_flush(emitter->loops, true);
  if (chosen->nest.row_parts > 1) {
    emit_row_parts(emitter, &chosen->nest);
  } else {
    chosen->stage->template->emit(emitter, &chosen->nest);
  }
  if (emitter->flush_scope == KILN_FLUSH_STAGE) kiln_emit_flush(emitter->loops, false);
}

void kiln_emit_stage(kiln_arena *scratch, kiln_kernel_builder *kernel,
                     const kiln_stage_loops *chosen) {
  kiln_emitter *emitter = kiln_emitter_create(scratch, kernel, chosen->fusion, chosen->stage);
  const kiln_size *task_count = kiln_count_tasks(chosen);
  if (chosen->runs_all_tasks || kiln_size_is(task_count, 1)) {
    emitter->first_task = kiln_fixed_index(emitter, 0);
    emitter->end_task = kiln_index_of_size(emitter, task_count);
  } else {
    emitter->first_task = bind_task(emitter, 0, 0);
    emitter->end_task = bind_task(emitter, 1, kiln_nonzero_guess(task_count));
  }
  emit_tasks(emitter, chosen);
}

/* Shards start at whole tiles or vectors. */
static const kiln_size *start_of_shard(kiln_emitter *emitter, const kiln_stage_loops *chosen,
                                       kiln_instruction *shard, int64_t typical) {
  int64_t grain = kiln_stage_tasks(chosen->stage).grain;
  if (grain == 0) grain = chosen->nest.vector_axis == 0 ? kiln_larger(chosen->nest.lanes, 1) : 1;
  const kiln_size *task_count = kiln_index_of_size(emitter, kiln_count_tasks(chosen));
  const kiln_size *earlier =
      kiln_bind(emitter, shard, (kiln_bounds){0, KILN_SHARDS_PER_STAGE}, typical);
  const kiln_size *grains = kiln_size_floor_over(
      kiln_size_multiply(kiln_size_ceil_over(task_count, grain), earlier), KILN_SHARDS_PER_STAGE);
  const kiln_size *start = kiln_size_min(kiln_size_times(grains, grain), task_count);
  return kiln_index_symbol(emitter, start, kiln_size_plus(task_count, 1));
}

void kiln_emit_shards(kiln_arena *scratch, kiln_kernel_builder *kernel,
                      const kiln_stage_loops *chosen, kiln_instruction *first,
                      kiln_instruction *end) {
  kiln_emitter *emitter = kiln_emitter_create(scratch, kernel, chosen->fusion, chosen->stage);
  emitter->first_task = start_of_shard(emitter, chosen, first, 0);
  emitter->end_task = start_of_shard(emitter, chosen, end, KILN_SHARDS_PER_STAGE);
  kiln_open_if(emitter->loops, kiln_emit_less(emitter, emitter->first_task, emitter->end_task), 1);
  emit_tasks(emitter, chosen);
  kiln_close_if(emitter->loops, NULL);
}

struct kiln_nest_search {
  kiln_stage_loops best;
  double fewest_cycles;
  int task_rank;             /* As it was given, so it may be KILN_ANY_TASK_RANK. */
  kiln_shape shape;          /* Of the stage's tasks. */
  unsigned transposing_axes; /* A bit for each vector axis whose loads go across cache lines. */
};

/* The positions that a nest's vectors cover in one row. */
static const kiln_size *row_length(const kiln_nest_search *search, int vector_axis) {
  return kiln_shape_product(&search->best.fusion->module->sizes, &search->shape, vector_axis,
                            search->shape.rank);
}

typedef struct trial {
  const kiln_stage_loops *candidate;
  kiln_kernel_builder *kernel;
} trial;

static void emit_trial(void *context) {
  const trial *attempt = context;
  kiln_emit_stage(attempt->candidate->fusion->trial, attempt->kernel, attempt->candidate);
}

/* The indices of one nest may be too complex for a size, while those of another are not. */
static bool try_emitting(const kiln_stage_loops *candidate, kiln_kernel_builder *kernel) {
  kiln_status *failure = kiln_attempt(emit_trial, &(trial){candidate, kernel});
  kiln_arena_release(candidate->fusion->trial);
  if (failure == NULL) return true;
  if (kiln_status_code(failure) != KILN_UNSUPPORTED) kiln_raise_status(failure);
  kiln_status_destroy(failure);
  return false;
}

void kiln_offer_nest(kiln_nest_search *search, kiln_nest nest) {
  kiln_stage_loops candidate = search->best;
  const kiln_fusion *fusion = candidate.fusion;
  candidate.nest = nest;
  if (search->task_rank == KILN_ANY_TASK_RANK) {
    int looped_rank = search->shape.rank - nest.unrolls_last_axis;
    candidate.task_rank = nest.vector_axis > 0 ? nest.vector_axis : looped_rank;
  }
  kiln_kernel_builder kernel = {kiln_loop_start(fusion->trial, fusion->target, "trial"),
                                fusion->trial};
  if (!try_emitting(&candidate, &kernel)) return;
  double cycles = kernel.loops.cycles;

  /* A maths function is a long chain of dependent instructions, which only several registers side
     by side keep busy. */
  if (candidate.stage->costly_count > 0) {
    int register_lanes = kiln_float_lanes(fusion->target);
    double registers = (double)kiln_larger(nest.lanes, nest.inner_lanes) / register_lanes;
    cycles += cycles * fusion->target->costs->instruction.chain_stall / fmax(registers, 1);
  }
  /* Cache lines that lie a power of two apart share a set, and evict each other. */
  bool transposes = kernel.strides_across_lines && candidate.stage->anchor == NULL;
  search->transposing_axes |= (unsigned)transposes << nest.vector_axis;
  if (transposes && nest.lanes > KILN_CACHE_WAYS) return;
  /* A few long tasks do not divide evenly among threads. */
  double tasks = (double)kiln_size_guess(kiln_count_tasks(&candidate));
  if (!candidate.runs_all_tasks) cycles += cycles / (tasks + 1);
  if (cycles >= search->fewest_cycles) return;
  candidate.nest.is_interchanged =
      nest.has_sheets || (transposes && nest.vector_axis > 0 &&
                          kiln_size_guess(row_length(search, nest.vector_axis)) > KILN_CACHE_WAYS);
  search->fewest_cycles = cycles;
  search->best = candidate;
}

static int widest_lanes(const kiln_nest_search *search, int64_t registers) {
  if (search->best.stage->node_count > MAX_INTERLEAVED_NODES) {
    registers = kiln_smaller(registers, LONG_STAGE_REGISTERS);
  }
  int register_lanes = kiln_float_lanes(search->best.fusion->target);
  return (int)kiln_smaller(registers * register_lanes, KILN_MAX_LANES);
}

/* Whether more than half of a vector's lanes may be in use. */
static bool may_fill(int lanes, const kiln_size *extent) {
  return lanes / 2 < extent->bounds.high;
}

void kiln_offer_vectors(kiln_nest_search *search, int first_axis, int registers) {
  int widest = widest_lanes(search, registers);
  for (int axis = search->shape.rank - 1; axis >= first_axis; axis--) {
    bool is_distinct = axis == first_axis || !kiln_size_is(search->shape.sizes[axis], 1);
    if (!is_distinct || (axis > 0 && axis < search->task_rank)) continue;
    const kiln_size *extent = row_length(search, axis);
    for (int lanes = NARROWEST_LANES; lanes <= widest && may_fill(lanes, extent); lanes *= 2) {
      kiln_offer_nest(search, (kiln_nest){axis, lanes});
    }
    if (extent->bounds.high <= widest) kiln_offer_nest(search, (kiln_nest){axis, 1});
  }
}

void kiln_offer_unrolled_last_axis(kiln_nest_search *search) {
  int last = search->shape.rank - 1;
  int64_t extent;
  if (last < 1 || search->task_rank > last ||
      !kiln_size_is_constant(search->shape.sizes[last], &extent) || extent < 2 ||
      extent > KILN_MAX_UNROLLED_EXTENT ||
      extent * search->best.stage->node_count > MAX_UNROLLED_NODES) {
    return;
  }
  int lanes = widest_lanes(search, 1);
  while (lanes * extent > KILN_MAX_LANES) {
    lanes /= 2;
  }
  for (int axis = last - 1; axis >= 0; axis--) {
    bool is_distinct = axis == 0 || !kiln_size_is(search->shape.sizes[axis], 1);
    if (!is_distinct || (axis > 0 && axis < search->task_rank)) continue;
    kiln_offer_nest(search, (kiln_nest){axis, lanes, .unrolls_last_axis = true});
  }
}

void kiln_offer_sheets(kiln_nest_search *search) {
  const kiln_fusion *fusion = search->best.fusion;
  const kiln_stage *stage = search->best.stage;
  if (!stage->template->may_repeat_work || stage->node_count > MAX_SHEET_NODES) return;
  int side = kiln_sheet_side(fusion->target);
  for (int axis = search->shape.rank - 1; axis > 0; axis--) {
    bool transposes = (search->transposing_axes >> axis) & 1;
    if (!transposes || row_length(search, axis)->bounds.high < side) continue;
    for (int first = axis - 1; first >= 0; first--) {
      const kiln_size *height =
          kiln_shape_product(&fusion->module->sizes, &search->shape, first, axis);
      if (kiln_size_is(search->shape.sizes[first], 1) || height->bounds.high < side) continue;
      kiln_offer_nest(search, (kiln_nest){axis, side, .has_sheets = true, .sheet_axis = first});
    }
  }
}

void kiln_offer_inner_vectors(kiln_nest_search *search, const kiln_integers *axes,
                              const kiln_size *extent) {
  int widest = widest_lanes(search, KILN_MAX_VECTOR_REGISTERS);
  for (int lanes = NARROWEST_LANES; lanes <= widest && may_fill(lanes, extent); lanes *= 2) {
    for (int i = 0; i < axes->count; i++) {
      kiln_offer_nest(search, (kiln_nest){0, 1, .inner_vector_axis = (int)axes->items[i],
                                          .inner_lanes = lanes});
    }
  }
}

void kiln_offer_any_nest(const kiln_fusion *fusion, const kiln_stage *stage,
                         kiln_nest_search *search) {
  kiln_offer_nest(search, (kiln_nest){0, 1});
  kiln_offer_vectors(search, 0, KILN_MAX_VECTOR_REGISTERS);
}

/* Models repeat their layers, so most stages have been searched before. */
kiln_stage_loops kiln_choose_loops(kiln_stage_loops base) {
  const kiln_stage *stage = base.stage;
  kiln_tasks tasks = kiln_stage_tasks(stage);
  if (stage->template->offer_nests == NULL) {
    if (base.task_rank == KILN_ANY_TASK_RANK) base.task_rank = tasks.finest_rank;
    return base;
  }
  const intptr_t facts[] = {(intptr_t)stage->template, base.task_rank, base.runs_all_tasks,
                            tasks.shape.rank, stage->whole != NULL};
  kiln_text key = {base.fusion->scratch};
  kiln_text_append(&key, facts, sizeof facts);
  kiln_text_append(&key, (const void *)tasks.shape.sizes, tasks.shape.rank * sizeof(void *));
  kiln_text_append(&key, stage->signature.bytes, stage->signature.length);
  void **known = kiln_map_slot(base.fusion->nests, key.bytes, key.length);
  if (*known == NULL) {
    kiln_nest_search search = {base, INFINITY, base.task_rank, tasks.shape};
    stage->template->offer_nests(base.fusion, stage, &search);
    if (search.fewest_cycles == INFINITY) {
      kiln_raise(KILN_UNSUPPORTED, "the indices of a stage are too complex for any loop nest");
    }
    *known = kiln_arena_copy(base.fusion->nests->arena, &search.best, 1, sizeof search.best);
  }
  kiln_stage_loops chosen = *(kiln_stage_loops *)*known;
  chosen.fusion = base.fusion;
  chosen.stage = stage;
  return chosen;
}
