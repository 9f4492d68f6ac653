#include "graph/passes/space_to_depth.h"

#include "graph/permutation.h"

/* A shape with each spatial axis split in two, and the transpose that gathers the inner halves
   before the channel axis. */
typedef struct blocking {
  kiln_shape split;
  kiln_integers axes;
  kiln_shape deep;
} blocking;

static blocking describe_blocking(const kiln_shape *wide, int first_axis, int channel_axis,
                                  const kiln_integers *blocks) {
  blocking result = {.deep = *wide};
  for (int axis = 0; axis < wide->rank; axis++) {
    for (int i = 0; axis == channel_axis && i < blocks->count; i++) {
      kiln_integers_append(&result.axes, first_axis + 2 * i + 1);
      result.deep.sizes[axis] = kiln_size_times(result.deep.sizes[axis], blocks->items[i]);
    }
    kiln_integers_append(&result.axes, result.split.rank);
    if (axis < first_axis || axis >= first_axis + blocks->count) {
      kiln_shape_append(&result.split, wide->sizes[axis]);
      continue;
    }
    int64_t block = blocks->items[axis - first_axis];
    result.deep.sizes[axis] = kiln_size_floor_over(wide->sizes[axis], block);
    kiln_shape_append(&result.split, result.deep.sizes[axis]);
    kiln_shape_append(&result.split, kiln_size_constant(wide->sizes[axis]->pool, block));
  }
  return result;
}

kiln_value *kiln_space_to_depth(kiln_builder *builder, kiln_value *value, int first_axis,
                                int channel_axis, const kiln_integers *blocks) {
  blocking way = describe_blocking(&value->type.shape, first_axis, channel_axis, blocks);
  value = kiln_transpose(builder, kiln_reshape(builder, value, &way.split), &way.axes);
  return kiln_reshape(builder, value, &way.deep);
}

kiln_value *kiln_depth_to_space(kiln_builder *builder, kiln_value *value,
                                const kiln_integers *blocks) {
  kiln_shape wide = value->type.shape;
  int channels = wide.rank - 1;
  for (int i = 0; i < blocks->count; i++) {
    wide.sizes[1 + i] = kiln_size_times(wide.sizes[1 + i], blocks->items[i]);
    wide.sizes[channels] = kiln_size_floor_over(wide.sizes[channels], blocks->items[i]);
  }
  blocking way = describe_blocking(&wide, 1, channels, blocks);
  kiln_shape gathered = kiln_permute_shape(&way.split, &way.axes);
  kiln_integers back = kiln_permutation_inverse(&way.axes);
  value = kiln_transpose(builder, kiln_reshape(builder, value, &gathered), &back);
  return kiln_reshape(builder, value, &wide);
}

bool kiln_is_plain_convolution(const kiln_node *node, const kiln_value *weights,
                               const kiln_flags *flags) {
  const kiln_attributes *attributes = node->attributes;
  const kiln_tensor *filter = kiln_literal(weights);
  if (flags->disable_constant_folding || flags->contractions == KILN_CONTRACTIONS_ONEDNN) {
    return false;
  }
  if (filter == NULL || kiln_tensor_count(filter) == 0) return false;
  for (int i = 0; i < attributes->dilations.count; i++) {
    kiln_bounds offset = attributes->offsets.sizes[i]->bounds;
    if (attributes->dilations.items[i] != 1 || offset.low != offset.high) return false;
    if (offset.low < 0 || offset.low >= filter->extents[i]) return false;
  }
  return attributes->groups == 1 && attributes->strides.count <= KILN_MAX_BLOCKED_AXES;
}
