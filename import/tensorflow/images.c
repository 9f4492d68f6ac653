/* Ops that move an image's pixels: blocks and resizing. */
#include "import/decompose/indexing.h"
#include "import/tensorflow/windows.h"

/* Blocks */

static const kiln_size *block_size(kiln_builder *builder, int64_t size) {
  if (size < 1 || size > INT32_MAX) {
    kiln_raise(KILN_INVALID_MODEL, "a block must have a positive size");
  }
  return kiln_fixed_size(builder, size);
}

/* Splits an axis as [.., count, block, ..]. */
static kiln_value *split_blocks(kiln_builder *builder, kiln_value *x, int axis,
                                const kiln_size *block) {
  const kiln_size *size = kiln_dimension(x, axis);
  kiln_shape parts = {2, {kiln_size_floor_divide(size, block), block}};
  kiln_require(builder, kiln_size_modulo(size, block), KILN_EQUALS, kiln_fixed_size(builder, 0),
               "what is left over by whole blocks");
  kiln_shape shape = kiln_shape_splice(&x->type.shape, axis, axis + 1, &parts);
  return kiln_reshape(builder, x, &shape);
}

/* Turns [N, rows, block, columns, block, C] into [N, rows, columns, block, block, C], and back. */
static const kiln_integers SWAP_MIDDLE = {6, {0, 1, 3, 2, 4, 5}};

static kiln_value *import_space_to_depth(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_image_input(call, 0);
  kiln_expect_rank(x, 4, "its input");
  const kiln_size *block = block_size(builder, tf_integer(call, "block_size", 0));
  x = split_blocks(builder, split_blocks(builder, x, 2, block), 1, block);
  x = kiln_transpose(builder, x, &SWAP_MIDDLE);
  return tf_image_output(call, kiln_merge_axes(builder, x, 3, SWAP_MIDDLE.count));
}

static kiln_value *import_depth_to_space(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_image_input(call, 0);
  kiln_expect_rank(x, 4, "its input");
  const kiln_size *block = block_size(builder, tf_integer(call, "block_size", 0));
  x = kiln_split_axis(builder, kiln_split_axis(builder, x, 3, block), 4, block);
  x = kiln_transpose(builder, x, &SWAP_MIDDLE);
  return tf_image_output(call, kiln_merge_axes(builder, kiln_merge_axes(builder, x, 3, 5), 1, 3));
}

/* Pads the spatial axes by the pairs in input 2 if `sign` is 1, and crops them if it is -1. */
static kiln_value *apply_margins(tf_call *call, kiln_value *x, int spatial_rank, int sign) {
  kiln_shape sides[2];
  tf_size_pairs(call, 2, spatial_rank, &sides[0], &sides[1]);
  for (int side = 0; side < KILN_COUNT_OF(sides); side++) {
    kiln_shape amounts = {0};
    for (int axis = 0; axis < kiln_rank(x); axis++) {
      bool is_spatial = axis >= 1 && axis <= spatial_rank;
      kiln_shape_append(&amounts, is_spatial ? kiln_size_times(sides[side].sizes[axis - 1], sign)
                                             : kiln_fixed_size(call->builder, 0));
    }
    sides[side] = amounts;
  }
  return kiln_pad_by(call->builder, x, &sides[0], &sides[1], KILN_PAD_CONSTANT, NULL);
}

static kiln_integers block_shape(tf_call *call) {
  kiln_integers blocks = tf_constant_integers(call, 1);
  kiln_axis(blocks.count, kiln_rank(tf_input(call, 0)));
  return blocks;
}

/* The position within a block leads the new batch axis, with the last spatial axis least. */
static kiln_value *import_space_to_batch(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_integers blocks = block_shape(call);
  kiln_value *x = apply_margins(call, tf_input(call, 0), blocks.count, 1);
  for (int axis = blocks.count; axis >= 1; axis--) {
    x = split_blocks(builder, x, axis, block_size(builder, blocks.items[axis - 1]));
    x = kiln_merge_axes(builder, kiln_move_axis(builder, x, axis + 1, 0), 0, 2);
  }
  return x;
}

static kiln_value *import_batch_to_space(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_integers blocks = block_shape(call);
  kiln_value *x = tf_input(call, 0);
  for (int axis = 1; axis <= blocks.count; axis++) {
    x = kiln_split_axis(builder, x, 0, block_size(builder, blocks.items[axis - 1]));
    x = kiln_merge_axes(builder, kiln_move_axis(builder, x, 0, axis + 1), axis, axis + 2);
  }
  return apply_margins(call, x, blocks.count, -1);
}

const tf_op tf_image_ops[] = {
    {"SpaceToDepth", import_space_to_depth},
    {"DepthToSpace", import_depth_to_space},
    {"SpaceToBatchND", import_space_to_batch},
    {"BatchToSpaceND", import_batch_to_space},
    {0},
};
