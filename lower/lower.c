#include "lower/lower.h"

#include "lower/pipeline/kernel_sharing.h"
#include "lower/pipeline/pipelines.h"
#include "lower/prepare/prepare.h"

kiln_schedule *kiln_lower(const kiln_function *body, const kiln_target *target,
                          const kiln_flags *flags) {
  kiln_module *module = body->module;
  kiln_fusion fusion = {module, target, KILN_NEW(&module->arena, kiln_schedule), &module->scratch};
  fusion.trial = kiln_arena_within(&module->scratch);
  fusion.kernels = &(kiln_map){&module->scratch};
  fusion.panels = &(kiln_map){&module->scratch};
  fusion.plans = &(kiln_map){&module->scratch};
  fusion.flags = flags;
  fusion.first_value = module->value_count;
  fusion.contraction_plans = &(kiln_map){&module->scratch};
  kiln_preparation setting = {target, flags, fusion.contraction_plans};
  kiln_stage_list stages = kiln_fuse(&fusion, kiln_prepare(body, &setting));
  kiln_build_pipelines(&fusion, &stages);
  kiln_share_kernels(&fusion);
  return fusion.schedule;
}
