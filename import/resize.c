#include "import/resize.h"

#include <math.h>

#include "import/arithmetic.h"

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

/* Resizing. Coordinates are f32, as other runtimes' are, so that the nearest element is the same.
 */

const kiln_size *kiln_scaled_size(kiln_builder *builder, const kiln_size *size, kiln_value *scale) {
  /* A short binary fraction keeps the size an expression. */
  enum { DENOMINATOR = 256, MAX_NUMERATOR = 1 << 20 };
  const kiln_tensor *literal = kiln_literal(scale);
  double numerator = literal == NULL ? 0 : kiln_tensor_element(literal, 0).real * DENOMINATOR;
  if (numerator > 0 && numerator < MAX_NUMERATOR && numerator == floor(numerator)) {
    return kiln_size_floor_over(kiln_size_times(size, (int64_t)numerator), DENOMINATOR);
  }
  kiln_value *scaled = kiln_mul(builder, kiln_size_value(builder, size, KILN_F32), scale);
  return kiln_value_as_size(builder, kiln_cast(builder, scaled, KILN_I64), 0);
}

/* f32 scalars that describe an axis. */
typedef struct lengths {
  kiln_value *input;
  kiln_value *result;
  kiln_value *scale;
  kiln_value *aligned; /* The length whose corners align. */
} lengths;

static lengths measure(kiln_builder *builder, const kiln_value *input, const kiln_resizing *how,
                       const kiln_resized_axis *target) {
  lengths length = {kiln_size_value(builder, kiln_dimension(input, target->axis), KILN_F32),
                    kiln_size_value(builder, target->size, KILN_F32), target->scale};
  bool has_fraction = how->keeps_fraction && length.scale != NULL;
  length.aligned = has_fraction ? kiln_mul(builder, length.input, length.scale) : length.result;
  if (length.scale == NULL) {
    length.scale = kiln_exact_quotient(builder, length.result, length.input);
  }
  return length;
}

static kiln_value *minus(kiln_builder *builder, kiln_value *x, double amount) {
  return kiln_with_number(builder, KILN_OP_SUB, x, amount);
}

/* Spreads the positions from 0 to `span`. A lone one lies at `alone`. */
static kiln_value *spread(kiln_builder *builder, kiln_value *positions, const lengths *length,
                          kiln_value *span, kiln_value *alone) {
  kiln_value *gaps = minus(builder, length->aligned, 1);
  kiln_value *even = kiln_exact_quotient(builder, kiln_mul(builder, positions, span), gaps);
  return kiln_select(builder, kiln_is_positive(builder, gaps), even, alone);
}

static kiln_value *source_coordinates(kiln_builder *builder, kiln_alignment alignment,
                                      const kiln_resized_axis *target, const lengths *length) {
  kiln_value *positions = kiln_positions(builder, KILN_F32, target->size, 0, 1);
  kiln_value *zero = kiln_number_like(builder, positions, 0);
  kiln_value *last = minus(builder, length->input, 1);
  if (alignment == KILN_ASYMMETRIC) return kiln_exact_quotient(builder, positions, length->scale);
  if (alignment == KILN_ALIGN_CORNERS) return spread(builder, positions, length, last, zero);
  if (alignment == KILN_CROP) {
    kiln_value *span = kiln_mul(builder, kiln_sub(builder, target->end, target->start), last);
    kiln_value *within = spread(builder, positions, length, span, kiln_scale(builder, span, 0.5));
    return kiln_add(builder, kiln_mul(builder, target->start, last), within);
  }
  kiln_value *centres =
      kiln_exact_quotient(builder, minus(builder, positions, -0.5), length->scale);
  if (alignment == KILN_PIXEL_CENTRE) return centres;
  kiln_value *coordinates = minus(builder, centres, 0.5);
  if (alignment == KILN_HALF_PIXEL_OR_ZERO) {
    kiln_value *has_several = kiln_is_positive(builder, minus(builder, length->result, 1));
    return kiln_select(builder, has_several, coordinates, zero);
  }
  if (alignment == KILN_HALF_PIXEL) return coordinates;
  kiln_value *covered = kiln_exact_quotient(builder, length->result, length->scale);
  return kiln_add(builder, coordinates,
                  kiln_scale(builder, kiln_sub(builder, length->input, covered), 0.5));
}

static kiln_value *take_nearest(kiln_builder *builder, kiln_value *input, kiln_rounding rounding,
                                int axis, kiln_value *coordinates) {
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

/* Antialiasing widens the filter by as much as the axis shrinks. */
static double filter_compression(const kiln_resizing *how, const lengths *length) {
  if (!how->antialias) return 1;
  const kiln_tensor *literal = kiln_literal(length->scale);
  double scale = literal == NULL ? 0 : kiln_tensor_element(literal, 0).real;
  if (!(scale > 1.0 / (1 << 20))) {
    kiln_raise(KILN_UNSUPPORTED, "antialiasing needs a constant, positive scale");
  }
  return fmin(scale, 1);
}

static kiln_value *interpolate(kiln_builder *builder, kiln_value *input, const kiln_resizing *how,
                               int axis, kiln_value *coordinates, double compression) {
  int reach = (int)ceil(reach_of(how->interpolation) / compression);
  coordinates = kiln_insert_axis(builder, coordinates, 1);
  kiln_value *first = minus(builder, kiln_floor(builder, coordinates), reach - 1);
  int tap_count = 2 * reach;
  kiln_value *taps = kiln_add(
      builder, first, kiln_positions(builder, KILN_F32, kiln_fixed_size(builder, tap_count), 1, 2));
  kiln_value *offsets = kiln_scale(builder, kiln_sub(builder, taps, coordinates), compression);
  kiln_value *weights = tap_weight(builder, how->interpolation, how->cubic_coefficient, offsets);
  kiln_value *wanted = kiln_cast(builder, taps, KILN_I32);
  kiln_value *indices = kiln_clamp_index(builder, wanted, kiln_dimension(input, axis));
  if (how->excludes_outside) {
    weights = kiln_select(builder, kiln_equal(builder, wanted, indices), weights,
                          kiln_number_like(builder, weights, 0));
  }
  if (how->excludes_outside || how->antialias) {
    weights = kiln_div(builder, weights,
                       kiln_reduce(builder, KILN_OP_ADD, weights, &(kiln_integers){1, {1}}));
  }
  return sum_taps(builder, input, axis, indices, kiln_cast(builder, weights, input->type.dtype),
                  tap_count);
}

static bool changes_nothing(const kiln_size *size, const kiln_resizing *how,
                            const kiln_resized_axis *target) {
  return size == target->size && how->alignment != KILN_CROP &&
         (target->scale == NULL || kiln_holds_number(target->scale, 1));
}

kiln_value *kiln_resize_axis(kiln_builder *builder, kiln_value *input, const kiln_resizing *how,
                             const kiln_resized_axis *target) {
  int axis = target->axis;
  if (changes_nothing(kiln_dimension(input, axis), how, target)) return input;
  lengths length = measure(builder, input, how, target);
  kiln_value *coordinates = source_coordinates(builder, how->alignment, target, &length);
  if (how->coordinate_steps > 0) {
    coordinates = kiln_round(builder, kiln_scale(builder, coordinates, how->coordinate_steps));
    coordinates = kiln_scale(builder, coordinates, 1.0 / how->coordinate_steps);
  }
  kiln_value *result =
      how->interpolation == KILN_NEAREST
          ? take_nearest(builder, input, how->rounding, axis, coordinates)
          : interpolate(builder, input, how, axis, coordinates, filter_compression(how, &length));
  if (how->alignment != KILN_CROP) return result;
  kiln_value *clamped =
      kiln_min(builder, kiln_relu(builder, coordinates), minus(builder, length.input, 1));
  kiln_value *is_inside =
      kiln_along_axis(builder, kiln_equal(builder, clamped, coordinates), axis, kiln_rank(input));
  return kiln_select(builder, is_inside, result,
                     kiln_number_like(builder, result, how->extrapolation));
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
  kiln_expect_rank(input, indices->count, "the sampled input");
  int first = indices->count - coordinate_count;
  int tap_count = how->interpolation == KILN_NEAREST ? 1 : 2 * reach_of(how->interpolation);
  tap taps[MAX_SAMPLED_AXES][MAX_UNROLLED_TAPS];
  int corner_count = 1;
  for (int i = 0; i < coordinate_count; i++) {
    for (int number = 0; number < tap_count; number++) {
      taps[i][number] = find_tap(builder, how, indices->items[first + i],
                                 kiln_dimension(input, first + i), number);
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
