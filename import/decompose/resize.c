#include "import/decompose/resize.h"

#include <math.h>

#include "import/decompose/elementwise.h"

enum { MAX_UNROLLED_TAPS = 4, MAX_SAMPLED_AXES = 3 };

/* Taps */

static int reach_of(kiln_interpolation interpolation) {
  return interpolation == KILN_CUBIC ? 2 : 1;
}

/* `coefficients` has the highest power first. */
static kiln_value *cubic(kiln_builder *builder, kiln_value *x, const double coefficients[4]) {
  kiln_value *sum = kiln_number_like(builder, x, coefficients[0]);
  for (int i = 1; i < 4; i++) {
    sum = kiln_with_number(builder, KILN_OP_ADD, kiln_mul(builder, sum, x), coefficients[i]);
  }
  return sum;
}

/* A triangle, or Keys' cubic with the coefficient `a`. */
static kiln_value *tap_weight(kiln_builder *builder, kiln_interpolation interpolation, double a,
                              kiln_value *offset) {
  kiln_value *distance = kiln_abs(builder, offset);
  if (interpolation == KILN_LINEAR) {
    return kiln_relu(builder, kiln_sub(builder, kiln_number_like(builder, distance, 1), distance));
  }
  kiln_value *inner = cubic(builder, distance, (double[]){a + 2, -(a + 3), 0, 1});
  kiln_value *outer = cubic(builder, distance, (double[]){a, -5 * a, 8 * a, -4 * a});
  kiln_value *is_reached = kiln_with_number(builder, KILN_OP_LESS, distance, 2);
  outer = kiln_select(builder, is_reached, outer, kiln_number_like(builder, distance, 0));
  return kiln_select(builder, kiln_with_number(builder, KILN_OP_LESS, distance, 1), inner, outer);
}

/* Resizing */

static kiln_value *minus(kiln_builder *builder, kiln_value *x, double amount) {
  return kiln_with_number(builder, KILN_OP_SUB, x, amount);
}

static kiln_value *take_nearest(kiln_builder *builder, kiln_value *input, kiln_rounding rounding,
                                int axis, kiln_value *coordinates) {
  /* In f32, adding a half could round a coordinate that is just short of a tie over it. */
  coordinates = kiln_cast(builder, coordinates, KILN_F64);
  if (rounding == KILN_HALF_DOWN) coordinates = minus(builder, coordinates, 0.5);
  if (rounding == KILN_HALF_UP) coordinates = minus(builder, coordinates, -0.5);
  bool goes_up = rounding == KILN_HALF_DOWN || rounding == KILN_ROUND_UP;
  kiln_value *whole = kiln_unary(builder, goes_up ? KILN_OP_CEIL : KILN_OP_FLOOR, coordinates);
  kiln_value *indices =
      kiln_clamp_index(builder, kiln_cast(builder, whole, KILN_I32), kiln_dimension(input, axis));
  return kiln_gather(builder, input, &indices, 1, axis);
}

/* `indices` and `weights` are [results, taps]. A few taps are added up elementwise. */
static kiln_value *sum_taps(kiln_builder *builder, kiln_value *input, int axis, kiln_value *indices,
                            kiln_value *weights, int tap_count) {
  if (tap_count > MAX_UNROLLED_TAPS) {
    kiln_integers trailing = kiln_axis_range(axis + 1 - kiln_rank(input), 0);
    weights = kiln_unsqueeze(builder, weights, &trailing);
    kiln_value *terms = kiln_mul(builder, kiln_gather(builder, input, &indices, 1, axis), weights);
    kiln_integers taps = {1, {axis + 1}};
    return kiln_squeeze(builder, kiln_reduce(builder, KILN_OP_ADD, terms, &taps), &taps);
  }
  kiln_value *sum = NULL;
  for (int tap = 0; tap < tap_count; tap++) {
    kiln_value *index = kiln_flatten(builder, kiln_part(builder, indices, 1, tap, tap_count));
    kiln_value *weight = kiln_along_axis(builder, kiln_part(builder, weights, 1, tap, tap_count),
                                         axis, kiln_rank(input));
    sum = kiln_add_optional(
        builder, kiln_mul(builder, kiln_gather(builder, input, &index, 1, axis), weight), sum);
  }
  return sum;
}

static kiln_value *interpolate(kiln_builder *builder, kiln_value *input, const kiln_resizing *how,
                               int axis, kiln_value *coordinates) {
  double compression = how->antialiasing > 0 ? fmin(how->antialiasing, 1) : 1;
  int reach = (int)ceil(reach_of(how->interpolation) / compression);
  int tap_count = 2 * reach;
  coordinates = kiln_insert_axis(builder, coordinates, 1);
  kiln_value *whole = kiln_floor(builder, coordinates);
  /* Only the fraction is rounded to the input's type, so a long axis costs no accuracy. */
  kiln_dtype dtype = input->type.dtype;
  kiln_value *fraction = kiln_cast(builder, kiln_sub(builder, coordinates, whole), dtype);
  kiln_value *steps =
      minus(builder, kiln_positions(builder, dtype, kiln_fixed_size(builder, tap_count), 1, 2),
            reach - 1);
  kiln_value *offsets = kiln_scale(builder, kiln_sub(builder, steps, fraction), compression);
  kiln_value *weights = tap_weight(builder, how->interpolation, how->cubic_coefficient, offsets);
  kiln_value *wanted =
      kiln_add(builder, kiln_cast(builder, whole, KILN_I32), kiln_cast(builder, steps, KILN_I32));
  kiln_value *indices = kiln_clamp_index(builder, wanted, kiln_dimension(input, axis));
  if (how->excludes_outside) {
    weights = kiln_select(builder, kiln_equal(builder, wanted, indices), weights,
                          kiln_number_like(builder, weights, 0));
  }
  if (how->excludes_outside || how->antialiasing > 0) {
    weights = kiln_div(builder, weights,
                       kiln_reduce(builder, KILN_OP_ADD, weights, &(kiln_integers){1, {1}}));
  }
  return sum_taps(builder, input, axis, indices, weights, tap_count);
}

kiln_value *kiln_resize_axis(kiln_builder *builder, kiln_value *input, const kiln_resizing *how,
                             int axis, kiln_value *coordinates) {
  if (how->interpolation != KILN_NEAREST) {
    return interpolate(builder, input, how, axis, coordinates);
  }
  return take_nearest(builder, input, how->rounding, axis, coordinates);
}

/* Sampling */

typedef struct tap {
  kiln_value *index;
  kiln_value *weight;    /* NULL means 1, */
  kiln_value *is_inside; /* and true. */
} tap;

static tap find_tap(kiln_builder *builder, const kiln_sampling *how, kiln_value *coordinate,
                    const kiln_size *size, int number) {
  const double cubic_coefficient = -0.75;
  tap found = {0};
  kiln_value *position;
  if (how->interpolation == KILN_NEAREST) {
    position = kiln_round(builder, coordinate);
  } else {
    position =
        minus(builder, kiln_floor(builder, coordinate), reach_of(how->interpolation) - 1 - number);
    found.weight = tap_weight(builder, how->interpolation, cubic_coefficient,
                              kiln_sub(builder, position, coordinate));
  }
  kiln_value *wanted = kiln_cast(builder, position, KILN_I64);
  bool is_constant = how->outside == KILN_PAD_CONSTANT;
  found.index =
      kiln_fold_positions(builder, wanted, size, is_constant ? KILN_PAD_EDGE : how->outside);
  if (is_constant) found.is_inside = kiln_equal(builder, wanted, found.index);
  if (size->bounds.high <= INT32_MAX) found.index = kiln_cast(builder, found.index, KILN_I32);
  return found;
}

static kiln_value *weigh(kiln_builder *builder, kiln_value *term, const tap *on_axis) {
  if (on_axis->weight != NULL) term = kiln_mul(builder, term, on_axis->weight);
  if (on_axis->is_inside == NULL) return term;
  return kiln_select(builder, on_axis->is_inside, term, kiln_number_like(builder, term, 0));
}

kiln_value *kiln_sample(kiln_builder *builder, kiln_value *input, const kiln_sampling *how,
                        const kiln_indices *indices, int coordinate_count) {
  if (coordinate_count > MAX_SAMPLED_AXES) {
    kiln_raise(KILN_UNSUPPORTED, "sampling on more than %d axes is not supported",
               MAX_SAMPLED_AXES);
  }
  kiln_integers whole_axes = kiln_axis_range(indices->count - kiln_rank(input), 0);
  int first = indices->count - coordinate_count;
  int tap_count = how->interpolation == KILN_NEAREST ? 1 : 2 * reach_of(how->interpolation);
  tap taps[MAX_SAMPLED_AXES][MAX_UNROLLED_TAPS];
  int corner_count = 1;
  for (int i = 0; i < coordinate_count; i++) {
    for (int number = 0; number < tap_count; number++) {
      tap found = find_tap(builder, how, indices->items[first + i],
                           kiln_dimension(input, first + i), number);
      if (found.weight != NULL) found.weight = kiln_unsqueeze(builder, found.weight, &whole_axes);
      if (found.is_inside != NULL) {
        found.is_inside = kiln_unsqueeze(builder, found.is_inside, &whole_axes);
      }
      taps[i][number] = found;
    }
    corner_count *= tap_count;
  }
  kiln_value *result = NULL;
  for (int corner = 0; corner < corner_count; corner++) {
    const tap *chosen[MAX_SAMPLED_AXES];
    kiln_indices whole = *indices;
    for (int i = 0, digits = corner; i < coordinate_count; i++, digits /= tap_count) {
      chosen[i] = &taps[i][digits % tap_count];
      whole.items[first + i] = chosen[i]->index;
    }
    kiln_value *term = kiln_gather(builder, input, whole.items, whole.count, 0);
    for (int i = 0; i < coordinate_count; i++) {
      term = weigh(builder, term, chosen[i]);
    }
    result = result == NULL ? term : kiln_binary(builder, how->combiner, result, term);
  }
  return result;
}
