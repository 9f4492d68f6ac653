/* The contraction template's descriptor: where its right operand is packed, and how its work is
   divided. contraction.c has the loops. */
#include "lower/contraction/contraction.h"
#include "lower/strategy/graph_queries.h"
#include "lower/strategy/many_threads.h"
#include "lower/templates/pack.h"
#include "lower/templates/templates.h"
#include "lower/templates/window.h"

enum { STRIP_TILES = 8 };

static bool is_contraction(const kiln_node *node) {
  return node->op == KILN_OP_DOT || (node->op == KILN_OP_CONVOLUTION && !kiln_is_depthwise(node));
}

static void add_panels(kiln_fusion *fusion, const kiln_node *node, kiln_contraction_data *data) {
  for (kiln_panel_part part = 0; part < KILN_PANEL_PARTS; part++) {
    kiln_storage storage;
    data->panels[part] = KILN_NO_BUFFER;
    if (!kiln_panel_storage(fusion->module, node, data->plan, part, &storage)) continue;
    storage.panels = data->panels[KILN_PANEL_VALUES];
    data->panels[part] = kiln_add_buffer(fusion, storage);
  }
}

/* Layers that share their weights share the panels too. */
static void share_panels(kiln_fusion *fusion, const kiln_node *node, kiln_contraction_data *data) {
  const kiln_tiling *tiling = &data->plan->tiling;
  const kiln_node *right = kiln_operand(node, 1)->node;
  bool has_blocks = kiln_has_blocks(tiling->product);
  kiln_winograd_kind winograd = data->plan->winograd;
  const intptr_t key[] = {has_blocks ? (intptr_t)right : (intptr_t)data->plan->weights,
                          winograd.outputs,
                          winograd.taps,
                          winograd.line_axis,
                          node->attributes->groups,
                          tiling->width,
                          tiling->product,
                          tiling->listing,
                          tiling->bundle_rows,
                          tiling->is_striped,
                          tiling->widens_panels};
  void **first = kiln_map_slot(fusion->panels, key, sizeof key);
  if (*first != NULL) {
    memcpy(data->panels, *first, sizeof data->panels);
    return;
  }
  *first = data->panels;
  add_panels(fusion, node, data);
}

/* Constants are packed at load; other operands by a stage of their own. */
static void pack_right_operand(kiln_fusion *fusion, kiln_stage_list *stages, const kiln_node *node,
                               kiln_contraction_data *data) {
  if (data->plan->weights != NULL) {
    share_panels(fusion, node, data);
    return;
  }
  add_panels(fusion, node, data);
  kiln_add_packing(fusion, stages, node, &data->plan->tiling, data->panels[KILN_PANEL_VALUES]);
}

static void fuse_contraction(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage *stage) {
  const kiln_node *node = stage->anchor;
  kiln_contraction_data *data = KILN_NEW(fusion->scratch, kiln_contraction_data);
  stage->data = data;
  data->plan = kiln_plan_of(fusion->plans, node);
  if (data->plan->tiling.is_packed) {
    pack_right_operand(fusion, stages, node, data);
    stage->reads.operand_count = 1;
    int values = data->panels[KILN_PANEL_VALUES];
    if (values != KILN_NO_BUFFER) KILN_APPEND(fusion->scratch, &stage->reads.buffers, values);
  }
  if (data->plan->tiling.is_depth_blocked) {
    kiln_storage totals = kiln_band_totals_storage(&fusion->module->sizes, &data->plan->tiling);
    data->band_totals = kiln_add_buffer(fusion, totals);
  }
  const kiln_value *guard = data->plan->finite_guard;
  if (guard != NULL) KILN_APPEND(fusion->scratch, &stage->reads.values, guard);
  stage->reads.needs_memory = kiln_needs_copy_of_left(node, &data->plan->tiling, fusion->target);
}

static const kiln_contraction_plan *plan_of(const kiln_stage *stage) {
  const kiln_contraction_data *data = stage->data;
  return data->plan;
}

/* A task is one panel for one band if there are bands, and otherwise some rows. */
static kiln_tasks contraction_tasks(const kiln_stage *stage) {
  const kiln_tiling *tiling = &plan_of(stage)->tiling;
  kiln_tasks tasks = {kiln_stage_domain(stage)};
  if (tiling->bands != NULL) {
    const kiln_size *panels = kiln_size_ceil_over(tiling->columns, tiling->width);
    tasks.count = kiln_size_multiply(kiln_size_multiply(tiling->batch, tiling->bands), panels);
    return tasks;
  }
  tasks.finest_rank = tasks.shape.rank - 1;
  tasks.only_rank = plan_of(stage)->is_by_tile_rows ? 1 : 0;
  tasks.grain = tiling->height;
  tasks.strip_tasks = (int64_t)STRIP_TILES * tiling->height;
  return tasks;
}

/* Cuts the rows into more bands, so that there is a task, one panel for one band, for each thread.
 */
static const kiln_stage *spread_contraction(const kiln_fusion *fusion, const kiln_stage *stage) {
  if (plan_of(stage)->is_by_tile_rows) return stage;
  kiln_contraction_plan *plan = kiln_arena_copy(fusion->scratch, plan_of(stage), 1, sizeof *plan);
  kiln_add_bands_for_threads(&plan->tiling, &stage->anchor->results[0].type.shape, fusion->target);
  kiln_contraction_data *data = kiln_arena_copy(fusion->scratch, stage->data, 1, sizeof *data);
  data->plan = plan;
  kiln_stage *spread = kiln_arena_copy(fusion->scratch, stage, 1, sizeof *stage);
  spread->data = data;
  return spread;
}

/* A dot's batch and rows come from its left operand, and only its batch from the right one. */
static int aligned_axes(const kiln_node *node, int position) {
  if (node->op == KILN_OP_CONVOLUTION) return kiln_window_aligned_axes(node, position);
  return kiln_rank(&node->results[0]) - (position == 0 ? 1 : 2);
}

static const kiln_size *contraction_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  const kiln_element_costs *costs = &fusion->target->costs->element;
  const kiln_size *ticks =
      kiln_size_times(kiln_count_terms(fusion, stage), kiln_ticks_of(costs->product));
  if (plan_of(stage)->tiling.bands != NULL) {
    const kiln_shape *weights = &kiln_operand(stage->anchor, 1)->type.shape;
    const kiln_size *count = kiln_shape_count(&fusion->module->sizes, weights);
    ticks = kiln_size_add(ticks, kiln_size_times(count, kiln_ticks_of(costs->weight)));
  }
  return kiln_cycles_with_anchor(fusion, stage, ticks);
}

static const kiln_size *contraction_flops(const kiln_fusion *fusion, const kiln_stage *stage) {
  return kiln_size_times(kiln_count_terms(fusion, stage), 2);
}

const kiln_template kiln_contraction_template = {
    .name = "contract",
    .matches = is_contraction,
    .fuse = fuse_contraction,
    .sums_products = is_contraction,
    .tasks = contraction_tasks,
    .spread = spread_contraction,
    .aligned_axes = aligned_axes,
    .cycles = contraction_cycles,
    .flops = contraction_flops,
    .emit = kiln_emit_contraction,
};
