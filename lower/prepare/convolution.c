/* The forms that only a convolution takes. */
#include "graph/permutation.h"
#include "graph/primitives.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/graph_queries.h"
#include "lower/strategy/winograd_nodes.h"

enum { FEW_CHANNELS = 4, FEWEST_INPUT_CHANNELS = 16 };

/* Transposing a few channels to the end takes scalar moves, while a tile reads them from anywhere.
   So such an image is padded in the layout that it has. */
static kiln_value *pad_before_transposing(kiln_builder *builder, const kiln_node *pad) {
  const kiln_node *transpose = kiln_operand(pad, 0)->node;
  const kiln_integers *axes = &transpose->attributes->axes;
  kiln_integers back = kiln_permutation_inverse(axes);
  kiln_shape offsets = kiln_permute_shape(&pad->attributes->offsets, &back);
  kiln_shape shape = kiln_permute_shape(&pad->attributes->shape, &back);
  kiln_value *padded =
      kiln_pad(builder, kiln_operand(transpose, 0), kiln_operand(pad, 1), &offsets, &shape);
  return kiln_transpose(builder, padded, axes);
}

/* With its padding written out, every address in a convolution's inner loops is affine. */
kiln_node *kiln_pad_convolution(kiln_builder *builder, const kiln_node *convolution) {
  kiln_attributes attributes;
  kiln_value *input = kiln_operand(convolution, 0);
  kiln_value *zero = kiln_number_like(builder, input, 0);
  kiln_value *padded = kiln_write_out_padding(builder, convolution, input, zero, &attributes);
  bool has_few_channels = kiln_dimension(input, kiln_rank(input) - 1)->bounds.high <= FEW_CHANNELS;
  if (has_few_channels && input->node->op == KILN_OP_TRANSPOSE && padded != input &&
      input->type.dtype == KILN_F32) {
    padded = pad_before_transposing(builder, padded->node);
  }
  kiln_value *operands[] = {padded, kiln_operand(convolution, 1)};
  return kiln_build(builder, KILN_OP_CONVOLUTION, operands, 2, &attributes)->node;
}

static bool has_too_few_columns(const kiln_node *convolution, const kiln_target *target) {
  const kiln_attributes *attributes = convolution->attributes;
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  int last = attributes->shape.rank - 1;
  if (filter == NULL || filter->dtype != KILN_F32 || attributes->groups != 1 || last < 0)
    return false;
  int64_t lanes = kiln_float_lanes(target);
  int64_t columns = filter->extents[filter->rank - 1];
  return attributes->strides.items[last] == 1 && filter->extents[last] > 1 &&
         filter->extents[last] <= KILN_MAX_UNROLLED_TAPS && 2 * columns <= lanes &&
         filter->extents[filter->rank - 2] >= FEWEST_INPUT_CHANNELS;
}

/* [.., taps, channels, columns] as [.., 1, channels, taps * columns]. */
static kiln_value *taps_as_columns(kiln_builder *builder, const kiln_tensor *filter) {
  int axis = filter->rank - 3;
  int last = filter->rank - 1;
  kiln_tensor widened = *filter;
  widened.extents[last] *= widened.extents[axis];
  widened.extents[axis] = 1;
  widened = kiln_blank_constant(builder, &widened);
  kiln_tensor as_filter = widened;
  memcpy(as_filter.extents, filter->extents, sizeof as_filter.extents);
  as_filter.strides[axis] = filter->extents[last];
  kiln_tensor_copy(filter, &as_filter);
  return kiln_constant(builder, &widened);
}

/* A few result channels would leave most of a vector idle. So each tap along the last axis gets
   columns of its own, and those are added up afterwards, each shifted to its place. */
static kiln_value *convolve_taps_as_columns(kiln_builder *builder, const kiln_node *convolution,
                                            const kiln_preparation *setting) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  kiln_attributes attributes = *convolution->attributes;
  int last = attributes.shape.rank - 1;
  const kiln_size *width = attributes.shape.sizes[last];
  attributes.shape.sizes[last] = kiln_window_reach(convolution, last);
  kiln_value *operands[] = {kiln_operand(convolution, 0), taps_as_columns(builder, filter)};
  kiln_value *parts = kiln_build(builder, KILN_OP_CONVOLUTION, operands, 2, &attributes);
  parts = kiln_prepare_contraction(builder, parts->node, setting);

  int64_t columns = filter->extents[filter->rank - 1];
  kiln_value *sum = NULL;
  for (int64_t tap = 0; tap < filter->extents[last]; tap++) {
    const kiln_size *shift = kiln_fixed_size(builder, tap * attributes.dilations.items[last]);
    kiln_value *part = kiln_slice_axis(builder, parts, 1 + last, shift, width, 1);
    part = kiln_slice_axis(builder, part, 2 + last, kiln_fixed_size(builder, tap * columns),
                           kiln_fixed_size(builder, columns), 1);
    sum = sum == NULL ? part : kiln_add(builder, sum, part);
  }
  return sum;
}

/* NULL unless one of Winograd's forms is quicker, and keeps the numerical contract. */
static kiln_value *transform(kiln_builder *builder, const kiln_node *convolution,
                             const kiln_contraction_plan *direct, const kiln_preparation *setting) {
  kiln_winograd_plan form = kiln_choose_winograd(convolution, direct, setting->target);
  if (form.kind.outputs == 0) return NULL;
  bool is_checked = form.transformed == KILN_F32 && !setting->flags->fast_math;
  if (is_checked && kiln_is_exact_filter(direct->weights)) return NULL;

  kiln_value *result = kiln_build_winograd(builder, convolution, &form, is_checked);
  const kiln_node *dot = kiln_operand(result->node, KILN_WINOGRAD_PRODUCTS)->node;
  kiln_contraction_plan plan = {direct->choices, direct->weights, .winograd = form.kind,
                                .is_by_tile_rows = form.is_by_rows};
  kiln_plan_transformed_dot(dot, &plan, setting->target);
  kiln_keep_plan(setting->plans, dot, &plan);
  return result;
}

kiln_value *kiln_reform_convolution(kiln_builder *builder, const kiln_node *convolution,
                                    const kiln_contraction_plan *direct,
                                    const kiln_preparation *setting) {
  if (!direct->is_pruned && has_too_few_columns(convolution, setting->target)) {
    return convolve_taps_as_columns(builder, convolution, setting);
  }
  return setting->flags->winograd ? transform(builder, convolution, direct, setting) : NULL;
}
