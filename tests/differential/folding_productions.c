/* Reductions, contractions and windows. */
#include <math.h>

#include "base/integer.h"
#include "graph/fold/constants.h"
#include "tests/differential/generator.h"

enum { MOST_PRODUCTS = 60000000 };

static kiln_op pick_combiner(generator *graph, const term *operand) {
  static const kiln_op combiners[] = {KILN_OP_ADD, KILN_OP_ADD, KILN_OP_ADD,
                                      KILN_OP_MAX, KILN_OP_MAX, KILN_OP_MIN,
                                      KILN_OP_MUL, KILN_OP_AND, KILN_OP_OR};
  return pick_op(graph, dtype_of(operand), combiners, KILN_COUNT_OF(combiners));
}

static bounds bounds_of_fold(kiln_op combiner, const term *operand, int64_t most,
                             bool may_be_empty) {
  bounds known = operand->known;
  if (combiner == KILN_OP_ADD) return bounds_of_total(dtype_of(operand), known, most);
  if (combiner == KILN_OP_MUL) {
    for (int64_t i = 1; i < most; i++) {
      known = bounds_of_rounding(dtype_of(operand), bounds_of_product(known, operand->known));
    }
    known.quantum = fmin(known.quantum, 1);
    return known;
  }
  known.may_be_infinite |= may_be_empty;
  known.has_any_zero = true;
  return known;
}

static term *reduce_over(generator *graph, kiln_op combiner, term *operand,
                         const kiln_integers *axes) {
  const kiln_size *count = fixed(graph, 1);
  for (int i = 0; i < axes->count; i++) {
    count = kiln_size_multiply(count, shape_of(operand)->sizes[axes->items[i]]);
  }
  return make_term(
      graph, kiln_reduce(&graph->builder, combiner, operand->value, axes),
      bounds_of_fold(combiner, operand, most_of(graph, count), least_of(graph, count) == 0));
}

/* The result often goes back to the operand, as a mean does in a normalization. */
term *reduce_production(generator *graph, term *operand) {
  int rank = shape_of(operand)->rank;
  kiln_integers axes = {0};
  for (int axis = 0; axis < rank; axis++) {
    if (one_in(graph, axis + 1 == rank ? 2 : 3)) kiln_integers_append(&axes, axis);
  }
  if (axes.count == 0) return NULL;
  term *folded = reduce_over(graph, pick_combiner(graph, operand), operand, &axes);
  if (dtype_of(operand) == KILN_BOOL || one_in(graph, 2)) return folded;
  term *centered = apply_binary(graph, KILN_OP_SUB, operand, folded);
  if (centered == NULL || one_in(graph, 2)) return centered;
  return apply_binary(graph, KILN_OP_ADD, centered,
                      reduce_over(graph, pick_combiner(graph, operand), centered, &axes));
}

static kiln_attributes pick_line(generator *graph, const term *operand) {
  int axis = pick(graph, 0, shape_of(operand)->rank - 1);
  return (kiln_attributes){.axis = axis, .reverse = one_in(graph, 2)};
}

term *scan_production(generator *graph, term *operand) {
  if (shape_of(operand)->rank == 0) return NULL;
  kiln_attributes line = pick_line(graph, operand);
  line.combiner = pick_combiner(graph, operand);
  return make_term(graph, kiln_build(&graph->builder, KILN_OP_SCAN, &operand->value, 1, &line),
                   bounds_of_fold(line.combiner, operand,
                                  most_of(graph, shape_of(operand)->sizes[line.axis]), false));
}

term *ranking_production(generator *graph, term *operand) {
  if (shape_of(operand)->rank == 0 || !is_exact(operand)) return NULL;
  kiln_attributes line = pick_line(graph, operand);
  const kiln_size *extent = shape_of(operand)->sizes[line.axis];
  kiln_node_spec spec = {KILN_OP_ARG_REDUCE, &operand->value, 1, &line};
  if (least_of(graph, extent) == 0 || one_in(graph, 4)) {
    spec.op = KILN_OP_TOP_K;
    line.shape = *shape_of(operand);
    line.shape.sizes[line.axis] = kiln_size_min(extent, pick_size(graph));
  } else {
    line.combiner = one_in(graph, 2) ? KILN_OP_MIN : KILN_OP_MAX;
  }
  kiln_node *node = kiln_build_node(&graph->builder, &spec);
  return make_term(graph, &node->results[pick(graph, 0, node->result_count - 1)], operand->known);
}

/* Each weight is at most 1, and is off by a share of itself: twice the error of an exponent, and
   the roundings of the sum. */
static term *softmax(generator *graph, term *operand, int axis) {
  if (operand == NULL || !is_float(operand)) return NULL;
  kiln_builder *builder = &graph->builder;
  kiln_dtype dtype = dtype_of(operand);
  kiln_integers axes = {1, {axis}};
  kiln_value *greatest = kiln_reduce(builder, KILN_OP_MAX, operand->value, &axes);
  kiln_value *powers = kiln_exp(builder, kiln_sub(builder, operand->value, greatest));
  kiln_value *weights = kiln_div(builder, powers, kiln_reduce(builder, KILN_OP_ADD, powers, &axes));

  bounds power =
      bounds_of_function(dtype, bounds_of_sum(dtype, operand->known, operand->known), 1, 1);
  int64_t count = kiln_larger(most_of(graph, shape_of(operand)->sizes[axis]), 1);
  bounds share = power;
  share.error += bounds_of_total(dtype, power, count).error / (double)count;
  share.may_be_infinite = false;
  return make_term(graph, weights, bounds_of_function(dtype, share, 1, 1));
}

term *softmax_production(generator *graph, term *operand) {
  int rank = shape_of(operand)->rank;
  if (rank == 0) return NULL;
  return softmax(graph, operand, one_in(graph, 3) ? pick(graph, 0, rank - 1) : rank - 1);
}

/* Of a contraction's second operand or its result. */
static kiln_dtype pick_related_dtype(generator *graph, const term *operand, bool is_result) {
  if (is_float(operand)) {
    return is_result && one_in(graph, 3) ? kiln_dtype_computed(dtype_of(operand))
                                         : dtype_of(operand);
  }
  if (one_in(graph, 2)) return is_result ? KILN_I32 : KILN_I8;
  return (kiln_dtype)pick(graph, KILN_I8, KILN_U64);
}

static term *contracted(generator *graph, kiln_value *result, const term *left, const term *right,
                        int64_t depth) {
  if (!fits(graph, &result->type.shape)) return NULL;
  const kiln_size *count = kiln_shape_count(&graph->module->sizes, &result->type.shape);
  if (most_of(graph, count) * depth > MOST_PRODUCTS) return NULL;
  return make_term(
      graph, result,
      bounds_of_total(result->type.dtype, bounds_of_product(left->known, right->known), depth));
}

static term *dot(generator *graph, term *left, term *right, kiln_dtype dtype) {
  if (left == NULL || right == NULL) return NULL;
  int64_t depth = most_of(graph, shape_of(left)->sizes[shape_of(left)->rank - 1]);
  return contracted(graph, kiln_dot(&graph->builder, left->value, right->value, dtype), left, right,
                    depth);
}

/* A batch of matrices to multiply with `operand`, which may be stored transposed. */
static term *pick_matrices(generator *graph, const term *operand, kiln_dtype dtype,
                           const kiln_size *rows, const kiln_size *columns) {
  kiln_shape shape = *shape_of(operand);
  int last = shape.rank - 1;
  bool is_shared = one_in(graph, 2);
  kiln_integers swap = {0};
  for (int axis = 0; axis < last - 1; axis++) {
    if (is_shared || one_in(graph, 4))
      shape.sizes[axis] = fixed(graph, 1);
    else if (kiln_size_is(shape.sizes[axis], 1) && one_in(graph, 3))
      shape.sizes[axis] = pick_size(graph);
    kiln_integers_append(&swap, axis);
  }
  bool is_transposed = one_in(graph, 3);
  shape.sizes[last - 1] = is_transposed ? columns : rows;
  shape.sizes[last] = is_transposed ? rows : columns;
  term *stored = (one_in(graph, 2) ? weights_of_type : term_of_type)(graph, dtype, &shape);
  if (stored == NULL || !is_transposed) return stored;
  kiln_integers_append(&swap, last);
  kiln_integers_append(&swap, last - 1);
  return make_term(graph, kiln_transpose(&graph->builder, stored->value, &swap), stored->known);
}

term *dot_production(generator *graph, term *operand) {
  const kiln_shape *shape = shape_of(operand);
  if (shape->rank < 2 || dtype_of(operand) == KILN_BOOL) return NULL;
  kiln_dtype other = pick_related_dtype(graph, operand, false);
  kiln_dtype result = pick_related_dtype(graph, operand, true);
  const kiln_size *free_size = pick_size(graph);
  if (one_in(graph, 4)) {
    return dot(graph,
               pick_matrices(graph, operand, other, free_size, shape->sizes[shape->rank - 2]),
               operand, result);
  }
  return dot(graph, operand,
             pick_matrices(graph, operand, other, shape->sizes[shape->rank - 1], free_size),
             result);
}

term *attention_production(generator *graph, term *operand) {
  kiln_dtype dtype = dtype_of(operand);
  int last = shape_of(operand)->rank - 1;
  if (last < 1 || !is_float(operand)) return NULL;
  const kiln_size *keys = pick_size(graph);
  term *scores =
      dot(graph, operand,
          pick_matrices(graph, operand, dtype, shape_of(operand)->sizes[last], keys), dtype);
  if (one_in(graph, 2)) {
    scores = apply_binary(graph, KILN_OP_MUL, scores, number_like(graph, scores, 0.25));
  }
  if (scores != NULL && one_in(graph, 2)) {
    scores =
        apply_binary(graph, KILN_OP_ADD, scores, partner_of_type(graph, dtype, shape_of(scores)));
  }
  term *weights = softmax(graph, scores, last);
  if (weights == NULL) return NULL;
  return dot(graph, weights, pick_matrices(graph, weights, dtype, keys, pick_size(graph)), dtype);
}

/* Mostly the windows of real models: equal on each axis, and padded by less than they reach. */
static kiln_attributes pick_windows(generator *graph, const term *operand, bool is_transposed) {
  static const int64_t tap_counts[] = {1, 1, 2, 3, 3, 3, 4, 5};
  kiln_attributes windows = {0};
  bool is_regular = one_in(graph, 2);
  bool suits_winograd = graph->allows_winograd && !one_in(graph, 3);
  int64_t taps = 0;
  int64_t stride = 0;
  for (int axis = 1; axis + 1 < shape_of(operand)->rank; axis++) {
    if (axis == 1 || !is_regular) {
      taps = suits_winograd ? 3 : RANDOM_ITEM(&graph->random, tap_counts);
      stride = suits_winograd || one_in(graph, 2) ? 1 : pick(graph, 1, 3);
    }
    int64_t dilation = !is_regular && one_in(graph, 3) ? 2 : 1;
    int reach = (int)((taps - 1) * dilation + 1);
    int64_t before = is_regular ? (reach - 1) / 2 : pick(graph, -1, reach);
    int64_t padding = before + (is_regular ? reach / 2 : pick(graph, -1, reach));
    const kiln_size *extent = shape_of(operand)->sizes[axis];
    const kiln_size *size =
        is_transposed
            ? kiln_size_plus(kiln_size_times(extent, stride), reach - stride - padding)
            : kiln_size_floor_over(kiln_size_plus(extent, padding - reach + stride), stride);
    kiln_integers_append(&windows.window, taps);
    kiln_integers_append(&windows.strides, stride);
    kiln_integers_append(&windows.dilations, dilation);
    kiln_shape_append(&windows.offsets, fixed(graph, before));
    kiln_shape_append(&windows.shape, kiln_size_max(size, fixed(graph, 0)));
  }
  return windows;
}

static int64_t pick_groups(generator *graph, const kiln_size *channels) {
  int64_t count;
  if (!kiln_size_is_constant(channels, &count) || count == 0 || one_in(graph, 2)) return 1;
  int64_t groups = one_in(graph, 2) ? count : pick(graph, 2, 4);
  return count % groups == 0 ? groups : 1;
}

/* A filter of simple fractions keeps the direct form. */
static term *make_inexact(generator *graph, term *filter) {
  const double nearly_one = 0.999;
  kiln_builder *builder = &graph->builder;
  kiln_value *factor = kiln_number_like(builder, filter->value, nearly_one);
  bounds known = filter->known;
  known.quantum = 0;
  return make_term(graph, kiln_fold_now(builder, kiln_mul(builder, filter->value, factor)), known);
}

term *convolution_production(generator *graph, term *operand) {
  int last = shape_of(operand)->rank - 1;
  if (last < 2 || dtype_of(operand) == KILN_BOOL) return NULL;
  bool is_transposed = one_in(graph, 5);
  kiln_attributes attributes = pick_windows(graph, operand, is_transposed);
  kiln_shape shape =
      kiln_shape_of_extents(&graph->module->sizes, last - 1, attributes.window.items);
  attributes.window = (kiln_integers){0};
  attributes.groups = pick_groups(graph, shape_of(operand)->sizes[last]);
  attributes.dtype = pick_related_dtype(graph, operand, true);
  kiln_shape_append(&shape,
                    kiln_size_floor_over(shape_of(operand)->sizes[last], attributes.groups));
  int64_t depth = most_of(graph, kiln_shape_count(&graph->module->sizes, &shape));
  bool is_narrow = attributes.groups > 1 && !one_in(graph, 3);
  kiln_shape_append(
      &shape, kiln_size_times(is_narrow ? fixed(graph, 1) : pick_size(graph), attributes.groups));

  kiln_dtype dtype = pick_related_dtype(graph, operand, false);
  term *filter = (one_in(graph, 4) ? term_of_type : weights_of_type)(graph, dtype, &shape);
  /* Whether padding is multiplied or skipped shows only with such a filter, and is left open. */
  if (filter == NULL || filter->known.may_be_infinite || filter->known.may_be_nan) return NULL;
  if (graph->allows_winograd && filter->value->type.dtype == KILN_F32) {
    filter = make_inexact(graph, filter);
  }
  if (filter == NULL) return NULL;
  kiln_value *result = kiln_build(
      &graph->builder, is_transposed ? KILN_OP_TRANSPOSED_CONVOLUTION : KILN_OP_CONVOLUTION,
      (kiln_value *[]){operand->value, filter->value}, 2, &attributes);
  term *sums = contracted(graph, result, operand, filter, depth);
  if (sums == NULL || !graph->allows_winograd || !is_float(sums) || attributes.groups > 1) {
    return sums;
  }
  if (operand->known.may_be_infinite || operand->known.may_be_nan) return NULL;
  return make_term(graph, result, bounds_of_winograd(attributes.dtype, sums->known));
}

term *window_production(generator *graph, term *operand) {
  if (shape_of(operand)->rank < 3) return NULL;
  kiln_attributes attributes = pick_windows(graph, operand, false);
  attributes.combiner = pick_combiner(graph, operand);
  int64_t taps = 1;
  for (int i = 0; i < attributes.window.count; i++) {
    taps *= attributes.window.items[i];
  }
  return make_term(
      graph, kiln_build(&graph->builder, KILN_OP_REDUCE_WINDOW, &operand->value, 1, &attributes),
      bounds_of_fold(attributes.combiner, operand, taps, true));
}
