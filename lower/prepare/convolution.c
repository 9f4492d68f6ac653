/* The forms that only a convolution takes. */
#include "graph/permutation.h"
#include "graph/primitives.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/graph_queries.h"
#include "lower/strategy/winograd_nodes.h"

enum { FEW_CHANNELS = 4, FEWEST_SPREAD_CHANNELS = 16 };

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
static kiln_value *pad_convolution(kiln_builder *builder, const kiln_node *convolution) {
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
  return kiln_build(builder, KILN_OP_CONVOLUTION, operands, 2, &attributes);
}

static bool has_too_few_columns(const kiln_node *convolution, const kiln_target *target) {
  const kiln_attributes *attributes = convolution->attributes;
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  int last = attributes->shape.rank - 1;
  if (filter == NULL || filter->dtype != KILN_F32 || attributes->groups != 1 || last < 0)
    return false;
  int64_t lanes = target->vector_bytes / (int64_t)sizeof(float);
  int64_t columns = filter->extents[filter->rank - 1];
  return attributes->strides.items[last] == 1 && filter->extents[last] > 1 &&
         filter->extents[last] <= KILN_MAX_UNROLLED_TAPS && 2 * columns <= lanes &&
         filter->extents[filter->rank - 2] >= FEWEST_SPREAD_CHANNELS;
}

/* [.., taps, channels, columns] as [.., 1, channels, taps * columns]. */
static kiln_value *taps_as_columns(kiln_builder *builder, const kiln_tensor *filter) {
  int axis = filter->rank - 3;
  int last = filter->rank - 1;
  kiln_tensor spread = *filter;
  spread.extents[last] *= spread.extents[axis];
  spread.extents[axis] = 1;
  spread = kiln_blank_constant(builder, &spread);
  kiln_tensor as_filter = spread;
  memcpy(as_filter.extents, filter->extents, sizeof as_filter.extents);
  as_filter.strides[axis] = filter->extents[last];
  kiln_tensor_copy(filter, &as_filter);
  return kiln_constant(builder, &spread);
}

/* A few result channels would leave most of a vector idle. So each tap along the last axis gets
   columns of its own, and those are added up afterwards, each shifted to its place. */
static kiln_value *spread_taps(kiln_builder *builder, const kiln_node *convolution,
                               const kiln_preparation *setting) {
  const kiln_tensor *filter = kiln_literal(kiln_operand(convolution, 1));
  kiln_attributes attributes = *convolution->attributes;
  int last = attributes.shape.rank - 1;
  const kiln_size *width = attributes.shape.sizes[last];
  attributes.shape.sizes[last] = kiln_window_reach(convolution, last);
  kiln_value *operands[] = {kiln_operand(convolution, 0), taps_as_columns(builder, filter)};
  kiln_value *parts = kiln_build(builder, KILN_OP_CONVOLUTION, operands, 2, &attributes);
  kiln_value *padded = kiln_prepare_contraction(builder, parts->node, setting);
  if (padded != NULL) parts = padded;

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

kiln_value *kiln_prepare_convolution(kiln_builder *builder, const kiln_node *convolution,
                                     const kiln_preparation *setting) {
  if (has_too_few_columns(convolution, setting->target))
    return spread_taps(builder, convolution, setting);
  kiln_value *transformed = setting->flags->winograd
                                ? kiln_rewrite_as_winograd(builder, convolution, setting->target,
                                                           setting->flags->fast_math)
                                : NULL;
  if (transformed != NULL || kiln_windows_stay_inside(convolution)) return transformed;
  return pad_convolution(builder, convolution);
}
