#include "lower/strategy/winograd_choice.h"

#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "lower/strategy/graph_queries.h"
#include "lower/strategy/many_threads.h"

/* The target's costs for one type of convolution. */
typedef struct arithmetic {
  kiln_dtype transformed;
  double multiply_add_cycles;
  double direct_multiply_add_cycles;
  double transformed_element_cycles;
  double weight_byte_cycles;
} arithmetic;

static const double WORTHWHILE_FRACTION = 0.85;

/* Rows of tiles are long tasks. They must keep the threads busy for this much of the time. */
static const double LEAST_BUSY_FRACTION = 0.75;

enum { MOST_PIECES = 16 };

enum { FEWEST_CHANNELS = 16, FEWEST_TILE_ROWS = 8, FEWEST_TILE_COLUMNS = 7 };
/* Limits on the weights and on the transformed image, in multiples of the second-level cache. */
enum { WEIGHT_CACHES = 8, TRANSFORMED_CACHES = 4 };

/* False for types that have no Winograd form. */
static bool find_arithmetic(const kiln_node *convolution, kiln_product product,
                            const kiln_target *target, arithmetic *out_arithmetic) {
  const kiln_convolution_costs *costs = &target->costs->convolution;
  const kiln_value *input = kiln_operand(convolution, 0);
  kiln_dtype filter = kiln_operand(convolution, 1)->type.dtype;
  kiln_dtype sums = convolution->attributes->dtype;
  if (input->type.dtype == KILN_F32 && filter == KILN_F32 && sums == KILN_F32) {
    *out_arithmetic = (arithmetic){KILN_F32, costs->float_product, costs->float_product,
                                   costs->transformed_float, costs->weight_byte};
    return true;
  }
  if (input->type.dtype != KILN_U8 || filter != KILN_I8 || sums != KILN_I32) return false;
  double direct = target->byte_products == KILN_BYTES_FUSED ? costs->fused_byte_product
                                                            : costs->saturating_byte_product;
  if (product == KILN_PRODUCT_WORDS) direct = costs->widened_byte_product;
  *out_arithmetic = (arithmetic){KILN_I16, costs->word_product, direct, costs->transformed_word,
                                 costs->weight_byte};
  return true;
}

static bool is_eligible(const kiln_node *convolution) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  if (filter == NULL || convolution->attributes->groups != 1) return false;
  int64_t inputs = filter->extents[filter->rank - 2];
  bool fills_lanes = filter->dtype == KILN_F32 || inputs % KILN_BYTES_PER_LANE == 0;
  return fills_lanes && kiln_smaller(inputs, filter->extents[filter->rank - 1]) >= FEWEST_CHANNELS;
}

static int64_t sum_magnitudes(const kiln_tensor *filter, int64_t output) {
  const int64_t *strides = filter->strides;
  int64_t sum = 0;
  for (int64_t row = 0; row < filter->extents[0]; row++) {
    for (int64_t column = 0; column < filter->extents[1]; column++) {
      const int8_t *first = (const int8_t *)filter->data + row * strides[0] + column * strides[1] +
                            output * strides[3];
      for (int64_t input = 0; input < filter->extents[2]; input++) {
        sum += abs(first[input * strides[2]]);
      }
    }
  }
  return sum;
}

/* A form on bytes gives its results shifted left. This says whether they still fit in an i32, for
   any input. */
static bool has_room(const kiln_tensor *filter, kiln_winograd_kind kind) {
  if (filter->dtype != KILN_I8) return true;
  int64_t most = (INT32_MAX >> kiln_winograd_form(kind, KILN_I8).shift) / UINT8_MAX;
  int64_t depth = kiln_tensor_count(filter) / filter->extents[3];
  if (depth * -INT8_MIN <= most) return true;
  kiln_tensor stored = kiln_tensor_without_repeats(filter);
  int64_t repeats = depth / (kiln_tensor_count(&stored) / stored.extents[3]);
  for (int64_t output = 0; output < stored.extents[3]; output++) {
    if (sum_magnitudes(&stored, output) * repeats > most) return false;
  }
  return true;
}

/* One way to run a convolution. For the direct form, `kind.outputs` is 0. */
typedef struct candidate {
  const kiln_node *convolution;
  const arithmetic *costs;
  kiln_winograd_plan plan;
} candidate;

static candidate describe(const kiln_node *convolution, const arithmetic *costs,
                          kiln_winograd_kind kind) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  int last = filter->rank - 1;
  candidate way = {convolution, costs, {kind, convolution->results[0].type.shape}};
  way.plan.points = kind.outputs > 0 ? kiln_winograd_points(kind) : 1;
  way.plan.depth = filter->extents[last - 1];
  way.plan.columns = filter->extents[last];
  way.plan.tiles.rank = last;
  for (int axis = 1; axis < last; axis++) {
    int64_t pieces = filter->extents[axis - 1];
    if (kind.outputs > 0 && kiln_winograd_transforms(kind, axis)) {
      int64_t dilation = convolution->attributes->dilations.items[axis - 1];
      const kiln_size *spans =
          kiln_size_ceil_over(way.plan.tiles.sizes[axis], kind.outputs * dilation);
      way.plan.tiles.sizes[axis] = kiln_size_times(spans, dilation);
      pieces = kiln_ceil_divide(pieces, kind.taps);
    }
    kiln_integers_append(&way.plan.pieces, pieces);
    way.plan.depth *= pieces;
  }
  return way;
}

static double typical_tiles(const candidate *way) {
  const kiln_shape *shape = &way->plan.tiles;
  double tiles = (double)kiln_batch_guess(shape->sizes[0]);
  for (int axis = 1; axis < shape->rank; axis++) {
    tiles *= (double)kiln_size_guess(shape->sizes[axis]);
  }
  return tiles;
}

static double estimate_cycles(const candidate *way) {
  const arithmetic *costs = way->costs;
  bool is_direct = way->plan.kind.outputs == 0;
  kiln_dtype weight =
      is_direct ? kiln_operand(way->convolution, 1)->type.dtype : costs->transformed;
  double multiply_add = is_direct ? costs->direct_multiply_add_cycles : costs->multiply_add_cycles;
  double tiles = typical_tiles(way);
  double per_weight =
      fmax(tiles * multiply_add, (double)kiln_dtype_bytes(weight) * costs->weight_byte_cycles);
  double transformed = is_direct ? 0 : tiles * (double)(way->plan.depth + way->plan.columns);
  return (double)way->plan.points *
         ((double)way->plan.depth * (double)way->plan.columns * per_weight +
          transformed * costs->transformed_element_cycles);
}

static void consider_squares(candidate *best, kiln_form chosen) {
  const kiln_node *convolution = best->convolution;
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  if (convolution->attributes->shape.rank != 2) return;
  for (int axis = 0; axis < 2; axis++) {
    if (filter->extents[axis] != KILN_WINOGRAD_TAPS ||
        convolution->attributes->strides.items[axis] != 1)
      return;
  }
  for (int outputs = KILN_WINOGRAD_SMALL_OUTPUTS; outputs <= KILN_WINOGRAD_LARGE_OUTPUTS;
       outputs *= 2) {
    candidate square =
        describe(convolution, best->costs, (kiln_winograd_kind){outputs, KILN_WINOGRAD_TAPS});
    bool is_quicker = estimate_cycles(&square) < WORTHWHILE_FRACTION * estimate_cycles(best);
    bool is_small = outputs == KILN_WINOGRAD_SMALL_OUTPUTS;
    kiln_form own = is_small ? KILN_FORM_SMALL_WINOGRAD : KILN_FORM_LARGE_WINOGRAD;
    bool is_wanted = chosen == KILN_FORM_ANY ? is_quicker : chosen == own;
    if (is_wanted && has_room(filter, square.plan.kind)) *best = square;
  }
}

static void consider_lines(candidate *best) {
  const kiln_node *convolution = best->convolution;
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  int64_t channels = filter->extents[filter->rank - 2];
  double fewest = WORTHWHILE_FRACTION * estimate_cycles(best);
  for (int axis = best->plan.tiles.rank - 1; axis > 0; axis--) {
    if (convolution->attributes->strides.items[axis - 1] != 1) continue;
    for (int taps = KILN_WINOGRAD_TAPS; taps <= KILN_WINOGRAD_MAX_TAPS; taps++) {
      candidate line = describe(convolution, best->costs,
                                (kiln_winograd_kind){KILN_WINOGRAD_LARGE_OUTPUTS, taps, axis});
      if (line.plan.depth > MOST_PIECES * channels || estimate_cycles(&line) >= fewest) continue;
      fewest = estimate_cycles(&line);
      *best = line;
    }
  }
}

/* The transforms of a large image would pass through memory. Taking one row of tiles at a time
   keeps them in cache, but reads the weights again for each. */
static bool is_better_by_rows(const candidate *way, const kiln_target *target) {
  double input_bytes = (double)(way->plan.points * way->plan.depth) *
                       (double)kiln_dtype_bytes(way->costs->transformed);
  double sum_bytes = (double)(way->plan.points * way->plan.columns) * sizeof(float);
  bool is_line = way->plan.kind.line_axis > 0;
  double columns =
      is_line ? KILN_LINE_ROW_TILES : (double)kiln_size_guess(way->plan.tiles.sizes[2]);
  double rows =
      is_line ? typical_tiles(way) / columns : (double)kiln_size_guess(way->plan.tiles.sizes[1]);
  double busiest_rows = rows * kiln_busiest_share((int64_t)rows, target);
  double average_rows = rows / target->thread_count;
  bool occupies_threads = average_rows >= LEAST_BUSY_FRACTION * busiest_rows;
  return occupies_threads && rows >= FEWEST_TILE_ROWS && columns >= FEWEST_TILE_COLUMNS &&
         input_bytes * (double)way->plan.columns <= WEIGHT_CACHES * (double)target->level2_bytes &&
         rows * columns * (input_bytes + sum_bytes) >
             TRANSFORMED_CACHES * (double)target->level2_bytes;
}

kiln_winograd_plan kiln_choose_winograd(const kiln_node *convolution,
                                        const kiln_contraction_plan *direct,
                                        const kiln_target *target) {
  arithmetic costs;
  if (direct->choices.form == KILN_FORM_DIRECT || direct->is_pruned || !is_eligible(convolution) ||
      !find_arithmetic(convolution, direct->tiling.product, target, &costs)) {
    return (kiln_winograd_plan){0};
  }
  candidate best = describe(convolution, &costs, (kiln_winograd_kind){0});
  consider_squares(&best, direct->choices.form);
  if (best.plan.kind.outputs == 0 && costs.transformed == KILN_F32) consider_lines(&best);
  if (best.plan.kind.outputs == 0) return (kiln_winograd_plan){0};
  best.plan.input = kiln_operand(convolution, 0);
  best.plan.transformed = costs.transformed;
  best.plan.is_by_rows = is_better_by_rows(&best, target);
  return best.plan;
}

/* Whether the weights of one result channel are all multiples of a simple fraction, and not all 0.
 */
static bool has_simple_fractions(const kiln_tensor *filter, int64_t column) {
  const double denominator = 256;
  int64_t columns = filter->extents[filter->rank - 1];
  bool has_weight = false;
  for (int64_t i = column; i < kiln_tensor_count(filter); i += columns) {
    double numerator = kiln_tensor_element(filter, i).real * denominator;
    if (numerator != trunc(numerator)) return false;
    has_weight |= numerator != 0;
  }
  return has_weight;
}

static bool are_zeros(const kiln_tensor *filter, int64_t first, int64_t count) {
  for (int64_t i = first; i < first + count; i++) {
    if (kiln_tensor_element(filter, i).real != 0) return false;
  }
  return true;
}

bool kiln_is_exact_filter(const kiln_tensor *filter) {
  kiln_tensor stored = kiln_tensor_without_repeats(filter);
  int64_t columns = stored.extents[stored.rank - 1];
  for (int64_t column = 0; column < columns; column++) {
    if (has_simple_fractions(&stored, column)) return true;
  }
  int64_t tap_weights = stored.extents[stored.rank - 2] * columns;
  for (int64_t first = 0; first < kiln_tensor_count(&stored); first += tap_weights) {
    if (are_zeros(&stored, first, tap_weights)) return true;
  }
  return false;
}
