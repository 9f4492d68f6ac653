/* A large pooling window is split into small ones that follow each other: one for each axis, and
   for a long axis a fine one and a coarse one. The work then grows far more slowly than the window.
 */
#include <math.h>

#include "base/integer.h"
#include "graph/primitives.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/graph_queries.h"

enum {
  /* Storing a result and loading it again costs as much as this many taps. */
  TAPS_LIKE_A_STAGE = 6,
  /* The result of a fine window is longer than the final one by the reach, which this bounds. */
  LONGEST_SPLIT_REACH = 1 << 20,
};

static int first_spatial_axis(const kiln_node *pooling) {
  return pooling->op == KILN_OP_PLANAR_WINDOW ? 2 : 1;
}

static const kiln_size *input_extent(const kiln_node *pooling, int axis) {
  return kiln_dimension(kiln_operand(pooling, 0), first_spatial_axis(pooling) + axis);
}

/* A node like `model`, which is then split in its turn. */
static kiln_value *build_part(kiln_builder *builder, const kiln_node *model, kiln_value *input,
                              const kiln_attributes *attributes) {
  kiln_type type = input->type;
  for (int axis = 0; axis < attributes->shape.rank; axis++) {
    type.shape.sizes[first_spatial_axis(model) + axis] = attributes->shape.sizes[axis];
  }
  kiln_node_spec spec = {model->op,        &input, 1, attributes, .result_types = &type,
                         .result_count = 1};
  return kiln_split_window(builder, kiln_build_node(builder, &spec));
}

/* Makes a window pass each of `extent` positions through unchanged, along one axis. */
static void pass_through(kiln_attributes *attributes, int axis, const kiln_size *extent) {
  attributes->window.items[axis] = 1;
  attributes->strides.items[axis] = 1;
  attributes->dilations.items[axis] = 1;
  attributes->offsets.sizes[axis] = kiln_size_constant(extent->pool, 0);
  attributes->shape.sizes[axis] = extent;
}

static double estimated_work(const kiln_attributes *attributes) {
  double results = 1;
  double taps = 1;
  for (int axis = 0; axis < attributes->shape.rank; axis++) {
    results *= (double)kiln_expected_extent(attributes->shape.sizes[axis]);
    taps *= (double)attributes->window.items[axis];
  }
  return results * (taps + TAPS_LIKE_A_STAGE);
}

/* Folds the axes up to `axis` first, and then the others. NULL if that is no quicker. */
static kiln_value *separate(kiln_builder *builder, const kiln_node *pooling, int axis) {
  kiln_attributes first = *pooling->attributes;
  kiln_attributes second = first;
  for (int i = 0; i < first.shape.rank; i++) {
    if (i <= axis) {
      pass_through(&second, i, first.shape.sizes[i]);
    } else {
      pass_through(&first, i, input_extent(pooling, i));
    }
  }
  double work = estimated_work(&first) + estimated_work(&second);
  if (work >= estimated_work(pooling->attributes)) return NULL;
  kiln_value *folded = build_part(builder, pooling, kiln_operand(pooling, 0), &first);
  return build_part(builder, pooling, folded, &second);
}

/* How many neighbouring taps a fine window should fold, or 0 if the axis is best left whole. The
   fine window keeps the stride, so its length must be a multiple of that. */
static int64_t choose_fine_taps(const kiln_node *pooling, int axis) {
  const kiln_attributes *attributes = pooling->attributes;
  int64_t taps = attributes->window.items[axis];
  int64_t stride = attributes->strides.items[axis];
  int64_t reach = taps * attributes->dilations.items[axis];
  if (reach > LONGEST_SPLIT_REACH) return 0;
  /* An axis of unknown length is taken to be longer than its window. */
  int64_t results = kiln_larger(kiln_expected_extent(attributes->shape.sizes[axis]), reach);
  kiln_size_is_constant(attributes->shape.sizes[axis], &results);
  int64_t taps_inside = kiln_smaller(taps, input_extent(pooling, axis)->bounds.high);
  double least_work = (double)results * (double)(taps_inside + TAPS_LIKE_A_STAGE);
  int64_t best = 0;
  for (int64_t fine = kiln_larger(stride, 2); fine <= taps / 2; fine += stride) {
    int64_t left_over = taps % fine;
    int64_t later_taps = taps / fine + TAPS_LIKE_A_STAGE;
    if (left_over > 0) later_taps += left_over + TAPS_LIKE_A_STAGE;
    int64_t fine_results = results + reach / stride;
    double work = (double)fine_results * (double)(fine + TAPS_LIKE_A_STAGE) +
                  (double)results * (double)later_taps;
    if (work >= least_work) continue;
    least_work = work;
    best = fine;
  }
  return best;
}

/* For a window whose taps all lie along `axis`. The coarse window folds results of the fine one
   that lie side by side, and a third window takes the taps that are left over. */
static kiln_value *shorten(kiln_builder *builder, const kiln_node *pooling, int axis) {
  const kiln_attributes *whole = pooling->attributes;
  int64_t fine_taps = choose_fine_taps(pooling, axis);
  if (fine_taps == 0) return NULL;
  int64_t coarse_taps = whole->window.items[axis] / fine_taps;
  int64_t fine_reach = fine_taps * whole->dilations.items[axis];

  kiln_attributes coarse = *whole;
  for (int i = 0; i < coarse.shape.rank; i++) {
    pass_through(&coarse, i, whole->shape.sizes[i]);
  }
  coarse.window.items[axis] = coarse_taps;
  coarse.dilations.items[axis] = fine_reach / whole->strides.items[axis];
  kiln_attributes fine = *whole;
  fine.window.items[axis] = fine_taps;
  fine.shape.sizes[axis] =
      kiln_size_plus(whole->shape.sizes[axis], (coarse_taps - 1) * coarse.dilations.items[axis]);
  kiln_attributes rest = *whole;
  rest.window.items[axis] %= fine_taps;
  rest.offsets.sizes[axis] = kiln_size_plus(whole->offsets.sizes[axis], -coarse_taps * fine_reach);

  kiln_value *input = kiln_operand(pooling, 0);
  kiln_value *result =
      build_part(builder, pooling, build_part(builder, pooling, input, &fine), &coarse);
  if (rest.window.items[axis] == 0) return result;
  return kiln_binary(builder, whole->combiner, result, build_part(builder, pooling, input, &rest));
}

kiln_value *kiln_split_window(kiln_builder *builder, const kiln_node *pooling) {
  kiln_integers axes = {0};
  for (int axis = 0; axis < pooling->attributes->window.count; axis++) {
    if (pooling->attributes->window.items[axis] > 1) kiln_integers_append(&axes, axis);
  }
  kiln_value *result = NULL;
  if (axes.count > 1) result = separate(builder, pooling, (int)axes.items[0]);
  if (axes.count == 1) result = shorten(builder, pooling, (int)axes.items[0]);
  return result != NULL ? result : pooling->results;
}

double kiln_split_taps(const kiln_node *pooling) {
  double whole = 1;
  double split = 0;
  for (int axis = 0; axis < pooling->attributes->window.count; axis++) {
    double taps = (double)pooling->attributes->window.items[axis];
    whole *= taps;
    split += fmin(taps, 2 * sqrt(taps) + TAPS_LIKE_A_STAGE) + (axis > 0 ? TAPS_LIKE_A_STAGE : 0);
  }
  return fmin(whole, split);
}
