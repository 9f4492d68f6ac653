/* Space to depth: a strided convolution of few channels becomes one of stride 1 over patches of the
   input, with longer runs of channels. Its filter gains taps of zero, so an infinity in the input
   may poison more of the result. */
#include "base/integer.h"
#include "graph/passes/rewrite.h"
#include "graph/passes/space_to_depth.h"

enum { MAX_STEM_CHANNELS = 4, MAX_STEM_STRIDE = 4 };

/* Puts `before[i]` zeros ahead of each spatial axis, and enough behind to fill the last patch. */
static kiln_value *pad_to_patches(kiln_builder *builder, kiln_value *value, int first_axis,
                                  const int64_t *before, const kiln_integers *patch) {
  kiln_shape shape = value->type.shape;
  int64_t offsets[KILN_MAX_RANK] = {0};
  for (int i = 0; i < patch->count; i++) {
    const kiln_size **size = &shape.sizes[first_axis + i];
    offsets[first_axis + i] = before[i];
    *size = kiln_size_ceil_over(kiln_size_plus(*size, before[i]), patch->items[i]);
    *size = kiln_size_times(*size, patch->items[i]);
  }
  kiln_shape starts = kiln_shape_of_extents(kiln_builder_sizes(builder), shape.rank, offsets);
  return kiln_pad(builder, value, kiln_number_like(builder, value, 0), &starts, &shape);
}

static bool is_stem(const kiln_node *node) {
  const kiln_integers *strides = &node->attributes->strides;
  const kiln_tensor *filter = kiln_literal(kiln_operand(node, 1));
  for (int i = 0; i < strides->count; i++) {
    int64_t stride = strides->items[i];
    if (stride == 1 || stride > MAX_STEM_STRIDE || stride >= filter->extents[i]) return false;
  }
  return filter->extents[strides->count] <= MAX_STEM_CHANNELS;
}

/* It has a constant filter, one group, no dilation and constant offsets. */
static bool is_plain(const kiln_node *node) {
  const kiln_attributes *attributes = node->attributes;
  const kiln_tensor *filter = kiln_literal(kiln_operand(node, 1));
  if (filter == NULL || kiln_tensor_count(filter) == 0) return false;
  for (int i = 0; i < attributes->dilations.count; i++) {
    kiln_bounds offset = attributes->offsets.sizes[i]->bounds;
    if (attributes->dilations.items[i] != 1 || offset.low != offset.high) return false;
    if (offset.low < 0 || offset.low >= filter->extents[i]) return false;
  }
  return attributes->groups == 1 && attributes->strides.count <= KILN_MAX_PATCH_AXES;
}

static kiln_value *unstride_stem(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_CONVOLUTION || kiln_operand(node, 1)->type.dtype != KILN_F32) return NULL;
  if (!kiln_may_rearrange_filters(rewriter->optimizer->flags)) return NULL;
  if (!is_plain(node) || !is_stem(node)) return NULL;
  kiln_builder *builder = rewriter->builder;
  const kiln_integers *strides = &node->attributes->strides;
  kiln_attributes unstrided = *node->attributes;
  const int64_t none[KILN_MAX_RANK] = {0};
  int64_t leading_taps[KILN_MAX_RANK] = {0};
  for (int i = 0; i < strides->count; i++) {
    int64_t offset = unstrided.offsets.sizes[i]->bounds.low;
    leading_taps[i] = kiln_round_up(offset, strides->items[i]) - offset;
    unstrided.offsets.sizes[i] =
        kiln_fixed_size(builder, kiln_ceil_divide(offset, strides->items[i]));
    unstrided.strides.items[i] = 1;
  }
  kiln_value *input = pad_to_patches(builder, kiln_operand(node, 0), 1, none, strides);
  kiln_value *filter = pad_to_patches(builder, kiln_operand(node, 1), 0, leading_taps, strides);
  kiln_value *operands[] = {kiln_space_to_depth(builder, input, 1, 1 + strides->count, strides),
                            kiln_space_to_depth(builder, filter, 0, strides->count, strides)};
  return kiln_rebuild(rewriter, node, operands, &unstrided);
}

bool kiln_unstride_stems(kiln_optimizer *optimizer) {
  if (!optimizer->flags->space_to_depth) return false;
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){unstride_stem});
}
