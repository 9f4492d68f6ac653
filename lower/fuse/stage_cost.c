#include "lower/fuse/stage_cost.h"

#include "lower/strategy/graph_queries.h"

/* Costs of one element, in units of a multiply-add. */
enum {
  UNITS_PER_CYCLE = 16,
  MEMORY_UNITS = 6,
  COSTLY_UNITS = 12,
  WINDOW_TAP_UNITS = 2,
  STREAMED_WEIGHT_UNITS = 4,
};

static const kiln_size *count_elements(const kiln_fusion *fusion, const kiln_stage *stage) {
  kiln_shape domain = kiln_stage_domain(stage);
  return kiln_shape_count(&fusion->module->sizes, &domain);
}

/* Trips of the anchor's innermost loop, were it scalar. */
static const kiln_size *count_steps(const kiln_fusion *fusion, const kiln_stage *stage) {
  return kiln_size_multiply(count_elements(fusion, stage),
                            kiln_depth_of(&fusion->module->sizes, stage->anchor));
}

static const kiln_size *control_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  const kiln_size *cycles = kiln_size_constant(&fusion->module->sizes, 0);
  for (int i = 0; i < KILN_COUNT_OF(stage->regions); i++) {
    for (int j = 0; j < stage->regions[i].count; j++) {
      cycles = kiln_size_add(cycles, kiln_stage_cycles(fusion, stage->regions[i].items[j]));
    }
  }
  return cycles;
}

const kiln_size *kiln_stage_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  if (stage->kind == KILN_TEMPLATE_CONTROL) return control_cycles(fusion, stage);
  int64_t element_units = MEMORY_UNITS + stage->node_count + COSTLY_UNITS * stage->costly_count;
  const kiln_size *units = kiln_size_times(count_elements(fusion, stage), element_units);
  if (stage->anchor != NULL) {
    int64_t step_units = 1;
    if (stage->kind == KILN_TEMPLATE_REDUCTION) step_units = element_units / 2;
    if (stage->kind == KILN_TEMPLATE_WINDOW) step_units = WINDOW_TAP_UNITS;
    units = kiln_size_add(units, kiln_size_times(count_steps(fusion, stage), step_units));
  }
  if (kiln_works_by_panels(stage)) {
    const kiln_shape *weights = &kiln_operand(stage->anchor, 1)->type.shape;
    const kiln_size *count = kiln_shape_count(&fusion->module->sizes, weights);
    units = kiln_size_add(units, kiln_size_times(count, STREAMED_WEIGHT_UNITS));
  }
  return kiln_size_floor_over(units, UNITS_PER_CYCLE);
}

const kiln_size *kiln_stage_flops(const kiln_fusion *fusion, const kiln_stage *stage) {
  if (stage->anchor == NULL || !kiln_op_has(stage->anchor->op, KILN_CONTRACTION)) {
    return kiln_size_constant(&fusion->module->sizes, 0);
  }
  return kiln_size_times(count_steps(fusion, stage), 2);
}
