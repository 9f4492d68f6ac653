/* The map template, which also gives reductions and windows their outer loops. */
#include "lower/element.h"
#include "lower/templates.h"

/* The index is [batch.., panel, depth, column in the panel]. */
static void pack_element(kiln_emitter *emitter, const kiln_shape *domain, const kiln_index *index) {
  const kiln_fused *stage = emitter->stage;
  int last = kiln_rank(stage->root) - 1;
  const kiln_size *columns = kiln_local(emitter, kiln_dimension(stage->root, last));
  const kiln_size *first_column = kiln_size_times(index->sizes[last - 1], stage->tiling.width);
  kiln_index source = *index;
  source.rank = last + 1;
  source.sizes[last - 1] = index->sizes[last];
  source.sizes[last] = kiln_size_add(first_column, index->sizes[last + 1]);

  kiln_instruction *element;
  if (kiln_size_is_multiple(columns, stage->tiling.width)) {
    element = kiln_element(emitter, stage->root, &source);
  } else {
    /* Only the last panel pays for masks. */
    const kiln_size *last_column = kiln_size_plus(first_column, stage->tiling.width - 1);
    kiln_instruction *is_whole = kiln_emit_less(emitter, last_column, columns);
    kiln_open_if(emitter->loops, kiln_emit_all(emitter->loops, is_whole), 1);
    kiln_instruction *whole = kiln_element(emitter, stage->root, &source);
    kiln_open_else(emitter->loops, whole);
    kiln_instruction *is_inside = kiln_emit_less(emitter, source.sizes[last], columns);
    element =
        kiln_close_if(emitter->loops, kiln_element_if(emitter, is_inside, stage->root, &source,
                                                      kiln_emit_like(emitter->loops, whole, 0)));
  }
  kiln_store(emitter, kiln_buffer_argument(emitter, stage->destination), stage->root->type.dtype,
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
      kiln_finish_element(emitter, index, kiln_emit_window(emitter, index));
      break;
    case KILN_TEMPLATE_WINOGRAD:
      kiln_emit_winograd_tile(emitter, index);
      break;
    default:
      kiln_finish_element(emitter, index, NULL);
  }
}

static void sweep_axes(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *domain,
                       kiln_sweep sweep, kiln_index index) {
  while (kiln_sweep_next(emitter, &sweep)) {
    kiln_unflatten(emitter, domain, nest->vector_axis, domain->rank, sweep.position, &index);
    emit_body(emitter, nest, domain, &index);
  }
}

void kiln_emit_nest(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_shape model_domain = kiln_fused_domain(emitter->stage);
  kiln_shape domain = kiln_local_shape(emitter, &model_domain);
  bool is_flat = nest->vector_axis == 0;
  const kiln_size *per_task = kiln_shape_product(&emitter->indices, &domain, emitter->task_rank,
                                                 is_flat ? domain.rank : nest->vector_axis);
  const kiln_size *begin = kiln_size_multiply(emitter->first_task, per_task);
  const kiln_size *end = kiln_size_multiply(emitter->end_task, per_task);
  kiln_index index = {domain.rank};
  if (is_flat) {
    kiln_sweep sweep = {begin, kiln_size_subtract(end, begin), nest->lanes};
    sweep_axes(emitter, nest, &domain, sweep, index);
    return;
  }
  kiln_loop rows = kiln_open_loop(emitter, begin, end, (kiln_carried){0});
  kiln_unflatten(emitter, &domain, 0, nest->vector_axis, rows.counter, &index);
  const kiln_size *row_length =
      kiln_shape_product(&emitter->indices, &domain, nest->vector_axis, domain.rank);
  sweep_axes(emitter, nest, &domain, (kiln_sweep){kiln_number(emitter, 0), row_length, nest->lanes},
             index);
  kiln_close_loop(emitter, &rows);
}
