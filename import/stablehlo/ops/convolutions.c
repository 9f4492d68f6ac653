/* Convolutions, whose axes may come in any order. */
#include "import/decompose/indexing.h"
#include "import/stablehlo/ops.h"
#include "import/stablehlo/ops/factors.h"
#include "import/stablehlo/ops/windows.h"
#include "import/stablehlo/slices.h"

static kiln_integers axis_named(const hlo_node *node, const char *name) {
  return (kiln_integers){1, {hlo_integer(node, name)}};
}

/* The axes of the input or the output as [batch, spatial.., features]. */
static kiln_integers image_order(const hlo_node *node, const char *batch_name,
                                 const char *spatial_name, const char *feature_name) {
  kiln_integers order = axis_named(node, batch_name);
  kiln_integers spatial = hlo_integers(node, spatial_name);
  order = hlo_joined_axes(&order, &spatial);
  kiln_integers_append(&order, hlo_integer(node, feature_name));
  return order;
}

static kiln_integers read_steps(const hlo_node *node, const char *name, int count) {
  kiln_integers steps = hlo_integers(node, name);
  hlo_expect(steps.count == count, "strides and dilations for each spatial axis");
  for (int i = 0; i < count; i++) {
    hlo_expect(steps.items[i] >= 1 && steps.items[i] <= INT32_MAX,
               "positive strides and dilations of 32 bits");
  }
  return steps;
}

/* As [spatial.., input features, output features]. */
static kiln_value *read_filter(kiln_builder *builder, const hlo_node *node, kiln_value *filter) {
  kiln_integers spatial = hlo_integers(node, "kernel_spatial_dimensions");
  kiln_integers inputs = axis_named(node, "kernel_input_feature_dimension");
  kiln_integers outputs = axis_named(node, "kernel_output_feature_dimension");
  filter = hlo_transpose_groups(builder, filter, &spatial, &inputs, &outputs);
  kiln_integers is_reversed = hlo_integers(node, "window_reversal");
  for (int axis = 0; axis < is_reversed.count && axis < spatial.count; axis++) {
    if (is_reversed.items[axis]) filter = kiln_reverse(builder, filter, axis);
  }
  return filter;
}

/* Groups of the batch become groups of the features. */
static kiln_value *regroup_batch(kiln_builder *builder, kiln_value *input, int64_t groups) {
  int last = kiln_rank(input) - 1;
  input = kiln_split_axis(builder, input, 0, kiln_fixed_size(builder, groups));
  return kiln_merge_axes(builder, kiln_move_axis(builder, input, 0, last), last, last + 2);
}

/* With strides of 1, a convolution of a dilated input is a transposed one, which skips the gaps. */
static kiln_value *convolve_transposed(kiln_builder *builder, hlo_factors given,
                                       kiln_attributes attributes, const kiln_integers *spread) {
  attributes.strides = *spread;
  for (int axis = 0; axis < spread->count; axis++) {
    const kiln_size *last_tap = kiln_size_times(
        kiln_size_plus(kiln_dimension(given.right, axis), -1), attributes.dilations.items[axis]);
    attributes.offsets.sizes[axis] = kiln_size_subtract(last_tap, attributes.offsets.sizes[axis]);
    given.right = kiln_reverse(builder, given.right, axis);
  }
  return kiln_build(builder, KILN_OP_TRANSPOSED_CONVOLUTION,
                    (kiln_value *[]){given.left, given.right}, 2, &attributes);
}

static kiln_value *convolve(kiln_builder *builder, const hlo_node *node, hlo_factors given,
                            int64_t groups) {
  int spatial_rank = kiln_rank(given.left) - 2;
  kiln_attributes attributes = {.dtype = given.dtype,
                                .groups = groups,
                                .strides = read_steps(node, "window_strides", spatial_rank),
                                .dilations = read_steps(node, "rhs_dilation", spatial_rank)};
  kiln_integers spread = read_steps(node, "lhs_dilation", spatial_rank);
  kiln_shape after;
  hlo_read_padding(node, 2, spatial_rank, &attributes.offsets, &after);
  kiln_value *input = given.left;
  bool has_strides = false;
  for (int axis = 0; axis < spatial_rank; axis++) {
    input = hlo_dilate(builder, input, axis + 1, kiln_fixed_size(builder, spread.items[axis] - 1),
                       kiln_number_like(builder, input, 0));
    const kiln_size *margins = kiln_size_add(attributes.offsets.sizes[axis], after.sizes[axis]);
    kiln_shape_append(&attributes.shape,
                      hlo_window_count(kiln_size_add(kiln_dimension(input, axis + 1), margins),
                                       kiln_dimension(given.right, axis),
                                       kiln_fixed_size(builder, attributes.strides.items[axis]),
                                       kiln_fixed_size(builder, attributes.dilations.items[axis])));
    has_strides = has_strides || attributes.strides.items[axis] > 1;
  }
  /* Only with a constant filter is the transposed form compiled. */
  if (input != given.left && !has_strides && kiln_literal(given.right) != NULL) {
    return convolve_transposed(builder, given, attributes, &spread);
  }
  if (spatial_rank > 0) {
    return kiln_build(builder, KILN_OP_CONVOLUTION, (kiln_value *[]){input, given.right}, 2,
                      &attributes);
  }
  attributes.strides = attributes.dilations = (kiln_integers){1, {1}};
  attributes.offsets = kiln_zero_sizes(builder, 1);
  attributes.shape = (kiln_shape){1, {kiln_fixed_size(builder, 1)}};
  kiln_value *pixels[] = {kiln_insert_axis(builder, input, 1),
                          kiln_insert_axis(builder, given.right, 0)};
  return kiln_squeeze(builder, kiln_build(builder, KILN_OP_CONVOLUTION, pixels, 2, &attributes),
                      &(kiln_integers){1, {1}});
}

static kiln_value *convolution(kiln_builder *builder, hlo_node *node) {
  hlo_factors given = hlo_read_factors(builder, node);
  kiln_integers order = image_order(node, "input_batch_dimension", "input_spatial_dimensions",
                                    "input_feature_dimension");
  given.left = kiln_transpose(builder, given.left, &order);
  given.right = read_filter(builder, node, given.right);
  kiln_expect_rank(given.right, kiln_rank(given.left), "the filter");
  int64_t groups = hlo_integer(node, "feature_group_count");
  int64_t batch_groups = hlo_integer(node, "batch_group_count");
  if (batch_groups != 1) {
    hlo_expect(groups == 1 && batch_groups > 1, "groups of either the batch or the features");
    groups = batch_groups;
    given.left = regroup_batch(builder, given.left, groups);
  }
  order = image_order(node, "output_batch_dimension", "output_spatial_dimensions",
                      "output_feature_dimension");
  kiln_value *product = hlo_place_axes(builder, convolve(builder, node, given, groups), &order);
  return hlo_as_product(builder, node, product);
}

#define CONVOLUTION_AXES                                                                     \
  "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "     \
  "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension " \
  "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "  \
  "output_spatial_dimensions "
#define CONVOLUTION_STEPS "precision_config rhs_dilation window_reversal window_strides"

const hlo_op hlo_convolutions_ops[] = {
    {"convolution", convolution, {CONVOLUTION_AXES "padding " CONVOLUTION_STEPS}},
    {"dynamic_conv",
     convolution,
     {CONVOLUTION_AXES "padding " CONVOLUTION_STEPS, CONVOLUTION_AXES CONVOLUTION_STEPS}},
    {NULL},
};
