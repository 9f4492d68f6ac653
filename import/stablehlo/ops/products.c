/* Dots and convolutions. Kiln computes in full precision, whatever less an op would accept. */
#include "import/decompose/products.h"

#include "import/stablehlo/ops.h"
#include "import/stablehlo/ops/windows.h"
#include "import/stablehlo/slices.h"

typedef struct factors {
  kiln_value *left;
  kiln_value *right;
  kiln_dtype dtype; /* That they are summed in. */
} factors;

static bool is_integer(kiln_dtype dtype) {
  return kiln_dtype_is(dtype, KILN_KIND_INTEGER);
}

/* Brings the operands to types that the primitives multiply, without rounding them. */
static factors read_factors(kiln_builder *builder, const hlo_node *node) {
  factors given = {hlo_operand(node, 0), hlo_operand(node, 1), hlo_result_dtype(node, 0)};
  kiln_dtype left = given.left->type.dtype;
  kiln_dtype right = given.right->type.dtype;
  if (is_integer(left) && is_integer(right) && is_integer(given.dtype)) return given;
  if (left == right && kiln_dtype_is_half(left) && kiln_dtype_computed(given.dtype) == KILN_F32) {
    return given;
  }
  kiln_dtype all[] = {left, right, given.dtype};
  kiln_dtype common = given.dtype == KILN_BOOL ? KILN_I32 : given.dtype;
  for (int i = 0; i < KILN_COUNT_OF(all); i++) {
    if (kiln_dtype_is(all[i], KILN_KIND_FLOAT) && common != KILN_F64) {
      common = kiln_dtype_computed(all[i]);
    }
  }
  return (factors){kiln_cast(builder, given.left, common), kiln_cast(builder, given.right, common),
                   common};
}

static kiln_value *as_result(kiln_builder *builder, const hlo_node *node, kiln_value *product) {
  return kiln_narrow(builder, product, hlo_result_dtype(node, 0));
}

/* Dots */

typedef struct roles {
  kiln_integers batch;
  kiln_integers contracted;
  kiln_integers free;
} roles;

static roles read_roles(const hlo_node *node, const kiln_value *x, const char *batch_name,
                        const char *contracted_name) {
  roles axes = {hlo_axes(node, batch_name, kiln_rank(x)),
                hlo_axes(node, contracted_name, kiln_rank(x))};
  kiln_integers named = hlo_joined_axes(&axes.batch, &axes.contracted);
  named = kiln_axes(&named, kiln_rank(x));
  axes.free = hlo_other_axes(&named, kiln_rank(x));
  return axes;
}

static kiln_value *in_order(kiln_builder *builder, kiln_value *x, const kiln_integers *first,
                            const kiln_integers *second, const kiln_integers *third) {
  kiln_integers order = hlo_joined_axes(first, second);
  order = hlo_joined_axes(&order, third);
  return kiln_transpose(builder, x, &order);
}

/* Gives [batch.., the left's free axes.., the right's..]. The left keeps its free axes apart, and
   the right is broadcast along all but the last of them, as a layer's weights are in a matmul. */
static kiln_value *multiply(kiln_builder *builder, factors given, const roles *left_axes,
                            const roles *right_axes) {
  kiln_value *left =
      in_order(builder, given.left, &left_axes->batch, &left_axes->free, &left_axes->contracted);
  kiln_value *right = in_order(builder, given.right, &right_axes->batch, &right_axes->contracted,
                               &right_axes->free);
  int batch_rank = left_axes->batch.count;
  kiln_shape batch = hlo_sizes_along(&given.left->type.shape, &left_axes->batch);
  kiln_shape depth = hlo_sizes_along(&given.left->type.shape, &left_axes->contracted);
  kiln_shape shared = kiln_shape_splice(&depth, 0, 0, &batch);
  kiln_shape agreed = kiln_shape_splice(&right->type.shape, 0, shared.rank, &shared);
  right = hlo_with_shape(builder, right, &agreed);
  kiln_shape columns = kiln_shape_splice(&agreed, 0, shared.rank, &(kiln_shape){0});
  int row_end = batch_rank + left_axes->free.count;
  kiln_shape shape = kiln_shape_splice(&left->type.shape, row_end, kiln_rank(left), &columns);

  left = kiln_merge_axes(builder, left, row_end, kiln_rank(left));
  if (left_axes->free.count == 0) left = kiln_insert_axis(builder, left, batch_rank);
  right = kiln_merge_axes(builder, right, shared.rank, kiln_rank(right));
  right = kiln_merge_axes(builder, right, batch_rank, shared.rank);
  kiln_integers repeated = kiln_axis_range(batch_rank, kiln_rank(left) - 2);
  right = kiln_unsqueeze(builder, right, &repeated);
  return kiln_reshape(builder, kiln_dot(builder, left, right, given.dtype), &shape);
}

/* Puts the longest of the free axes last, where it makes the rows of each product. Otherwise a few
   heads that share their keys would be the rows, and not the queries. */
static void choose_rows(const kiln_value *left, roles *axes) {
  if (axes->batch.count == 0) return;
  int64_t *free = axes->free.items;
  for (int i = 1; i < axes->free.count; i++) {
    if (kiln_dimension(left, free[i - 1])->bounds.high <=
        kiln_dimension(left, free[i])->bounds.high) {
      continue;
    }
    int64_t longer = free[i - 1];
    free[i - 1] = free[i];
    free[i] = longer;
  }
}

/* Appends where each of the free axes `used` stands in the result, which has them in ascending
   order from `first` on. */
static void append_places(kiln_integers *places, const kiln_integers *used, int first) {
  for (int i = 0; i < used->count; i++) {
    int place = first;
    for (int j = 0; j < used->count; j++) {
      place += used->items[j] < used->items[i];
    }
    kiln_integers_append(places, place);
  }
}

/* JAX writes attention's second product, and the gradient of weights, as the transpose of what it
   wants, and then transposes that. With the operands swapped, the two transposes cancel. */
static bool is_better_swapped(const hlo_node *node, const kiln_value *left, const roles *axes) {
  const hlo_value_list *results = &node->instruction->results;
  const hlo_instruction *user = results->count == 1 ? results->items[0]->last_user : NULL;
  if (user == NULL || strcmp(user->name, "transpose") != 0) return false;
  const hlo_attribute *attribute = hlo_find_attribute(user, "permutation", "permutation");
  if (attribute == NULL || !kiln_integers_contain(&axes->free, kiln_rank(left) - 1)) return false;
  kiln_tensor order = hlo_as_tensor(attribute);
  int64_t count = kiln_tensor_count(&order);
  return count > 0 &&
         kiln_tensor_element(&order, count - 1).integer == axes->batch.count + axes->free.count - 1;
}

static kiln_value *dot_general(kiln_builder *builder, hlo_node *node) {
  factors given = read_factors(builder, node);
  roles axes[] = {
      read_roles(node, given.left, "lhs_batching_dimensions", "lhs_contracting_dimensions"),
      read_roles(node, given.right, "rhs_batching_dimensions", "rhs_contracting_dimensions")};
  hlo_expect(axes[0].batch.count == axes[1].batch.count &&
                 axes[0].contracted.count == axes[1].contracted.count,
             "batching and contracting axes in pairs");
  int first_places[] = {axes[0].batch.count, axes[0].batch.count + axes[0].free.count};
  int left = is_better_swapped(node, given.left, &axes[0]) ? 1 : 0;
  int right = 1 - left;
  if (left == 1) given = (factors){given.right, given.left, given.dtype};
  choose_rows(given.left, &axes[left]);
  kiln_integers places = kiln_axis_range(0, axes[0].batch.count);
  append_places(&places, &axes[left].free, first_places[left]);
  append_places(&places, &axes[right].free, first_places[right]);
  kiln_value *product = multiply(builder, given, &axes[left], &axes[right]);
  return as_result(builder, node, hlo_place_axes(builder, product, &places));
}

static kiln_value *dot(kiln_builder *builder, hlo_node *node) {
  factors given = read_factors(builder, node);
  return as_result(builder, node, kiln_matmul(builder, given.left, given.right, given.dtype));
}

static kiln_value *einsum(kiln_builder *builder, hlo_node *node) {
  const char *equation = hlo_as_string(hlo_required(node, "einsum_config"));
  kiln_value_list operands = hlo_operand_range(node, 0, node->operands.count);
  /* The unary form writes its equation as if a scalar came first. */
  if (operands.count == 1 && equation[0] == ',') equation++;
  for (int i = 0; i < operands.count; i++) {
    operands.items[i] = kiln_cast(builder, operands.items[i], hlo_result_dtype(node, 0));
  }
  return kiln_einsum(builder, equation, operands.items, operands.count);
}

/* Convolutions */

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
  filter = in_order(builder, filter, &spatial, &inputs, &outputs);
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
static kiln_value *convolve_transposed(kiln_builder *builder, factors given,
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

static kiln_value *convolve(kiln_builder *builder, const hlo_node *node, factors given,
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
  factors given = read_factors(builder, node);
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
  return as_result(builder, node, product);
}

#define CONVOLUTION_AXES                                                                     \
  "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "     \
  "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension " \
  "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "  \
  "output_spatial_dimensions "
#define CONVOLUTION_STEPS "precision_config rhs_dilation window_reversal window_strides"

const hlo_op hlo_products_ops[] = {
    {"dot_general",
     dot_general,
     {"lhs_batching_dimensions lhs_contracting_dimensions precision_config "
      "rhs_batching_dimensions rhs_contracting_dimensions",
      "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count "
      "lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config "
      "rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions"}},
    {"dot", dot},
    {"einsum", einsum, {"einsum_config"}},
    {"unary_einsum", einsum, {"einsum_config"}},
    {"convolution", convolution, {CONVOLUTION_AXES "padding " CONVOLUTION_STEPS}},
    {"dynamic_conv",
     convolution,
     {CONVOLUTION_AXES "padding " CONVOLUTION_STEPS, CONVOLUTION_AXES CONVOLUTION_STEPS}},
    {NULL},
};
