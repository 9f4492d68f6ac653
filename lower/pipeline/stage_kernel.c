#include "lower/pipeline/stage_kernel.h"

#include "lower/fuse/stage_cost.h"

enum {
  ELEMENT_GRAIN = 64,
  STRIP_TILES = 8,
  INTERCHANGED_GRAIN = 16,
  INTERCHANGED_STRIP = 32,
};

static const char *const template_names[] = {
    [KILN_TEMPLATE_MAP] = "map",         [KILN_TEMPLATE_PACK] = "pack",
    [KILN_TEMPLATE_COPY] = "copy",       [KILN_TEMPLATE_REDUCTION] = "reduce",
    [KILN_TEMPLATE_WINDOW] = "window",   [KILN_TEMPLATE_CONTRACTION] = "contract",
    [KILN_TEMPLATE_CONTROL] = "control", [KILN_TEMPLATE_WINOGRAD] = "winograd",
};

static void shape_strips(const kiln_plan *chosen, bool is_alone, kiln_pipeline *pipeline) {
  const kiln_stage *stage = chosen->stage;
  kiln_shape domain = kiln_stage_domain(stage);
  kiln_size_pool *pool = &chosen->fusion->module->sizes;
  pipeline->task_count = kiln_count_tasks(chosen);
  if (kiln_works_by_panels(stage)) return;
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
  loops->kernel->text = kiln_loop_print(loops->arena, loops->kernel);
  void **known = kiln_map_name_slot(fusion->kernels, loops->kernel->text);
  if (*known == NULL) {
    *known = loops->kernel;
  } else {
    kiln_arena_release(loops->arena);
  }
  return *known;
}

void kiln_add_stage(const kiln_fusion *fusion, const kiln_stage *stage, int task_rank,
                    kiln_pipeline *pipeline) {
  kiln_arena *arena = &fusion->module->arena;
  kiln_kernel_builder kernel = {
      kiln_loop_start(kiln_arena_within(arena), fusion->target, template_names[stage->kind]),
      arena};
  kernel.loops.kernel->may_fuse = fusion->flags->fast_math;
  kernel.call.origins = stage->origins;
  if (stage->kind == KILN_TEMPLATE_CONTROL) {
    kiln_emit_control(&kernel, fusion, stage);
    pipeline->task_count = kiln_size_constant(&fusion->module->sizes, 1);
  } else {
    kiln_plan chosen = kiln_choose_plan((kiln_plan){fusion, stage, task_rank});
    kiln_emit_plan(fusion->trial, &kernel, &chosen);
    kiln_arena_release(fusion->trial);
    shape_strips(&chosen, task_rank == KILN_ANY_TASK_RANK, pipeline);
  }
  kernel.call.kernel = keep_once(fusion, &kernel.loops);
  KILN_APPEND(arena, &pipeline->calls, kernel.call);
  pipeline->cycles = kiln_size_add(pipeline->cycles, kiln_stage_cycles(fusion, stage));
  pipeline->flops = kiln_size_add(pipeline->flops, kiln_stage_flops(fusion, stage));
}
