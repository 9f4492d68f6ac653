/* The planar template, for windows over [N, C, spatial..]. Vectors run along the rows. Result
   channels that read the same input channels are computed together, so one load serves them all. */
#include "base/integer.h"
#include "lower/strategy/graph_queries.h"
#include "lower/templates/planar_tile.h"
#include "lower/templates/templates.h"
#include "lower/templates/window.h"

/* With fewer rows than this in a plane, as a signal has, threads share each row. */
enum { FEW_ROWS = 8 };

static int64_t stretch_width(const kiln_planar_plan *plan) {
  return (int64_t)plan->tiling.stretch_tiles * kiln_planar_width(plan);
}

static void finish_tile(const kiln_planar_tile *tile) {
  kiln_emitter *emitter = tile->emitter;
  const kiln_planar_tiling *tiling = &tile->plan->tiling;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  int width = kiln_planar_width(tile->plan);
  kiln_counted_loop channels = kiln_open_loop(
      emitter, zero, kiln_fixed_index(emitter, tiling->channels), (kiln_loop_values){0});
  if (tile->plan->rows.channels > 1) emitter->lookahead = kiln_fixed_index(emitter, width);
  kiln_sweep sweep = {zero, kiln_planar_length(tile), tiling->lanes};
  while (kiln_sweep_next(emitter, &sweep)) {
    kiln_index index = tile->result;
    index.sizes[KILN_PLANE_AXIS] = kiln_size_add(index.sizes[KILN_PLANE_AXIS], channels.counter);
    index.sizes[index.rank - 1] = kiln_size_add(index.sizes[index.rank - 1], sweep.position);
    const kiln_size *slot = kiln_size_add(kiln_size_times(channels.counter, width), sweep.position);
    kiln_finish_element(emitter, &index,
                        kiln_load(emitter, tile->totals, tile->accumulator.dtype, slot));
  }
  emitter->lookahead = NULL;
  kiln_close_loop(emitter, &channels);
}

static kiln_counted_loop open_tiles(kiln_planar_tile *tile, const kiln_size *stretch) {
  int width = kiln_planar_width(tile->plan);
  int stretch_tiles = tile->plan->tiling.stretch_tiles;
  const kiln_size *first = kiln_size_times(stretch, stretch_tiles);
  const kiln_size *end = kiln_size_min(kiln_size_plus(first, stretch_tiles),
                                       kiln_size_ceil_over(tile->row_length, width));
  kiln_counted_loop tiles = kiln_open_loop(tile->emitter, first, end, (kiln_loop_values){0});
  tile->place_in_stretch = kiln_size_subtract(tiles.counter, first);
  tile->result.sizes[tile->result.rank - 1] = kiln_size_times(tiles.counter, width);
  return tiles;
}

/* If the tiles do not divide a group's channels, the last one overlaps the one before. */
static kiln_counted_loop open_channels(kiln_planar_tile *tile) {
  kiln_emitter *emitter = tile->emitter;
  int64_t channels = tile->plan->rows.channels;
  int step = tile->plan->tiling.channels;
  kiln_counted_loop steps = kiln_open_loop(
      emitter, kiln_fixed_index(emitter, 0),
      kiln_fixed_index(emitter, kiln_ceil_divide(channels, step)), (kiln_loop_values){0});
  const kiln_size *in_group = kiln_size_min(kiln_size_times(steps.counter, step),
                                            kiln_fixed_index(emitter, channels - step));
  tile->result.sizes[KILN_PLANE_AXIS] =
      kiln_size_add(kiln_size_times(tile->group, channels), in_group);
  return steps;
}

static void compute_stretch(kiln_planar_tile *tile, const kiln_size *stretch) {
  if (tile->saved != NULL) {
    kiln_counted_loop tiles = open_tiles(tile, stretch);
    kiln_save_planar_inputs(tile);
    kiln_close_loop(tile->emitter, &tiles);
  }
  kiln_counted_loop channels = open_channels(tile);
  kiln_counted_loop tiles = open_tiles(tile, stretch);
  kiln_fold_planar_tile(tile);
  finish_tile(tile);
  kiln_close_loop(tile->emitter, &tiles);
  kiln_close_loop(tile->emitter, &channels);
}

static kiln_planar_tile start_task(kiln_emitter *emitter, const kiln_index *index) {
  const kiln_node *node = emitter->stage->anchor;
  const kiln_planar_plan *plan = emitter->stage->data;
  kiln_planar_tile tile = {emitter,
                           node,
                           plan,
                           .row_length = kiln_index_of_size(emitter, plan->rows.width),
                           .group = index->sizes[KILN_PLANE_AXIS],
                           .result = *index};
  kiln_op combiner = kiln_has_filter(node) ? KILN_OP_ADD : node->attributes->combiner;
  tile.accumulator = kiln_choose_accumulator(emitter->loops, combiner, plan->rows.dtype,
                                             plan->rows.terms > KILN_MAX_PLAIN_PRODUCTS);
  int64_t bytes = (int64_t)kiln_dtype_bytes(plan->rows.dtype);
  tile.totals = kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL,
                                   bytes * plan->tiling.channels * kiln_planar_width(plan));
  if (plan->tiling.saves_inputs) {
    tile.saved = kiln_emit_argument(emitter->loops, KILN_LOOP_LOCAL,
                                    bytes * plan->rows.terms * stretch_width(plan));
  }
  return tile;
}

static bool divides_rows(const kiln_stage *stage) {
  const kiln_shape *spatial = &stage->anchor->attributes->shape;
  kiln_size_pool *pool = spatial->sizes[0]->pool;
  return kiln_shape_product(pool, spatial, 0, spatial->rank - 1)->bounds.high < FEW_ROWS;
}

static void compute_task(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                         const kiln_index *index) {
  kiln_planar_tile tile = start_task(emitter, index);
  const kiln_size *first = index->sizes[index->rank - 1];
  const kiln_size *end = divides_rows(emitter->stage)
                             ? kiln_size_plus(first, 1)
                             : kiln_size_ceil_over(tile.row_length, stretch_width(tile.plan));
  kiln_counted_loop stretches = kiln_open_loop(emitter, first, end, (kiln_loop_values){0});
  compute_stretch(&tile, stretches.counter);
  kiln_close_loop(emitter, &stretches);
}

static void emit_planar(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_emit_nest(emitter, nest, compute_task);
}

static bool is_planar(const kiln_node *node) {
  return node->op == KILN_OP_PLANAR_WINDOW;
}

static void fuse_planar(kiln_fusion *fusion, kiln_stage_list *stages, kiln_stage *stage) {
  const kiln_node *node = stage->anchor;
  const kiln_attributes *attributes = node->attributes;
  kiln_size_pool *pool = &fusion->module->sizes;
  int row_axis = attributes->shape.rank - 1;
  kiln_planar_plan plan = {kiln_dimension(node->results, KILN_PLANE_AXIS), .inputs = 1};
  plan.rows = (kiln_planar_rows){attributes->shape.sizes[row_axis],
                                 attributes->strides.items[row_axis], .channels = 1,
                                 kiln_depth_of(pool, node)->bounds.high, node->results->type.dtype};
  if (kiln_has_filter(node)) {
    plan.inputs = kiln_dimension(kiln_operand(node, 1), row_axis + 1)->bounds.high;
    plan.rows.channels = plan.groups->bounds.high / attributes->groups;
    plan.rows.terms *= plan.inputs;
    plan.groups = kiln_size_constant(pool, attributes->groups);
  }
  plan.tiling = kiln_choose_planar_tiling(&plan.rows, fusion->target);
  stage->data = kiln_arena_copy(fusion->scratch, &plan, 1, sizeof plan);
  stage->reads.needs_memory = true;
}

/* A task is a row or a stretch, in all channels of a group. If a group has one, whole rows can
   share a pipeline. */
static kiln_tasks planar_tasks(const kiln_stage *stage) {
  const kiln_planar_plan *plan = stage->data;
  kiln_shape shape = kiln_stage_domain(stage);
  int last = shape.rank - 1;
  shape.sizes[KILN_PLANE_AXIS] = plan->groups;
  shape.sizes[last] = divides_rows(stage)
                          ? kiln_size_ceil_over(plan->rows.width, stretch_width(plan))
                          : kiln_size_constant(plan->groups->pool, 1);
  return (kiln_tasks){shape, .finest_rank = plan->rows.channels == 1 ? last : 0};
}

static int aligned_axes(const kiln_node *node, int position) {
  return position > 0 ? 0 : 1 + kiln_window_aligned_axes(node, position);
}

static const kiln_size *count_terms(const kiln_fusion *fusion, const kiln_stage *stage) {
  const kiln_planar_plan *plan = stage->data;
  return kiln_size_times(kiln_count_elements(fusion, stage), plan->rows.terms);
}

static const kiln_size *planar_cycles(const kiln_fusion *fusion, const kiln_stage *stage) {
  int64_t ticks = kiln_ticks_of(fusion->target->costs->element.window_tap);
  return kiln_cycles_with_anchor(fusion, stage, kiln_size_times(count_terms(fusion, stage), ticks));
}

static const kiln_size *planar_flops(const kiln_fusion *fusion, const kiln_stage *stage) {
  return kiln_size_times(count_terms(fusion, stage), kiln_has_filter(stage->anchor) ? 2 : 0);
}

/* The one nest loops over all tasks, and leaves the vectors to the template. */
static void offer_nests(const kiln_fusion *fusion, const kiln_stage *stage,
                        kiln_nest_search *search) {
  kiln_offer_nest(search, (kiln_nest){kiln_stage_domain(stage).rank, 1, .has_nested_rows = true});
}

const kiln_template kiln_planar_template = {
    .name = "planar",
    .matches = is_planar,
    .fuse = fuse_planar,
    .sums_products = kiln_has_filter,
    .tasks = planar_tasks,
    .aligned_axes = aligned_axes,
    .cycles = planar_cycles,
    .flops = planar_flops,
    .offer_nests = offer_nests,
    .emit = emit_planar,
};
