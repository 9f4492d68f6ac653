#include "lower/emit/sheets.h"

#include "base/integer.h"

enum { MAX_SIDE = 8 }; /* KILN_MAX_LANES has room for no more rows. */

int kiln_sheet_side(const kiln_target *target) {
  return (int)kiln_smaller(kiln_float_lanes(target), MAX_SIDE);
}

kiln_sheet kiln_enter_sheet(kiln_emitter *emitter) {
  int side = kiln_sheet_side(emitter->loops->target);
  emitter->vector = kiln_whole_vector(emitter, side * side);
  emitter->vector.sheet_side = side;
  const kiln_size *lane = emitter->vector.lane;
  return (kiln_sheet){kiln_size_floor_over(lane, side),
                      kiln_size_modulo(lane, kiln_fixed_index(emitter, side))};
}

const kiln_size *kiln_start_of_sheet(kiln_emitter *emitter, const kiln_size *number,
                                     const kiln_size *count) {
  int side = kiln_sheet_side(emitter->loops->target);
  const kiln_size *start = kiln_size_times(number, side);
  if (kiln_size_is_multiple(count, side)) return start;
  return kiln_index_symbol(emitter, kiln_size_min(start, kiln_size_plus(count, -side)),
                           kiln_size_plus(count, 1 - side));
}

/* Loops */

/* The most rows that can be neighbours in a sheet. */
static const kiln_size *run_height(kiln_emitter *emitter, const kiln_nest *nest,
                                   const kiln_shape *shape) {
  return kiln_shape_product(&emitter->indices, shape, nest->sheet_axis, nest->vector_axis);
}

static const kiln_size *row_length(kiln_emitter *emitter, const kiln_nest *nest,
                                   const kiln_shape *shape) {
  return kiln_shape_product(&emitter->indices, shape, nest->vector_axis, shape->rank);
}

/* The rows from `first` on are all at one position of the axes before the sheet's. */
typedef struct row_run {
  kiln_index index;
  const kiln_size *first;
  const kiln_size *count;
} row_run;

static void emit_whole_sheets(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                              row_run rows, kiln_vector_body *body) {
  int side = nest->lanes;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  const kiln_size *length = row_length(emitter, nest, shape);
  kiln_counted_loop across =
      kiln_open_loop(emitter, zero, kiln_size_ceil_over(length, side), (kiln_loop_values){0});
  const kiln_size *column = kiln_start_of_sheet(emitter, across.counter, length);
  kiln_counted_loop down =
      kiln_open_loop(emitter, zero, kiln_size_ceil_over(rows.count, side), (kiln_loop_values){0});
  const kiln_size *row = kiln_start_of_sheet(emitter, down.counter, rows.count);
  row = kiln_index_symbol(emitter, kiln_size_add(rows.first, row),
                          kiln_size_plus(run_height(emitter, nest, shape), 1 - side));

  kiln_vector outer = emitter->vector;
  kiln_sheet place = kiln_enter_sheet(emitter);
  kiln_unflatten(emitter, shape, nest->sheet_axis, nest->vector_axis, kiln_size_add(row, place.row),
                 &rows.index);
  kiln_unflatten(emitter, shape, nest->vector_axis, shape->rank,
                 kiln_size_add(column, place.column), &rows.index);
  body(emitter, nest, shape, &rows.index);
  emitter->vector = outer;
  kiln_close_loop(emitter, &down);
  kiln_close_loop(emitter, &across);
}

static void emit_single_rows(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                             row_run rows, kiln_vector_body *body) {
  kiln_sweep sweep = {kiln_fixed_index(emitter, 0), row_length(emitter, nest, shape), nest->lanes};
  while (kiln_sweep_next(emitter, &sweep)) {
    kiln_counted_loop row = kiln_open_loop(
        emitter, rows.first, kiln_size_add(rows.first, rows.count), (kiln_loop_values){0});
    kiln_unflatten(emitter, shape, nest->sheet_axis, nest->vector_axis, row.counter, &rows.index);
    kiln_unflatten(emitter, shape, nest->vector_axis, shape->rank, sweep.position, &rows.index);
    body(emitter, nest, shape, &rows.index);
    kiln_close_loop(emitter, &row);
  }
}

static row_run find_run(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                        const kiln_runs *runs) {
  row_run rows = {{shape->rank}};
  kiln_unflatten(emitter, shape, 0, nest->sheet_axis, runs->loop.counter, &rows.index);
  for (int axis = 0; axis < nest->sheet_axis; axis++) {
    rows.index.sizes[axis] = kiln_index_symbol(emitter, rows.index.sizes[axis], shape->sizes[axis]);
  }
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  const kiln_size *height = run_height(emitter, nest, shape);
  const kiln_size *count = kiln_size_subtract(runs->end, runs->first);
  rows.first = kiln_index_symbol(emitter, runs->first, height);
  rows.count = kiln_index_symbol(emitter, kiln_size_max(count, zero), kiln_size_plus(height, 1));
  return rows;
}

void kiln_emit_sheets(kiln_emitter *emitter, const kiln_nest *nest, const kiln_shape *shape,
                      kiln_vector_body *body) {
  kiln_size_pool *pool = &emitter->indices;
  const kiln_size *zero = kiln_fixed_index(emitter, 0);
  const kiln_size *per_task =
      kiln_shape_product(pool, shape, emitter->task_rank, nest->vector_axis);
  const kiln_size *begin = kiln_size_multiply(emitter->first_task, per_task);
  const kiln_size *end = kiln_size_multiply(emitter->end_task, per_task);
  kiln_runs runs = {{zero}, begin, end};
  if (!kiln_size_is(kiln_shape_product(pool, shape, 0, nest->sheet_axis), 1)) {
    runs = kiln_open_runs(emitter, begin, end, run_height(emitter, nest, shape));
  }
  row_run rows = find_run(emitter, nest, shape, &runs);
  const kiln_size *shorter_side = kiln_size_min(rows.count, row_length(emitter, nest, shape));
  const kiln_size *too_short = kiln_fixed_index(emitter, nest->lanes - 1);
  kiln_open_if(emitter->loops, kiln_emit_less(emitter, too_short, shorter_side), 1);
  emit_whole_sheets(emitter, nest, shape, rows, body);
  kiln_open_else(emitter->loops, NULL);
  emit_single_rows(emitter, nest, shape, rows, body);
  kiln_close_if(emitter->loops, NULL);
  kiln_close_loop(emitter, &runs.loop);
}

/* Loads and stores */

bool kiln_follows_sheet(kiln_emitter *emitter, const kiln_size *offset) {
  if (emitter->vector.sheet_side == 0 || kiln_is_uniform(emitter, offset)) return false;
  /* A mask may hide a whole row, whose offsets then lie outside the buffer. */
  if (emitter->vector.mask != NULL) return false;
  const kiln_size *corner =
      kiln_replace_lane(emitter, offset, emitter->vector.lane, kiln_fixed_index(emitter, 0));
  return kiln_is_uniform(emitter, corner);
}

/* Makes one row of the sheet the current vector, and returns `offset` for that row. */
static const kiln_size *enter_row(kiln_emitter *emitter, kiln_vector sheet, int row,
                                  const kiln_size *offset) {
  int side = sheet.sheet_side;
  emitter->vector = kiln_whole_vector(emitter, side);
  return kiln_replace_lane(emitter, offset, sheet.lane,
                           kiln_size_plus(emitter->vector.lane, (int64_t)row * side));
}

/* Loads each column of the sheet, unless one of them is not contiguous. */
static bool load_columns(kiln_emitter *emitter, kiln_vector sheet, kiln_instruction *buffer,
                         kiln_dtype dtype, const kiln_size *offset,
                         kiln_instruction **out_columns) {
  int side = sheet.sheet_side;
  emitter->vector = kiln_whole_vector(emitter, side);
  const kiln_size *offsets[MAX_SIDE];
  for (int column = 0; column < side; column++) {
    const kiln_size *lane = kiln_size_plus(kiln_size_times(emitter->vector.lane, side), column);
    offsets[column] = kiln_replace_lane(emitter, offset, sheet.lane, lane);
    if (!kiln_is_uniform(emitter, kiln_size_subtract(offsets[column], emitter->vector.lane))) {
      return false;
    }
  }
  for (int column = 0; column < side; column++) {
    out_columns[column] = kiln_load(emitter, buffer, dtype, offsets[column]);
  }
  return true;
}

/* Each round exchanges the blocks off the diagonal, within blocks of twice their side. */
static void transpose_vectors(kiln_loop_builder *loops, kiln_instruction **vectors, int side) {
  for (int block = side / 2; block > 0; block /= 2) {
    int64_t upper[MAX_SIDE];
    int64_t lower[MAX_SIDE];
    for (int lane = 0; lane < side; lane++) {
      upper[lane] = lane & block ? side + lane - block : lane;
      lower[lane] = upper[lane] + block;
    }
    for (int i = 0; i < side; i++) {
      if (i & block) continue;
      kiln_instruction *first = vectors[i];
      vectors[i] = kiln_emit_shuffle(loops, first, vectors[i + block], upper, side);
      vectors[i + block] = kiln_emit_shuffle(loops, first, vectors[i + block], lower, side);
    }
  }
}

kiln_instruction *kiln_load_sheet(kiln_emitter *emitter, kiln_instruction *buffer, kiln_dtype dtype,
                                  const kiln_size *offset) {
  kiln_vector sheet = emitter->vector;
  int side = sheet.sheet_side;
  kiln_instruction *rows[MAX_SIDE];
  if (load_columns(emitter, sheet, buffer, dtype, offset, rows)) {
    transpose_vectors(emitter->loops, rows, side);
  } else {
    for (int row = 0; row < side; row++) {
      rows[row] = kiln_load(emitter, buffer, dtype, enter_row(emitter, sheet, row, offset));
      rows[row] = kiln_emit_splat(emitter->loops, rows[row], side);
    }
  }
  emitter->vector = sheet;
  for (int count = side; count > 1; count /= 2) {
    for (int i = 0; i < count; i += 2) {
      rows[i / 2] = kiln_emit_join(emitter->loops, rows[i], rows[i + 1]);
    }
  }
  return rows[0];
}

void kiln_store_sheet(kiln_emitter *emitter, kiln_instruction *buffer, kiln_dtype dtype,
                      const kiln_size *offset, kiln_instruction *value) {
  kiln_vector sheet = emitter->vector;
  int side = sheet.sheet_side;
  for (int row = 0; row < side; row++) {
    kiln_instruction *part = kiln_emit_extract(emitter->loops, value, row * side, side);
    kiln_store(emitter, buffer, dtype, enter_row(emitter, sheet, row, offset), part);
  }
  emitter->vector = sheet;
}
