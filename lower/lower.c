#include "lower/lower.h"

#include "graph/verify.h"
#include "lower/ir/verify.h"
#include "lower/pipeline/kernel_sharing.h"
#include "lower/pipeline/pipelines.h"
#include "lower/prepare/prepare.h"
#include "lower/template_table.h"

kiln_schedule *kiln_lower(const kiln_function *body, const kiln_target *target,
                          const kiln_flags *flags) {
  kiln_module *module = body->module;
  kiln_fusion fusion = {module, target, KILN_NEW(&module->arena, kiln_schedule), &module->scratch};
  fusion.trial = kiln_arena_within(&module->scratch);
  fusion.kernels = &(kiln_map){&module->scratch};
  fusion.panels = &(kiln_map){&module->scratch};
  fusion.nests = &(kiln_map){&module->scratch};
  fusion.flags = flags;
  fusion.anchor_template = kiln_anchor_template;
  fusion.map_template = &kiln_map_template;
  fusion.first_value = module->value_count;
  fusion.plans = &(kiln_map){&module->scratch};
  kiln_preparation setting = {target, flags, fusion.plans};
  kiln_function *prepared = kiln_prepare(body, &setting);
  if (flags->verify_ir) kiln_verify_region_after(prepared, "prepare");
  kiln_stage_list stages = kiln_fuse(&fusion, prepared);
  kiln_build_pipelines(&fusion, &stages);
  if (flags->verify_ir) kiln_verify_schedule(&module->scratch, fusion.schedule, "emission");
  kiln_share_kernels(&fusion);
  if (flags->verify_ir) kiln_verify_schedule(&module->scratch, fusion.schedule, "kernel sharing");
  return fusion.schedule;
}
