/* Counted loops, and loops over vectors. */
#include "lower/emit/emitter.h"

typedef enum sweep_part { BEFORE_SWEEP, WHOLE_VECTORS, OVERLAP, REMAINDER } sweep_part;

enum { MAX_UNROLLED_SCALARS = 4, FEWEST_OVERLAPPED_LANES = 4 };

kiln_counted_loop kiln_open_loop(kiln_emitter *emitter, const kiln_size *begin,
                                 const kiln_size *end, kiln_loop_values carried) {
  const kiln_size *trips = kiln_size_subtract(end, begin);
  if (kiln_size_is(trips, 1)) return (kiln_counted_loop){begin};
  kiln_instruction *first = kiln_emit_size(emitter, begin);
  kiln_instruction *limit = kiln_emit_size(emitter, end);
  kiln_instruction *counter = kiln_open_for(emitter->loops, first, limit, 1,
                                            (double)kiln_index_guess(emitter, trips), carried);
  kiln_bounds bounds = {begin->bounds.low, kiln_size_plus(end, -1)->bounds.high};
  int64_t middle = kiln_index_guess(emitter, begin) + kiln_index_guess(emitter, trips) / 2;
  return (kiln_counted_loop){kiln_bind(emitter, counter, bounds, middle), carried, true};
}

void kiln_close_loop(kiln_emitter *emitter, const kiln_counted_loop *loop) {
  if (loop->is_emitted) kiln_close_for(emitter->loops, loop->carried);
}

kiln_runs kiln_open_runs(kiln_emitter *emitter, const kiln_size *begin, const kiln_size *end,
                         const kiln_size *length) {
  const kiln_size *last = kiln_size_floor_divide(kiln_size_plus(end, -1), length);
  kiln_runs runs = {kiln_open_loop(emitter, kiln_size_floor_divide(begin, length),
                                   kiln_size_plus(last, 1), (kiln_loop_values){0})};
  const kiln_size *skipped = kiln_size_multiply(runs.loop.counter, length);
  runs.first = kiln_size_max(kiln_size_subtract(begin, skipped), kiln_fixed_index(emitter, 0));
  runs.end = kiln_size_min(kiln_size_subtract(end, skipped), length);
  return runs;
}

kiln_vector kiln_whole_vector(kiln_emitter *emitter, int lanes) {
  if (lanes == 1) return (kiln_vector){1, kiln_fixed_index(emitter, 0)};
  kiln_instruction *numbers[KILN_MAX_LANES];
  for (int lane = 0; lane < lanes; lane++) {
    numbers[lane] = kiln_emit_integer(emitter->loops, lane);
  }
  kiln_instruction *all = kiln_emit_pack(emitter->loops, numbers, lanes);
  return (kiln_vector){lanes, kiln_bind(emitter, all, (kiln_bounds){0, lanes - 1}, 0)};
}

/* `skipped` positions of the sweep come before the vector. */
static void enter_vector(kiln_emitter *emitter, kiln_sweep *sweep, const kiln_size *skipped,
                         int lanes) {
  emitter->vector = kiln_whole_vector(emitter, lanes);
  sweep->position = kiln_size_add(kiln_size_add(sweep->start, skipped), emitter->vector.lane);
}

static bool open_whole_vectors(kiln_emitter *emitter, kiln_sweep *sweep) {
  const kiln_size *whole = kiln_size_floor_over(sweep->count, sweep->lanes);
  if (whole->bounds.high <= 0) return false;
  sweep->loop = kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), whole, sweep->carried);
  enter_vector(emitter, sweep, kiln_size_times(sweep->loop.counter, sweep->lanes), sweep->lanes);
  return true;
}

/* Carried vectors fix the remainder's width. Otherwise it is only as wide as it must be, and one of
   unknown length goes a register at a time, which wastes less work and code. */
static int remainder_lanes(const kiln_emitter *emitter, const kiln_sweep *sweep,
                           const kiln_size *left_over) {
  int lanes = sweep->lanes;
  if (sweep->carried.count > 0) return lanes;
  int register_lanes = kiln_float_lanes(emitter->loops->target);
  if (!kiln_size_is_constant(left_over, NULL) && lanes > register_lanes) lanes = register_lanes;
  while (lanes > 1 && left_over->bounds.high <= lanes / 2) {
    lanes /= 2;
  }
  return lanes;
}

static const kiln_size *count_in_whole_vectors(const kiln_sweep *sweep) {
  return kiln_size_times(kiln_size_floor_over(sweep->count, sweep->lanes), sweep->lanes);
}

/* The width of the vectors that overlap to cover the remainder, or 0 if none do. */
static int overlap_lanes(const kiln_emitter *emitter, const kiln_sweep *sweep) {
  if (!sweep->may_overlap) return 0;
  const kiln_size *left_over = kiln_size_subtract(sweep->count, count_in_whole_vectors(sweep));
  int lanes = remainder_lanes(emitter, sweep, left_over);
  if (kiln_size_is(left_over, lanes)) return 0;
  if (lanes > sweep->count->bounds.high) lanes /= 2;
  return lanes >= FEWEST_OVERLAPPED_LANES ? lanes : 0;
}

/* 1 if the sweep fills a vector of `lanes`, else 0. */
static const kiln_size *fills(kiln_emitter *emitter, const kiln_sweep *sweep, int lanes) {
  return kiln_size_min(kiln_size_floor_over(sweep->count, lanes), kiln_fixed_index(emitter, 1));
}

static bool open_overlap(kiln_emitter *emitter, kiln_sweep *sweep) {
  int lanes = overlap_lanes(emitter, sweep);
  if (lanes == 0 || kiln_size_is_multiple(sweep->count, sweep->lanes)) return false;
  const kiln_size *skipped = count_in_whole_vectors(sweep);
  const kiln_size *vectors = kiln_size_ceil_over(kiln_size_subtract(sweep->count, skipped), lanes);
  const kiln_size *trips = kiln_size_multiply(vectors, fills(emitter, sweep, lanes));
  sweep->loop = kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), trips, sweep->carried);
  skipped = kiln_size_add(skipped, kiln_size_times(sweep->loop.counter, lanes));
  skipped = kiln_size_min(skipped, kiln_size_plus(sweep->count, -lanes));
  const kiln_size *start_count = kiln_size_plus(sweep->count, 1 - lanes);
  enter_vector(emitter, sweep, kiln_index_symbol(emitter, skipped, start_count), lanes);
  return true;
}

static bool open_remainder(kiln_emitter *emitter, kiln_sweep *sweep) {
  if (kiln_size_is_multiple(sweep->count, sweep->lanes)) return false;
  const kiln_size *skipped = count_in_whole_vectors(sweep);
  const kiln_size *left_over = kiln_size_subtract(sweep->count, skipped);
  int lanes = remainder_lanes(emitter, sweep, left_over);
  bool is_one_vector = lanes == sweep->lanes || left_over->bounds.high <= lanes;
  const kiln_size *trips = is_one_vector ? kiln_size_min(left_over, kiln_fixed_index(emitter, 1))
                                         : kiln_size_ceil_over(left_over, lanes);
  int overlapped = overlap_lanes(emitter, sweep);
  if (overlapped > 0) {
    /* Only a sweep that is too short to overlap is left. */
    if (sweep->count->bounds.low >= overlapped) return false;
    const kiln_size *is_done = fills(emitter, sweep, overlapped);
    trips = kiln_size_subtract(kiln_size_min(sweep->count, kiln_fixed_index(emitter, 1)), is_done);
    skipped = kiln_fixed_index(emitter, 0);
    left_over = sweep->count;
    is_one_vector = true;
  }
  sweep->loop = kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), trips, sweep->carried);
  if (!is_one_vector) {
    skipped = kiln_size_add(skipped, kiln_size_times(sweep->loop.counter, lanes));
    left_over = kiln_size_subtract(sweep->count, skipped);
  }
  enter_vector(emitter, sweep, skipped, lanes);
  if (lanes == 1 || kiln_size_is(left_over, lanes)) return true;

  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *lane = kiln_emit_size(emitter, emitter->vector.lane);
  kiln_instruction *active = kiln_emit_size(emitter, left_over);
  /* Comparing at the width of a float gives the mask in the form that a masked load takes. */
  lane = kiln_emit_convert(loops, KILN_OP_CAST, lane, KILN_I32);
  active = kiln_emit_convert(loops, KILN_OP_CAST, active, KILN_I32);
  emitter->vector.mask = kiln_emit(loops, KILN_OP_LESS, lane, active);
  return true;
}

bool kiln_sweep_next(kiln_emitter *emitter, kiln_sweep *sweep) {
  int64_t count;
  if (sweep->lanes == 1 && emitter->vector.lanes == 1 &&
      kiln_size_is_constant(sweep->count, &count) && count <= MAX_UNROLLED_SCALARS) {
    sweep->position = kiln_size_plus(sweep->start, sweep->unrolled);
    return sweep->unrolled++ < count;
  }
  if (sweep->part == BEFORE_SWEEP) {
    sweep->outer = emitter->vector;
    sweep->part = WHOLE_VECTORS;
    if (open_whole_vectors(emitter, sweep)) return true;
  } else {
    kiln_close_loop(emitter, &sweep->loop);
  }
  if (sweep->part == WHOLE_VECTORS) {
    sweep->part = OVERLAP;
    if (open_overlap(emitter, sweep)) return true;
  }
  if (sweep->part == OVERLAP) {
    sweep->part = REMAINDER;
    if (open_remainder(emitter, sweep)) return true;
  }
  emitter->vector = sweep->outer;
  return false;
}
