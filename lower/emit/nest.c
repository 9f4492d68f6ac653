#include "lower/emit/nest.h"

#include "lower/fuse/template.h"

static kiln_shape task_shape(kiln_emitter *emitter) {
  kiln_tasks tasks = kiln_stage_tasks(emitter->stage);
  return kiln_index_shape(emitter, &tasks.shape);
}

static kiln_counted_loop open_rows(kiln_emitter *emitter, const kiln_nest *nest,
                                   const kiln_shape *shape, kiln_index *index) {
  const kiln_size *per_task =
      kiln_shape_product(&emitter->indices, shape, emitter->task_rank, nest->vector_axis);
  kiln_counted_loop rows =
      kiln_open_loop(emitter, kiln_size_multiply(emitter->first_task, per_task),
                     kiln_size_multiply(emitter->end_task, per_task), (kiln_loop_values){0});
  kiln_unflatten(emitter, shape, 0, nest->vector_axis, rows.counter, index);
  return rows;
}

/* With no rows, the tasks divide the one run of vectors. */
static kiln_sweep plan_sweep(kiln_emitter *emitter, const kiln_nest *nest,
                             const kiln_shape *shape) {
  int first_axis = nest->vector_axis > 0 ? nest->vector_axis : emitter->task_rank;
  const kiln_size *length = kiln_shape_product(&emitter->indices, shape, first_axis, shape->rank);
  if (nest->vector_axis > 0) return (kiln_sweep){kiln_fixed_index(emitter, 0), length, nest->lanes};
  const kiln_size *tasks = kiln_size_subtract(emitter->end_task, emitter->first_task);
  return (kiln_sweep){kiln_size_multiply(emitter->first_task, length),
                      kiln_size_multiply(tasks, length), nest->lanes};
}

void kiln_emit_nest(kiln_emitter *emitter, const kiln_nest *nest, kiln_vector_body *body) {
  kiln_shape shape = task_shape(emitter);
  kiln_index index = {shape.rank};
  kiln_counted_loop outer_rows = {0};
  if (nest->vector_axis > 0 && !nest->is_interchanged) {
    outer_rows = open_rows(emitter, nest, &shape, &index);
  }
  kiln_sweep sweep = plan_sweep(emitter, nest, &shape);
  while (kiln_sweep_next(emitter, &sweep)) {
    kiln_counted_loop inner_rows = {0};
    if (nest->is_interchanged) inner_rows = open_rows(emitter, nest, &shape, &index);
    kiln_unflatten(emitter, &shape, nest->vector_axis, shape.rank, sweep.position, &index);
    body(emitter, nest, &shape, &index);
    kiln_close_loop(emitter, &inner_rows);
  }
  kiln_close_loop(emitter, &outer_rows);
}

void kiln_emit_rows(kiln_emitter *emitter, const kiln_nest *nest, kiln_row_body *body) {
  kiln_shape shape = task_shape(emitter);
  kiln_index index = {shape.rank};
  kiln_counted_loop rows = {0};
  if (nest->vector_axis > 0) rows = open_rows(emitter, nest, &shape, &index);
  kiln_sweep sweep = plan_sweep(emitter, nest, &shape);
  body(emitter, &index, &sweep);
  kiln_close_loop(emitter, &rows);
}
