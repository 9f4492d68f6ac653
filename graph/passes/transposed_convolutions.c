/* Turns a transposed convolution into a plain one, which compiles and fuses.

   With stride s, result position q*s + r takes only the taps r, r + s, r + 2*s and so on, from the
   input positions q, q - 1, q - 2. So each r is a convolution with those taps in reverse. All run
   as one, with s times the output channels, which are then spread out in space. The filter must be
   a multiple of the stride: taps of zero would spread an infinity as NaN. */
#include "graph/passes/blocks.h"
#include "graph/passes/rewrite.h"

static kiln_value *rearrange_filter(kiln_builder *builder, kiln_value *filter,
                                    const kiln_integers *strides) {
  filter = kiln_space_to_depth(builder, filter, 0, kiln_rank(filter) - 1, strides);
  for (int axis = 0; axis < strides->count; axis++) {
    const kiln_size *taps = kiln_dimension(filter, axis);
    filter = kiln_slice_axis(builder, filter, axis, kiln_size_plus(taps, -1), taps, -1);
  }
  return filter;
}

static kiln_value *make_plain(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_TRANSPOSED_CONVOLUTION) return NULL;
  if (!kiln_is_plain_convolution(node, rewriter->optimizer->flags)) return NULL;
  kiln_builder *builder = rewriter->builder;
  const kiln_attributes *original = node->attributes;
  const kiln_integers *strides = &original->strides;
  kiln_attributes plain = *original;
  kiln_shape skipped = {0};
  for (int i = 0; i < strides->count; i++) {
    int64_t stride = strides->items[i];
    int64_t taps = kiln_literal(kiln_operand(node, 1))->extents[i];
    int64_t offset = original->offsets.sizes[i]->bounds.low;
    if (taps % stride != 0) return NULL;
    kiln_shape_append(&skipped, kiln_fixed_size(builder, offset % stride));
    plain.strides.items[i] = 1;
    plain.offsets.sizes[i] = kiln_fixed_size(builder, taps / stride - 1 - offset / stride);
    plain.shape.sizes[i] =
        kiln_size_ceil_over(kiln_size_add(original->shape.sizes[i], skipped.sizes[i]), stride);
  }
  kiln_value *operands[] = {kiln_operand(node, 0),
                            rearrange_filter(builder, kiln_operand(node, 1), strides)};
  kiln_value *deep =
      kiln_build(builder, KILN_OP_CONVOLUTION, operands, KILN_COUNT_OF(operands), &plain);
  kiln_value *result = kiln_depth_to_space(builder, deep, strides);
  for (int i = 0; i < strides->count; i++) {
    result = kiln_slice_axis(builder, result, 1 + i, skipped.sizes[i], original->shape.sizes[i], 1);
  }
  return result;
}

bool kiln_expand_transposed_convolutions(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){make_plain});
}
