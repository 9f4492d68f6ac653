#include "lower/fuse/stage_cost.h"

#include <math.h>

#include "lower/strategy/graph_queries.h"

/* Sizes are integers, so costs are added up in ticks, which are fractions of a cycle. */
enum { TICKS_PER_CYCLE = 16 };

static int64_t ticks_of(double cycles) {
  return (int64_t)ceil(cycles * TICKS_PER_CYCLE);
}

static const kiln_size *count_elements(const kiln_fusion *fusion, const kiln_stage *stage) {
  kiln_shape domain = kiln_stage_domain(stage);
  return kiln_shape_count(&fusion->module->sizes, &domain);
}

/* Trips of the anchor's innermost loop, were it scalar. */
static const kiln_size *count_trips(const kiln_fusion *fusion, const kiln_stage *stage) {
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
  const kiln_element_costs *costs = &fusion->target->costs->element;
  int64_t element_ticks = ticks_of(costs->memory + costs->node * stage->node_count +
                                   costs->costly_node * stage->costly_count);
  const kiln_size *ticks = kiln_size_times(count_elements(fusion, stage), element_ticks);
  if (stage->anchor != NULL) {
    int64_t trip_ticks = ticks_of(costs->product);
    if (stage->kind == KILN_TEMPLATE_REDUCTION) trip_ticks = element_ticks / 2;
    if (stage->kind == KILN_TEMPLATE_WINDOW) trip_ticks = ticks_of(costs->window_tap);
    ticks = kiln_size_add(ticks, kiln_size_times(count_trips(fusion, stage), trip_ticks));
  }
  if (kiln_works_by_panels(stage)) {
    const kiln_shape *weights = &kiln_operand(stage->anchor, 1)->type.shape;
    const kiln_size *count = kiln_shape_count(&fusion->module->sizes, weights);
    ticks = kiln_size_add(ticks, kiln_size_times(count, ticks_of(costs->weight)));
  }
  return kiln_size_floor_over(ticks, TICKS_PER_CYCLE);
}

const kiln_size *kiln_stage_flops(const kiln_fusion *fusion, const kiln_stage *stage) {
  if (stage->anchor == NULL || !kiln_op_has(stage->anchor->op, KILN_CONTRACTION)) {
    return kiln_size_constant(&fusion->module->sizes, 0);
  }
  return kiln_size_times(count_trips(fusion, stage), 2);
}
