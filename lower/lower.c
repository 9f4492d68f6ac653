#include "lower/lower.h"

#include "graph/verify.h"
#include "lower/ir/verify.h"
#include "lower/pipeline/kernel_sharing.h"
#include "lower/pipeline/pipelines.h"
#include "lower/prepare/prepare.h"
#include "lower/template_table.h"

struct kiln_lowering {
  kiln_fusion common; /* What the fusion of each body starts from. */
  kiln_map nests;
  /* Of the body in hand. */
  kiln_fusion fusion;
  kiln_stage_list stages;
  kiln_map panels;
  kiln_map plans;
};

kiln_lowering *kiln_lowering_start(kiln_arena *arena, kiln_module *module,
                                   const kiln_target *target, const kiln_flags *flags) {
  kiln_lowering *lowering = KILN_NEW(arena, kiln_lowering);
  lowering->nests.arena = arena;
  lowering->common = (kiln_fusion){
      .module = module,
      .target = target,
      .scratch = &module->scratch,
      .trial = kiln_arena_within(arena),
      .flags = flags,
      .anchor_template = kiln_anchor_template,
      .map_template = &kiln_map_template,
      .plans = &lowering->plans,
      .panels = &lowering->panels,
      .nests = &lowering->nests,
      .families = kiln_families_create(arena),
  };
  return lowering;
}

kiln_schedule *kiln_lower_to_stages(kiln_lowering *lowering, const kiln_function *body) {
  kiln_fusion *fusion = &lowering->fusion;
  *fusion = lowering->common;
  fusion->schedule = KILN_NEW(&fusion->module->arena, kiln_schedule);
  fusion->first_value = fusion->module->value_count;
  lowering->panels = (kiln_map){fusion->scratch};
  lowering->plans = (kiln_map){fusion->scratch};
  kiln_preparation setting = {fusion->target, fusion->flags, fusion->plans};
  kiln_function *prepared = kiln_prepare(body, &setting);
  if (fusion->flags->verify_ir) kiln_verify_region_after(prepared, "prepare");
  lowering->stages = kiln_fuse(fusion, prepared);
  return fusion->schedule;
}

void kiln_lower_to_kernels(kiln_lowering *lowering) {
  const kiln_fusion *fusion = &lowering->fusion;
  kiln_build_pipelines(fusion, &lowering->stages);
  if (fusion->flags->verify_ir) kiln_verify_schedule(fusion->scratch, fusion->schedule, "emission");
}

void kiln_complete_schedule(kiln_lowering *lowering, kiln_schedule *schedule) {
  const kiln_fusion *common = &lowering->common;
  kiln_complete_calls(common->families, common->module, schedule);
  if (common->flags->verify_ir) kiln_verify_schedule(common->scratch, schedule, "kernel sharing");
}
