#include "lower/templates/winograd_check.h"

#include <math.h>

#include "lower/emit/denormals.h"
#include "lower/emit/element.h"
#include "lower/math/accumulator.h"
#include "lower/strategy/winograd_nodes.h"
#include "lower/templates/window.h"

/* How far the norms that are compared may differ. Few tiles of a trained network are more uneven,
   and the error stays near that of the direct form. */
static const double MAX_NORM_RATIO = 16;

/* Loops over the pixels of a box that are not padding. The box starts where the window of a result
   does, and its pixels are a dilation apart. */
typedef struct box_loops {
  kiln_counted_loop
      loops[KILN_MAX_RANK]; /* By spatial axis. Their counters are positions in the box. */
  kiln_index pixel;         /* Of the input, at channel 0. */
} box_loops;

static const kiln_value *operand_of(const kiln_emitter *emitter, kiln_winograd_operand position) {
  return kiln_operand(emitter->stage->anchor, (int)position);
}

static kiln_shape filter_shape(kiln_emitter *emitter) {
  return kiln_index_shape(emitter, &operand_of(emitter, KILN_WINOGRAD_FILTER)->type.shape);
}

static const kiln_size *input_extent(kiln_emitter *emitter, int spatial_axis) {
  const kiln_value *input = operand_of(emitter, KILN_WINOGRAD_IMAGE);
  return kiln_index_of_size(emitter, kiln_dimension(input, 1 + spatial_axis));
}

static box_loops open_box(kiln_emitter *emitter, const kiln_index *result, const kiln_shape *counts,
                          kiln_loop_values carried) {
  const kiln_node *node = emitter->stage->anchor;
  box_loops box = {.pixel = *result};
  box.pixel.sizes[result->rank - 1] = kiln_fixed_index(emitter, 0);
  for (int axis = 0; axis < result->rank - 2; axis++) {
    const kiln_size *position = result->sizes[1 + axis];
    box.loops[axis] = kiln_open_taps(emitter, node, axis, position, counts->sizes[axis],
                                     input_extent(emitter, axis), carried);
    box.pixel.sizes[1 + axis] =
        kiln_tap_position(emitter, node, axis, position, box.loops[axis].counter);
  }
  return box;
}

static void close_box(kiln_emitter *emitter, const box_loops *box) {
  for (int axis = box->pixel.rank - 3; axis >= 0; axis--) {
    kiln_close_loop(emitter, &box->loops[axis]);
  }
}

enum { LEAST, SECOND_GREATEST, GREATEST, EXTREME_COUNT };

/* A NaN norm is skipped: each result that its pixel reaches is NaN too, and so is recomputed. */
static void find_extreme_norms(kiln_emitter *emitter, const kiln_index *result,
                               const kiln_shape *counts, kiln_instruction **out_extremes) {
  kiln_loop_builder *loops = emitter->loops;
  out_extremes[LEAST] = kiln_emit_constant(loops, KILN_F32, (kiln_scalar){.real = INFINITY});
  out_extremes[GREATEST] = kiln_emit_constant(loops, KILN_F32, (kiln_scalar){.real = 0});
  out_extremes[SECOND_GREATEST] = out_extremes[GREATEST];
  box_loops box =
      open_box(emitter, result, counts, (kiln_loop_values){out_extremes, EXTREME_COUNT});
  kiln_instruction *norm =
      kiln_element(emitter, operand_of(emitter, KILN_WINOGRAD_NORMS), &box.pixel);
  out_extremes[LEAST] = kiln_emit_machine_min_max(loops, KILN_OP_MIN, out_extremes[LEAST], norm);
  kiln_instruction *lesser =
      kiln_emit_machine_min_max(loops, KILN_OP_MIN, norm, out_extremes[GREATEST]);
  out_extremes[SECOND_GREATEST] =
      kiln_emit_machine_min_max(loops, KILN_OP_MAX, out_extremes[SECOND_GREATEST], lesser);
  out_extremes[GREATEST] =
      kiln_emit_machine_min_max(loops, KILN_OP_MAX, out_extremes[GREATEST], norm);
  close_box(emitter, &box);
}

/* False if the tile's norm is infinite. In f64 no norm is denormal, and so slow to multiply. */
static kiln_instruction *is_comparable(kiln_loop_builder *loops, kiln_instruction *tile_norm,
                                       kiln_instruction *norm) {
  tile_norm = kiln_emit_convert(loops, KILN_OP_CAST, tile_norm, KILN_F64);
  norm = kiln_emit_convert(loops, KILN_OP_CAST, norm, KILN_F64);
  kiln_instruction *scaled_down =
      kiln_emit_immediate(loops, KILN_OP_MUL, tile_norm, 1 / MAX_NORM_RATIO);
  kiln_instruction *excess = kiln_emit(loops, KILN_OP_SUB, scaled_down, norm);
  return kiln_emit_immediate(loops, KILN_OP_LESS_EQUAL, excess, 0);
}

/* Along a transformed axis a tile reads for all of its results, and for the taps of zero that fill
   up the last piece of the filter. */
static kiln_shape tile_footprint(kiln_emitter *emitter) {
  kiln_winograd_kind kind = kiln_winograd_kind_of(emitter->stage->anchor);
  kiln_shape counts = filter_shape(emitter);
  for (int axis = 0; axis < counts.rank - 2; axis++) {
    if (!kiln_winograd_transforms(kind, 1 + axis)) continue;
    const kiln_size *pieces = kiln_size_ceil_over(counts.sizes[axis], kind.taps);
    counts.sizes[axis] = kiln_size_plus(kiln_size_times(pieces, kind.taps), kind.outputs - 1);
  }
  return counts;
}

kiln_tile_check kiln_check_tile(kiln_emitter *emitter, const kiln_index *first,
                                const kiln_index *last) {
  kiln_loop_builder *loops = emitter->loops;
  const kiln_node *node = emitter->stage->anchor;
  kiln_shape footprint = tile_footprint(emitter);
  kiln_instruction *norms[EXTREME_COUNT];
  find_extreme_norms(emitter, first, &footprint, norms);
  kiln_instruction *is_even = is_comparable(loops, norms[GREATEST], norms[LEAST]);

  /* The least norm says nothing about a window that lies wholly in the padding. */
  kiln_shape taps = filter_shape(emitter);
  for (int axis = 0; axis < taps.rank - 2; axis++) {
    const kiln_size *end_of_first = kiln_tap_position(emitter, node, axis, first->sizes[1 + axis],
                                                      kiln_size_plus(taps.sizes[axis], -1));
    const kiln_size *start_of_last =
        kiln_tap_position(emitter, node, axis, last->sizes[1 + axis], kiln_fixed_index(emitter, 0));
    kiln_instruction *all_reach_input = kiln_emit(
        loops, KILN_OP_AND, kiln_emit_less(emitter, kiln_fixed_index(emitter, -1), end_of_first),
        kiln_emit_less(emitter, start_of_last, input_extent(emitter, axis)));
    is_even = kiln_emit(loops, KILN_OP_AND, is_even, all_reach_input);
  }
  return (kiln_tile_check){norms[GREATEST], is_even};
}

/* The products of one tap, over all input channels. */
static kiln_instruction *sum_channels(kiln_emitter *emitter, const box_loops *window,
                                      const kiln_index *result) {
  kiln_loop_builder *loops = emitter->loops;
  int last = result->rank - 1;
  kiln_instruction *zero = kiln_emit_constant(loops, KILN_F32, (kiln_scalar){.real = 0});
  kiln_instruction *sum = kiln_emit_splat(loops, zero, emitter->vector.lanes);
  kiln_counted_loop channels =
      kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), filter_shape(emitter).sizes[last - 1],
                     (kiln_loop_values){&sum, 1});
  kiln_index in_image = window->pixel;
  in_image.sizes[last] = channels.counter;
  kiln_index in_filter = {0};
  for (int axis = 0; axis < last - 1; axis++) {
    kiln_shape_append(&in_filter, window->loops[axis].counter);
  }
  kiln_shape_append(&in_filter, channels.counter);
  kiln_shape_append(&in_filter, result->sizes[last]);
  kiln_instruction *element =
      kiln_element(emitter, operand_of(emitter, KILN_WINOGRAD_IMAGE), &in_image);
  kiln_instruction *weight =
      kiln_element(emitter, operand_of(emitter, KILN_WINOGRAD_FILTER), &in_filter);
  sum = kiln_emit_fma(loops, element, weight, sum);
  kiln_close_loop(emitter, &channels);
  return sum;
}

static kiln_instruction *convolve_directly(kiln_emitter *emitter, const kiln_index *result) {
  kiln_shape taps = filter_shape(emitter);
  int64_t tap_count = kiln_shape_product(&emitter->indices, &taps, 0, taps.rank - 2)->bounds.high;
  kiln_accumulator accumulator = kiln_choose_accumulator(emitter->loops, KILN_OP_ADD, KILN_F32,
                                                         tap_count > KILN_MAX_PLAIN_TERMS);
  kiln_instruction *total[KILN_MAX_TOTAL_PARTS];
  kiln_start_total(&accumulator, total, emitter->vector.lanes);
  kiln_open_products(emitter);
  box_loops window =
      open_box(emitter, result, &taps, (kiln_loop_values){total, accumulator.part_count});
  kiln_fold_term(&accumulator, total, sum_channels(emitter, &window, result));
  close_box(emitter, &window);
  kiln_close_products(emitter);
  return kiln_finish_total(&accumulator, total, false);
}

/* The same pixel, but the addresses that are computed from it stay on the rare branch. */
static kiln_index pin_pixel(kiln_emitter *emitter, kiln_index index) {
  for (int axis = 1; axis < index.rank - 1; axis++) {
    const kiln_size *position = index.sizes[axis];
    kiln_instruction *pinned = kiln_emit_pinned(emitter->loops, kiln_emit_size(emitter, position));
    kiln_bounds bounds = {0, KILN_MAX_TENSOR_BYTES};
    index.sizes[axis] = kiln_bind(emitter, pinned, bounds, kiln_index_guess(emitter, position));
  }
  return index;
}

static kiln_instruction *check_window(kiln_emitter *emitter, const kiln_tile_check *tile,
                                      const kiln_index *index, kiln_instruction *transformed,
                                      kiln_instruction *is_finite) {
  kiln_loop_builder *loops = emitter->loops;
  kiln_shape taps = filter_shape(emitter);
  kiln_instruction *norms[EXTREME_COUNT];
  find_extreme_norms(emitter, index, &taps, norms);
  /* One large pixel in the window does not justify a large error, since its weight may be small. */
  kiln_instruction *is_accurate = is_comparable(loops, tile->greatest_norm, norms[SECOND_GREATEST]);
  /* Sparse images have many windows of zeros, and those need no arithmetic. */
  kiln_instruction *is_zero = kiln_emit_immediate(loops, KILN_OP_EQUAL, norms[GREATEST], 0);
  kiln_instruction *is_known =
      kiln_emit(loops, KILN_OP_AND, is_finite, kiln_emit(loops, KILN_OP_OR, is_accurate, is_zero));
  kiln_instruction *zero = kiln_emit_like(loops, transformed, 0);
  kiln_open_if(loops, is_known, 1);
  kiln_open_else(loops, kiln_emit_select(loops, is_zero, zero, transformed));
  return kiln_close_if(loops, convolve_directly(emitter, index));
}

kiln_instruction *kiln_checked_result(kiln_emitter *emitter, const kiln_tile_check *tile,
                                      const kiln_index *index, kiln_instruction *transformed) {
  kiln_loop_builder *loops = emitter->loops;
  kiln_instruction *magnitude = kiln_emit_unary(loops, KILN_OP_ABS, transformed);
  kiln_instruction *is_finite =
      kiln_emit_all(loops, kiln_emit_immediate(loops, KILN_OP_LESS, magnitude, INFINITY));
  kiln_instruction *is_trusted = kiln_emit(loops, KILN_OP_AND, tile->is_even, is_finite);
  kiln_open_if(loops, kiln_emit_unary(loops, KILN_OP_NOT, is_trusted), 0);
  kiln_index pixel = pin_pixel(emitter, *index);
  kiln_open_else(loops, check_window(emitter, tile, &pixel, transformed, is_finite));
  return kiln_close_if(loops, transformed);
}
