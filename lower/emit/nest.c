#include "lower/emit/nest.h"

#include "lower/emit/sheets.h"
#include "lower/fuse/template.h"

kiln_shape kiln_swept_shape(const kiln_stage *stage, const kiln_nest *nest) {
  kiln_shape shape = kiln_stage_tasks(stage).shape;
  if (nest->unrolls_last_axis) shape.rank--;
  return shape;
}

static kiln_shape task_shape(kiln_emitter *emitter, const kiln_nest *nest) {
  kiln_shape shape = kiln_swept_shape(emitter->stage, nest);
  return kiln_index_shape(emitter, &shape);
}

typedef struct row_loops {
  kiln_counted_loop outer;
  kiln_counted_loop inner;
} row_loops;

/* Loops over the rows from `begin` up to `end` in two levels, which saves a division for each row.
   The outer loop takes the axes before `axis`, and the inner one the part of `axis` that is in
   range. */
static row_loops open_nested_rows(kiln_emitter *emitter, const kiln_shape *shape, int axis,
                                  const kiln_size *begin, const kiln_size *end, kiln_index *index) {
  kiln_runs runs = kiln_open_runs(emitter, begin, end, shape->sizes[axis]);
  row_loops loops = {runs.loop};
  kiln_unflatten(emitter, shape, 0, axis, loops.outer.counter, index);
  for (int i = 0; i < axis; i++) {
    index->sizes[i] = kiln_index_symbol(emitter, index->sizes[i], shape->sizes[i]);
  }
  loops.inner = kiln_open_loop(emitter, runs.first, runs.end, (kiln_loop_values){0});
  index->sizes[axis] = loops.inner.counter;
  return loops;
}

static row_loops open_rows(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                           kiln_index *index) {
  const kiln_size *per_task =
      kiln_shape_product(&emitter->indices, shape, emitter->task_rank, nest->vector_axis);
  const kiln_size *begin = kiln_size_multiply(emitter->first_task, per_task);
  const kiln_size *end = kiln_size_multiply(emitter->end_task, per_task);
  int axis = nest->vector_axis - 1;
  for (; axis > 0 && kiln_size_is(shape->sizes[axis], 1); axis--) {
    index->sizes[axis] = kiln_fixed_index(emitter, 0);
  }
  bool has_outer_axes = !kiln_size_is(kiln_shape_product(&emitter->indices, shape, 0, axis), 1);
  if (nest->has_nested_rows && has_outer_axes) {
    return open_nested_rows(emitter, shape, axis, begin, end, index);
  }
  row_loops loops = {kiln_open_loop(emitter, begin, end, (kiln_loop_values){0})};
  kiln_unflatten(emitter, shape, 0, nest->vector_axis, loops.outer.counter, index);
  return loops;
}

static void close_rows(kiln_emitter *emitter, const row_loops *loops) {
  kiln_close_loop(emitter, &loops->inner);
  kiln_close_loop(emitter, &loops->outer);
}

/* With no rows, the tasks divide the one run of vectors. */
static kiln_sweep plan_sweep(kiln_emitter *emitter, const kiln_nest *nest,
                             const kiln_shape *shape) {
  int first_axis = nest->vector_axis > 0 ? nest->vector_axis : emitter->task_rank;
  const kiln_size *length = kiln_shape_product(&emitter->indices, shape, first_axis, shape->rank);
  if (nest->row_parts > 1) {
    length = kiln_size_floor_over(length, nest->row_parts);
    return (kiln_sweep){kiln_size_multiply(emitter->row_part, length), length, nest->lanes};
  }
  if (nest->vector_axis > 0) return (kiln_sweep){kiln_fixed_index(emitter, 0), length, nest->lanes};
  const kiln_size *tasks = kiln_size_subtract(emitter->end_task, emitter->first_task);
  return (kiln_sweep){kiln_size_multiply(emitter->first_task, length),
                      kiln_size_multiply(tasks, length), nest->lanes};
}

/* A remainder matters if every row has one, and little work hides its mask. A vector that spans
   several axes could start in the middle of one, where its loads would no longer be contiguous. */
static bool gains_by_overlap(kiln_emitter *emitter, const kiln_nest *nest,
                             const kiln_shape *shape) {
  const kiln_size *inner =
      kiln_shape_product(&emitter->indices, shape, nest->vector_axis + 1, shape->rank);
  return nest->vector_axis > 0 && kiln_size_is(inner, 1) && emitter->stage->costly_count == 0 &&
         emitter->stage->template->may_repeat_work;
}

void kiln_emit_nest(kiln_emitter *emitter, const kiln_nest *nest, kiln_vector_body *body) {
  kiln_shape shape = task_shape(emitter, nest);
  if (nest->has_sheets) {
    kiln_emit_sheets(emitter, nest, &shape, body);
    return;
  }
  kiln_index index = {shape.rank};
  row_loops outer_rows = {0};
  if (nest->vector_axis > 0 && !nest->is_interchanged) {
    outer_rows = open_rows(emitter, nest, &shape, &index);
  }
  kiln_sweep sweep = plan_sweep(emitter, nest, &shape);
  sweep.may_overlap = gains_by_overlap(emitter, nest, &shape);
  while (kiln_sweep_next(emitter, &sweep)) {
    row_loops inner_rows = {0};
    if (nest->is_interchanged) inner_rows = open_rows(emitter, nest, &shape, &index);
    kiln_unflatten(emitter, &shape, nest->vector_axis, shape.rank, sweep.position, &index);
    body(emitter, nest, &shape, &index);
    close_rows(emitter, &inner_rows);
  }
  close_rows(emitter, &outer_rows);
}

void kiln_emit_rows(kiln_emitter *emitter, const kiln_nest *nest, kiln_row_body *body) {
  kiln_shape shape = task_shape(emitter, nest);
  kiln_index index = {shape.rank};
  row_loops rows = {0};
  if (nest->vector_axis > 0) rows = open_rows(emitter, nest, &shape, &index);
  kiln_sweep sweep = plan_sweep(emitter, nest, &shape);
  body(emitter, &index, &sweep);
  close_rows(emitter, &rows);
}
