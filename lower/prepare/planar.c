/* A walk backwards finds the values whose readers are as happy with planes. A walk forwards then
   gives each window its cheaper layout, and moves the transpose after it past its epilogue. */
#include "lower/prepare/planar.h"

#include <math.h>

#include "base/integer.h"
#include "graph/contraction_key.h"
#include "graph/permutation.h"
#include "graph/primitives.h"
#include "lower/math/accumulator.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/graph_queries.h"
#include "lower/strategy/planar_tiling.h"

/* With more channels on both sides, a convolution is a product of matrices in any layout. */
enum { FEW_CHANNELS = 8 };

/* Layouts */

static kiln_integers channels_to_front(int rank) {
  kiln_integers axes = {2, {0, rank - 1}};
  for (int axis = 1; axis < rank - 1; axis++) {
    kiln_integers_append(&axes, axis);
  }
  return axes;
}

/* The value under a transpose, if there is one, with `axes` changed to apply to that. */
static kiln_value *under_transpose(kiln_value *value, kiln_integers *axes) {
  if (value->node->op != KILN_OP_TRANSPOSE) return value;
  *axes = kiln_permute_integers(&value->node->attributes->axes, axes);
  return kiln_operand(value->node, 0);
}

static kiln_value *rearrange(kiln_builder *builder, kiln_value *value, kiln_integers axes) {
  value = under_transpose(value, &axes);
  if (kiln_permutation_moves_data(&axes, &value->type.shape)) {
    return kiln_transpose(builder, value, &axes);
  }
  kiln_shape shape = kiln_permute_shape(&value->type.shape, &axes);
  return kiln_reshape(builder, value, &shape);
}

static kiln_value *to_planes(kiln_builder *builder, kiln_value *value) {
  if (kiln_rank(value) == 0) return value;
  return rearrange(builder, value, channels_to_front(kiln_rank(value)));
}

static kiln_value *from_planes(kiln_builder *builder, kiln_value *planes) {
  kiln_integers axes = channels_to_front(kiln_rank(planes));
  return rearrange(builder, planes, kiln_permutation_inverse(&axes));
}

static bool has_one_layout(const kiln_value *value) {
  kiln_integers axes = channels_to_front(kiln_rank(value));
  return !kiln_permutation_moves_data(&axes, &value->type.shape);
}

static bool is_view_of_planes(kiln_value *value) {
  if (kiln_rank(value) < 3 || value->node->op != KILN_OP_TRANSPOSE) return false;
  kiln_integers axes = channels_to_front(kiln_rank(value));
  const kiln_value *source = under_transpose(value, &axes);
  return !kiln_permutation_moves_data(&axes, &source->type.shape);
}

static bool makes_planes(const kiln_node *node) {
  if (node->op != KILN_OP_TRANSPOSE || kiln_rank(node->results) < 3) return false;
  kiln_integers axes = channels_to_front(kiln_rank(node->results));
  return kiln_integers_equal(&node->attributes->axes, &axes);
}

/* Costs */

/* Exporters give a signal of one axis a second one of size 1, which would make rows of one element.
 */
static int count_real_axes(const kiln_node *node) {
  int count = node->attributes->shape.rank;
  while (count > 1 && kiln_is_pointwise_along(node, count - 1) &&
         kiln_size_is(node->attributes->shape.sizes[count - 1], 1) &&
         kiln_size_is(kiln_dimension(kiln_operand(node, 0), count), 1)) {
    count--;
  }
  return count;
}

static bool is_dense(const kiln_node *node) {
  return node->op == KILN_OP_CONVOLUTION && !kiln_is_depthwise(node);
}

static int64_t channels_of(const kiln_value *value) {
  return kiln_expected_extent(kiln_dimension(value, kiln_rank(value) - 1));
}

/* Whether --contraction_choices fixes something that only the contraction template can follow. */
static bool is_chosen_as_contraction(const kiln_layout_needs *needs, const kiln_node *node) {
  kiln_choices choices = kiln_choices_of(needs->channels_last.arena, needs->flags, node);
  return choices.tile_vectors != 0 || choices.tile_rows != 0 || choices.band_rows != 0 ||
         choices.form == KILN_FORM_SMALL_WINOGRAD || choices.form == KILN_FORM_LARGE_WINOGRAD;
}

static bool may_be_planar(const kiln_layout_needs *needs, const kiln_node *node) {
  if (node->op == KILN_OP_REDUCE_WINDOW) return true;
  if (node->op != KILN_OP_CONVOLUTION) return false;
  if (!kiln_is_depthwise(node) && is_chosen_as_contraction(needs, node)) return false;
  const kiln_value *filter = kiln_operand(node, 1);
  if (!kiln_shape_is_static(&filter->type.shape)) return false;
  if (kiln_size_is(kiln_shape_count(kiln_dimension(filter, 0)->pool, &filter->type.shape), 0)) {
    return false;
  }
  int64_t inputs = kiln_size_guess(kiln_dimension(filter, kiln_rank(filter) - 2));
  int64_t outputs = channels_of(filter) / node->attributes->groups;
  /* With one channel in and out, as in a depthwise filter, there is no product of matrices. */
  if ((inputs == 1 && outputs == 1) || !is_dense(node)) return true;
  /* A contraction takes a long sum in chunks, which is far quicker than a wide total. */
  int64_t terms = kiln_depth_of(kiln_dimension(filter, 0)->pool, node)->bounds.high;
  return kiln_dtype_is(node->attributes->dtype, KILN_KIND_FLOAT) &&
         terms <= KILN_MAX_PLAIN_PRODUCTS && kiln_smaller(inputs, outputs) <= FEW_CHANNELS;
}

/* The cycles for each element of a window's result, in either layout and to change between them. */
typedef struct window_costs {
  double planar;
  double channels_last;
  double transposing_input;
  double transposing_result;
} window_costs;

static double vectors_for_each(int64_t elements, int lanes) {
  return (double)kiln_ceil_divide(elements, lanes) / (double)elements;
}

static window_costs estimate(const kiln_node *node, const kiln_target *target) {
  const kiln_window_costs *costs = &target->costs->window;
  const kiln_attributes *attributes = node->attributes;
  const kiln_value *input = kiln_operand(node, 0);
  int lanes = kiln_float_lanes(target);
  int row_axis = count_real_axes(node) - 1;
  int64_t width = kiln_larger(kiln_expected_extent(attributes->shape.sizes[row_axis]), 1);
  int64_t channels = kiln_larger(channels_of(node->results), 1);
  int64_t outputs = node->op == KILN_OP_CONVOLUTION ? channels / attributes->groups : 1;
  kiln_planar_rows rows = {
      attributes->shape.sizes[row_axis], attributes->strides.items[row_axis], outputs,
      kiln_depth_of(kiln_dimension(input, 0)->pool, node)->bounds.high, node->results->type.dtype};
  double terms = node->op == KILN_OP_CONVOLUTION ? (double)rows.terms : kiln_split_taps(node);
  double inputs_for_each = (double)channels_of(input) / (double)channels;
  for (int axis = 0; axis < attributes->strides.count; axis++) {
    inputs_for_each *= (double)attributes->strides.items[axis];
  }

  double planar_term = kiln_choose_planar_tiling(&rows, target).term_cycles;
  double planar_row = costs->planar_row / (double)(width * outputs);
  int64_t columns = is_dense(node) ? outputs : channels;
  return (window_costs){
      .planar = terms * planar_term * vectors_for_each(width, lanes) + planar_row,
      .channels_last = (terms * costs->term + costs->pixel) * vectors_for_each(columns, lanes),
      .transposing_input = has_one_layout(input) ? 0 : costs->transposed_element * inputs_for_each,
      .transposing_result = has_one_layout(node->results) ? 0 : costs->transposed_element,
  };
}

static bool needs_channels_last(const kiln_layout_needs *needs, const kiln_value *value) {
  return kiln_map_find(&needs->channels_last, &value->id, sizeof value->id) != NULL;
}

typedef struct choice {
  bool is_planar;
  double cycles;
} choice;

static choice choose(const kiln_node *node, const kiln_target *target, bool gets_planes,
                     bool gives_planes) {
  window_costs costs = estimate(node, target);
  /* A contraction reads a few channels from wherever they lie. */
  bool reads_any_layout = is_dense(node) && channels_of(kiln_operand(node, 0)) <= FEW_CHANNELS;
  double planar = costs.planar + (gets_planes ? 0 : costs.transposing_input) +
                  (gives_planes ? 0 : costs.transposing_result);
  double channels_last = costs.channels_last +
                         (gets_planes && !reads_any_layout ? costs.transposing_input : 0) +
                         (gives_planes ? costs.transposing_result : 0);
  /* If a convolution's many input channels are already last, they stay so. With few result channels
     it then fills its vectors with taps: see convolution.c. */
  if (is_dense(node) && !reads_any_layout && !gets_planes) return (choice){false, channels_last};
  return (choice){planar < channels_last, fmin(planar, channels_last)};
}

/* The walk backwards */

static void need_channels_last(kiln_layout_needs *needs, const kiln_value *value) {
  *kiln_map_slot(&needs->channels_last, &value->id, sizeof value->id) = needs;
}

/* Whether a node is no slower if its operands are views of planes. */
static bool accepts_planes(const kiln_layout_needs *needs, const kiln_node *node) {
  if (makes_planes(node)) return true;
  if (node->result_count != 1) return false;
  bool gives_planes = !needs_channels_last(needs, node->results);
  if (kiln_op_has(node->op, KILN_ELEMENTWISE)) return gives_planes;
  return may_be_planar(needs, node) && choose(node, needs->target, true, gives_planes).cycles <=
                                           choose(node, needs->target, false, gives_planes).cycles;
}

static void find_needs(kiln_layout_needs *needs, const kiln_function *function) {
  for (int i = 0; i < function->outputs.count; i++) {
    need_channels_last(needs, function->outputs.items[i]);
  }
  for (int i = function->nodes.count - 1; i >= 0; i--) {
    const kiln_node *node = function->nodes.items[i];
    for (int j = 0; j < node->regions.count; j++) {
      find_needs(needs, node->regions.items[j]);
    }
    if (accepts_planes(needs, node)) continue;
    for (int j = 0; j < node->operands.count; j++) {
      need_channels_last(needs, kiln_operand(node, j));
    }
  }
}

kiln_layout_needs kiln_find_layout_needs(const kiln_function *body, const kiln_target *target,
                                         const kiln_flags *flags) {
  kiln_layout_needs needs = {target, flags, {&body->module->scratch}};
  find_needs(&needs, body);
  return needs;
}

/* The walk forwards */

/* Drops the axes from `begin` up to `end`, which have size 1. */
static kiln_value *without_axes(kiln_builder *builder, kiln_value *value, int begin, int end) {
  kiln_shape shape = {0};
  for (int axis = 0; axis < kiln_rank(value); axis++) {
    if (axis < begin || axis >= end) kiln_shape_append(&shape, kiln_dimension(value, axis));
  }
  return kiln_reshape(builder, value, &shape);
}

static kiln_value *build_planar_window(kiln_builder *builder, const kiln_node *node) {
  int rank = kiln_rank(node->results);
  int real_axes = count_real_axes(node);
  kiln_attributes attributes = *node->attributes;
  attributes.strides.count = attributes.dilations.count = attributes.window.count = real_axes;
  attributes.offsets.rank = attributes.shape.rank = real_axes;
  for (int axis = 0; axis < real_axes; axis++) {
    attributes.window.items[axis] = kiln_tap_count(node, axis)->bounds.high;
  }
  kiln_value *planes = to_planes(builder, kiln_operand(node, 0));
  kiln_value *operands[2] = {without_axes(builder, planes, 2 + real_axes, rank)};
  if (node->op == KILN_OP_CONVOLUTION) {
    operands[1] = without_axes(builder, kiln_operand(node, 1), real_axes, rank - 2);
  }

  kiln_integers axes = channels_to_front(rank);
  kiln_shape shape = kiln_permute_shape(&node->results[0].type.shape, &axes);
  kiln_type type = {node->results[0].type.dtype, shape};
  type.shape.rank = 2 + real_axes;
  kiln_node_spec spec = {KILN_OP_PLANAR_WINDOW, operands,         node->operands.count, &attributes,
                         .result_types = &type, .result_count = 1};
  kiln_value *result = kiln_build_node(builder, &spec)->results;
  if (node->op == KILN_OP_REDUCE_WINDOW) result = kiln_split_window(builder, result->node);
  return from_planes(builder, kiln_reshape(builder, result, &shape));
}

static bool reads_planes(const kiln_node *node) {
  for (int i = 0; i < node->operands.count; i++) {
    if (is_view_of_planes(kiln_operand(node, i))) return true;
  }
  return false;
}

static kiln_value *build_on_planes(kiln_builder *builder, const kiln_node *elementwise) {
  kiln_value *operands[3];
  for (int i = 0; i < elementwise->operands.count; i++) {
    operands[i] = to_planes(builder, kiln_operand(elementwise, i));
  }
  return from_planes(builder, kiln_build(builder, elementwise->op, operands,
                                         elementwise->operands.count, elementwise->attributes));
}

kiln_value *kiln_compute_on_planes(kiln_builder *builder, const kiln_layout_needs *needs,
                                   const kiln_node *original, const kiln_node *copy) {
  if (copy->result_count != 1) return NULL;
  if (makes_planes(copy) && reads_planes(copy)) return to_planes(builder, kiln_operand(copy, 0));
  bool gives_planes = !needs_channels_last(needs, original->results);
  if (kiln_op_has(copy->op, KILN_ELEMENTWISE)) {
    return gives_planes && reads_planes(copy) ? build_on_planes(builder, copy) : NULL;
  }
  if (!may_be_planar(needs, copy)) return NULL;
  bool gets_planes = is_view_of_planes(kiln_operand(copy, 0));
  if (!choose(copy, needs->target, gets_planes, gives_planes).is_planar) return NULL;
  return build_planar_window(builder, copy);
}
