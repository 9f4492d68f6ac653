/* The map template, which also gives reductions and windows their outer loops. */
#include <limits.h>

#include "lower/emit/element.h"
#include "lower/strategy/graph_queries.h"
#include "lower/templates/templates.h"

kiln_shape kiln_nest_shape(const kiln_stage *stage) {
  if (stage->kind == KILN_TEMPLATE_PACK) return kiln_panel_shape(stage->root, &stage->tiling);
  if (stage->kind == KILN_TEMPLATE_WINOGRAD) return stage->anchor->attributes->shape;
  kiln_shape shape = kiln_stage_domain(stage);
  if (stage->kind == KILN_TEMPLATE_WINDOW) {
    const kiln_size **size = &shape.sizes[shape.rank - 2];
    *size = kiln_size_ceil_over(*size, kiln_window_tile_width(stage->anchor));
  }
  return shape;
}

/* A lane of a panel: the element at `source`, or the elements of the step there as one integer. */
static kiln_instruction *pack_lane(kiln_emitter *emitter, kiln_instruction *condition,
                                   kiln_index source) {
  const kiln_stage *stage = emitter->stage;
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *zero =
      kiln_emit_constant(loops, kiln_dtype_computed(stage->root->type.dtype), (kiln_scalar){0});
  if (stage->tiling.lane_depth == 1) {
    return kiln_element_if(emitter, condition, stage->root, &source, zero);
  }
  const kiln_size **depth = &source.sizes[source.rank - 2];
  const kiln_size *first = kiln_size_times(*depth, stage->tiling.lane_depth);
  kiln_dtype dtype = kiln_lane_dtype(&stage->tiling, stage->root->type.dtype);
  int bits = kiln_dtype_bits(stage->root->type.dtype);
  kiln_instruction *word = kiln_emit_constant(loops, dtype, (kiln_scalar){0});
  for (int position = 0; position < stage->tiling.lane_depth; position++) {
    *depth = kiln_size_plus(first, position);
    kiln_instruction *part = kiln_element_if(emitter, condition, stage->root, &source, zero);
    part = kiln_emit_convert(loops, KILN_OP_BITCAST, part, bits == CHAR_BIT ? KILN_U8 : KILN_U16);
    part = kiln_emit_convert(loops, KILN_OP_CAST, part, dtype);
    part = kiln_emit_immediate(loops, KILN_OP_SHIFT_LEFT, part, position * bits);
    word = kiln_emit(loops, KILN_OP_OR, word, part);
  }
  return word;
}

/* The index is [batch.., panel, steps.., column in the panel]. */
static void pack_element(kiln_emitter *emitter, const kiln_shape *domain, const kiln_index *index) {
  const kiln_stage *stage = emitter->stage;
  int last = kiln_rank(stage->root) - 1;
  const kiln_size *columns = kiln_index_of_size(emitter, kiln_dimension(stage->root, last));
  const kiln_size *first_column =
      kiln_size_times(index->sizes[stage->tiling.panel_axis], stage->tiling.width);
  kiln_index source = *index;
  source.rank = last + 1;
  for (int axis = stage->tiling.panel_axis; axis < last; axis++) {
    source.sizes[axis] = index->sizes[axis + 1];
  }
  source.sizes[last] = kiln_size_add(first_column, index->sizes[last + 1]);

  kiln_instruction *element;
  if (kiln_size_is_multiple(columns, stage->tiling.width)) {
    element = pack_lane(emitter, NULL, source);
  } else {
    /* Only the last panel pays for masks. */
    const kiln_size *last_column = kiln_size_plus(first_column, stage->tiling.width - 1);
    kiln_instruction *is_whole = kiln_emit_less(emitter, last_column, columns);
    kiln_open_if(emitter->loops, kiln_emit_all(emitter->loops, is_whole), 1);
    kiln_open_else(emitter->loops, pack_lane(emitter, NULL, source));
    kiln_instruction *is_inside = kiln_emit_less(emitter, source.sizes[last], columns);
    element = kiln_close_if(emitter->loops, pack_lane(emitter, is_inside, source));
  }
  kiln_dtype dtype = emitter->fusion->schedule->buffers.items[stage->destination].type.dtype;
  kiln_store(emitter, kiln_buffer_argument(emitter, stage->destination), dtype,
             kiln_flat_index(emitter, domain, index), element);
}

static void emit_body(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *domain,
                      const kiln_index *index) {
  switch (emitter->stage->kind) {
    case KILN_TEMPLATE_PACK:
      pack_element(emitter, domain, index);
      break;
    case KILN_TEMPLATE_REDUCTION:
      kiln_finish_element(emitter, index, kiln_emit_reduction(emitter, nest, index));
      break;
    case KILN_TEMPLATE_WINDOW:
      kiln_emit_window_tile(emitter, domain, index);
      break;
    default:
      kiln_finish_element(emitter, index, NULL);
  }
}

static kiln_counted_loop open_rows(kiln_emitter *emitter, const kiln_nest *nest,
                                   const kiln_shape *domain, kiln_index *index) {
  const kiln_size *per_task =
      kiln_shape_product(&emitter->indices, domain, emitter->task_rank, nest->vector_axis);
  kiln_counted_loop rows =
      kiln_open_loop(emitter, kiln_size_multiply(emitter->first_task, per_task),
                     kiln_size_multiply(emitter->end_task, per_task), (kiln_loop_values){0});
  kiln_unflatten(emitter, domain, 0, nest->vector_axis, rows.counter, index);
  return rows;
}

/* With no rows, the tasks divide the one run of vectors. */
static kiln_sweep plan_sweep(kiln_emitter *emitter, const kiln_nest *nest,
                             const kiln_shape *domain) {
  int first_axis = nest->vector_axis > 0 ? nest->vector_axis : emitter->task_rank;
  const kiln_size *length = kiln_shape_product(&emitter->indices, domain, first_axis, domain->rank);
  if (nest->vector_axis > 0) return (kiln_sweep){kiln_fixed_index(emitter, 0), length, nest->lanes};
  const kiln_size *tasks = kiln_size_subtract(emitter->end_task, emitter->first_task);
  return (kiln_sweep){kiln_size_multiply(emitter->first_task, length),
                      kiln_size_multiply(tasks, length), nest->lanes};
}

static void emit_vectors(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *domain,
                         kiln_index index, kiln_sweep *sweep) {
  while (kiln_sweep_next(emitter, sweep)) {
    kiln_counted_loop inner_rows = {0};
    if (nest->is_interchanged) inner_rows = open_rows(emitter, nest, domain, &index);
    kiln_unflatten(emitter, domain, nest->vector_axis, domain->rank, sweep->position, &index);
    emit_body(emitter, nest, domain, &index);
    kiln_close_loop(emitter, &inner_rows);
  }
}

void kiln_emit_nest(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_shape model_domain = kiln_nest_shape(emitter->stage);
  kiln_shape domain = kiln_index_shape(emitter, &model_domain);
  kiln_index index = {domain.rank};
  kiln_counted_loop outer_rows = {0};
  if (nest->vector_axis > 0 && !nest->is_interchanged) {
    outer_rows = open_rows(emitter, nest, &domain, &index);
  }
  kiln_sweep sweep = plan_sweep(emitter, nest, &domain);
  if (emitter->stage->kind == KILN_TEMPLATE_WINOGRAD) {
    kiln_emit_winograd_tile(emitter, &index, &sweep);
  } else {
    emit_vectors(emitter, nest, &domain, index, &sweep);
  }
  kiln_close_loop(emitter, &outer_rows);
}
