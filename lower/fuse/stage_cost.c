#include "lower/fuse/stage_cost.h"

#include <math.h>

#include "lower/fuse/template.h"
#include "lower/strategy/graph_queries.h"

enum { TICKS_PER_CYCLE = 16 };

int64_t kiln_ticks_of(double cycles) {
  return (int64_t)ceil(cycles * TICKS_PER_CYCLE);
}

int64_t kiln_element_ticks(const kiln_fusion *fusion, const kiln_stage *stage) {
  const kiln_element_costs *costs = &fusion->target->costs->element;
  return kiln_ticks_of(costs->memory + costs->node * stage->node_count +
                       costs->costly_node * stage->costly_count);
}

const kiln_size *kiln_count_elements(const kiln_fusion *fusion, const kiln_stage *stage) {
  kiln_shape domain = kiln_stage_domain(stage);
  return kiln_shape_count(&fusion->module->sizes, &domain);
}

const kiln_size *kiln_count_terms(const kiln_fusion *fusion, const kiln_stage *stage) {
  return kiln_size_multiply(kiln_count_elements(fusion, stage),
                            kiln_depth_of(&fusion->module->sizes, stage->anchor));
}

const kiln_size *kiln_cycles_with_anchor(const kiln_fusion *fusion, const kiln_stage *stage,
                                         const kiln_size *anchor_ticks) {
  const kiln_size *ticks =
      kiln_size_times(kiln_count_elements(fusion, stage), kiln_element_ticks(fusion, stage));
  return kiln_size_floor_over(kiln_size_add(ticks, anchor_ticks), TICKS_PER_CYCLE);
}

const kiln_size *kiln_stage_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  if (stage->template->cycles != NULL) return stage->template->cycles(fusion, stage);
  return kiln_cycles_with_anchor(fusion, stage, kiln_size_constant(&fusion->module->sizes, 0));
}

const kiln_size *kiln_stage_flops(const kiln_fusion *fusion, const kiln_stage *stage) {
  if (stage->template->flops != NULL) return stage->template->flops(fusion, stage);
  return kiln_size_constant(&fusion->module->sizes, 0);
}
