#include "graph/passes/space_to_depth.h"

#include "graph/permutation.h"

/* A shape with each spatial axis split in two, and the transpose that gathers the inner halves
   before the channel axis. */
typedef struct patch_axes {
  kiln_shape split;
  kiln_integers axes;
  kiln_shape deep;
} patch_axes;

static patch_axes describe_patches(const kiln_shape *wide, int first_axis, int channel_axis,
                                   const kiln_integers *patch) {
  patch_axes result = {.deep = *wide};
  for (int axis = 0; axis < wide->rank; axis++) {
    for (int i = 0; axis == channel_axis && i < patch->count; i++) {
      kiln_integers_append(&result.axes, first_axis + 2 * i + 1);
      result.deep.sizes[axis] = kiln_size_times(result.deep.sizes[axis], patch->items[i]);
    }
    kiln_integers_append(&result.axes, result.split.rank);
    if (axis < first_axis || axis >= first_axis + patch->count) {
      kiln_shape_append(&result.split, wide->sizes[axis]);
      continue;
    }
    int64_t length = patch->items[axis - first_axis];
    result.deep.sizes[axis] = kiln_size_floor_over(wide->sizes[axis], length);
    kiln_shape_append(&result.split, result.deep.sizes[axis]);
    kiln_shape_append(&result.split, kiln_size_constant(wide->sizes[axis]->pool, length));
  }
  return result;
}

kiln_value *kiln_space_to_depth(kiln_builder *builder, kiln_value *value, int first_axis,
                                int channel_axis, const kiln_integers *patch) {
  patch_axes way = describe_patches(&value->type.shape, first_axis, channel_axis, patch);
  value = kiln_transpose(builder, kiln_reshape(builder, value, &way.split), &way.axes);
  return kiln_reshape(builder, value, &way.deep);
}

kiln_value *kiln_depth_to_space(kiln_builder *builder, kiln_value *value,
                                const kiln_integers *patch) {
  kiln_shape wide = value->type.shape;
  int channels = wide.rank - 1;
  for (int i = 0; i < patch->count; i++) {
    wide.sizes[1 + i] = kiln_size_times(wide.sizes[1 + i], patch->items[i]);
    wide.sizes[channels] = kiln_size_floor_over(wide.sizes[channels], patch->items[i]);
  }
  patch_axes way = describe_patches(&wide, 1, channels, patch);
  kiln_shape gathered = kiln_permute_shape(&way.split, &way.axes);
  kiln_integers back = kiln_permutation_inverse(&way.axes);
  value = kiln_transpose(builder, kiln_reshape(builder, value, &gathered), &back);
  return kiln_reshape(builder, value, &wide);
}

bool kiln_may_rearrange_filters(const kiln_flags *flags) {
  return !flags->disable_constant_folding && flags->contractions != KILN_CONTRACTIONS_ONEDNN;
}
