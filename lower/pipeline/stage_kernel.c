#include "lower/pipeline/stage_kernel.h"

#include "lower/emit/nest.h"
#include "lower/fuse/stage_cost.h"
#include "lower/fuse/template.h"
#include "lower/pipeline/kernel_sharing.h"
#include "lower/strategy/many_threads.h"

enum {
  ELEMENT_GRAIN = 64,
  INTERCHANGED_GRAIN = 16,
  INTERCHANGED_STRIP = 32,
};

/* A stage that is alone may have too few rows for the threads. */
static int count_row_parts(const kiln_stage_loops *chosen) {
  kiln_tasks tasks = kiln_stage_tasks(chosen->stage);
  const kiln_nest *nest = &chosen->nest;
  if (!tasks.has_divisible_rows || nest->vector_axis == 0 || nest->is_interchanged) return 1;
  kiln_shape swept = kiln_swept_shape(chosen->stage, nest);
  const kiln_size *row =
      kiln_shape_product(&chosen->fusion->module->sizes, &swept, nest->vector_axis, swept.rank);
  int64_t length;
  if (!kiln_size_is_constant(row, &length) || length % nest->lanes != 0) return 1;
  int64_t rows = kiln_guess_for_one_example(kiln_count_tasks(chosen), &tasks.shape);
  return kiln_row_parts_for_threads(rows, length / nest->lanes, chosen->fusion->target);
}

static void shape_strips(const kiln_stage_loops *chosen, bool is_alone, kiln_pipeline *pipeline) {
  kiln_tasks tasks = kiln_stage_tasks(chosen->stage);
  kiln_size_pool *pool = &chosen->fusion->module->sizes;
  pipeline->task_count = kiln_count_tasks(chosen);
  if (tasks.grain > 0) {
    const kiln_size *finest_in_task =
        kiln_shape_product(pool, &tasks.shape, chosen->task_rank, tasks.finest_rank);
    if (!kiln_size_is(finest_in_task, 1)) return;
    pipeline->grain = tasks.grain;
    pipeline->strip_tasks = tasks.strip_tasks;
  } else if (is_alone && chosen->nest.is_interchanged) {
    bool has_two_grains = pipeline->task_count->bounds.high >= 2 * (int64_t)INTERCHANGED_GRAIN;
    pipeline->grain = has_two_grains ? INTERCHANGED_GRAIN : INTERCHANGED_GRAIN / 2;
    pipeline->strip_tasks = INTERCHANGED_STRIP;
  } else if (is_alone && chosen->nest.vector_axis == 0 && chosen->nest.lanes > 1) {
    pipeline->grain = ELEMENT_GRAIN;
  }
}

void kiln_add_kernel_call(const kiln_fusion *fusion, const kiln_stage *stage, int task_rank,
                          kiln_pipeline *pipeline) {
  kiln_arena *arena = &fusion->module->arena;
  kiln_kernel_builder kernel = {
      kiln_loop_start(kiln_arena_within(arena), fusion->target, stage->template->name), arena};
  kernel.loops.kernel->may_fuse = fusion->flags->fast_math;
  kernel.call.origins = stage->origins;
  kernel.call.sharded_stages = kiln_stage_tasks(stage).sharded_stages;
  kiln_stage_loops chosen = kiln_choose_loops((kiln_stage_loops){fusion, stage, task_rank});
  if (task_rank == KILN_ANY_TASK_RANK) chosen.nest.row_parts = count_row_parts(&chosen);
  /* The stages of a region are searched while it is emitted, which releases the trial arena. */
  kiln_arena *scratch = kiln_arena_within(fusion->scratch);
  kiln_emit_stage(scratch, &kernel, &chosen);
  kiln_arena_release(scratch);
  shape_strips(&chosen, task_rank == KILN_ANY_TASK_RANK, pipeline);
  kiln_join_family(fusion->families, &kernel.loops, &kernel.call);
  KILN_APPEND(arena, &pipeline->calls, kernel.call);
  pipeline->cycles = kiln_size_add(pipeline->cycles, kiln_stage_cycles(fusion, stage));
  pipeline->flops = kiln_size_add(pipeline->flops, kiln_stage_flops(fusion, stage));
}
