/* Convolutions, pooling and patches. */
#include "import/tensorflow/windows.h"

#include "import/decompose/indexing.h"
#include "import/decompose/products.h"

bool tf_has_channels_first(const tf_call *call) {
  enum { FIRST_WITH_CHANNELS_FIRST = 3 };
  return tf_choice(call, "data_format", "NHWC NDHWC CHANNELS_LAST NCHW NCDHW CHANNELS_FIRST") >=
         FIRST_WITH_CHANNELS_FIRST;
}

kiln_value *tf_image_input(tf_call *call, int position) {
  kiln_value *image = tf_input(call, position);
  if (kiln_rank(image) < 3) {
    kiln_raise(KILN_INVALID_MODEL,
               "input %d needs batch, spatial and channel axes, but has rank %d", position,
               kiln_rank(image));
  }
  return tf_has_channels_first(call) ? kiln_to_channels_last(call->builder, image) : image;
}

kiln_value *tf_image_output(tf_call *call, kiln_value *image) {
  return tf_has_channels_first(call) ? kiln_to_channels_first(call->builder, image) : image;
}

static int first_spatial_axis(const tf_call *call) {
  return tf_has_channels_first(call) ? 2 : 1;
}

/* The spatial entries of a list that has one for each axis. An absent list means ones. */
static kiln_integers spatial_part(const tf_call *call, kiln_integers all, int rank) {
  if (all.count != 0 && all.count != rank) {
    kiln_raise(KILN_INVALID_MODEL, "a list of sizes or steps has %d entries for %d axes", all.count,
               rank);
  }
  kiln_integers spatial = {0};
  for (int axis = 0; axis < rank; axis++) {
    int64_t entry = all.count == 0 ? 1 : all.items[axis];
    if (axis >= first_spatial_axis(call) && spatial.count < rank - 2) {
      kiln_integers_append(&spatial, entry);
    } else if (entry != 1) {
      kiln_raise(KILN_UNSUPPORTED, "windows and steps along the batch or the channels");
    }
  }
  return spatial;
}

static kiln_integers spatial_attribute(const tf_call *call, const char *name, int rank) {
  return spatial_part(call, tf_integers(call, name), rank);
}

static kiln_window_spec window_of(const tf_call *call, kiln_integers sizes) {
  static const kiln_padding paddings[] = {KILN_PADDING_VALID, KILN_PADDING_SAME_UPPER,
                                          KILN_PADDING_EXPLICIT};
  int rank = sizes.count + 2;
  kiln_window_spec window = {sizes, spatial_attribute(call, "strides", rank),
                             spatial_attribute(call, "dilations", rank)};
  window.padding = paddings[tf_choice(call, "padding", "VALID SAME EXPLICIT")];
  kiln_integers pairs = tf_integers(call, "explicit_paddings");
  int needed = window.padding == KILN_PADDING_EXPLICIT ? 2 * rank : 0;
  if (pairs.count != needed) {
    kiln_raise(KILN_INVALID_MODEL, "\"explicit_paddings\" has %d entries instead of %d",
               pairs.count, needed);
  }
  for (int i = 2 * first_spatial_axis(call); i < pairs.count && window.after.count < sizes.count;
       i++) {
    kiln_integers_append(i % 2 == 0 ? &window.before : &window.after, pairs.items[i]);
  }
  return window;
}

/* Convolutions */

static int64_t static_size(const kiln_value *value, int axis) {
  int64_t size;
  if (kiln_size_is_constant(kiln_dimension(value, axis), &size)) return size;
  kiln_raise(KILN_UNSUPPORTED, "the shape of the filter must be known before the model runs");
}

/* The filter is [spatial.., in, out]. */
static kiln_window_spec filter_window(tf_call *call, const kiln_value *image,
                                      const kiln_value *filter) {
  kiln_expect_rank(filter, kiln_rank(image), "the filter");
  kiln_integers sizes = {0};
  for (int axis = 0; axis < kiln_rank(filter) - 2; axis++) {
    kiln_integers_append(&sizes, static_size(filter, axis));
  }
  return window_of(call, sizes);
}

static kiln_value *convolve(tf_call *call, kiln_value *image, kiln_value *filter, int64_t groups) {
  kiln_window_spec window = filter_window(call, image, filter);
  return tf_image_output(
      call, kiln_convolve(call->builder, image, filter, &window, groups, image->type.dtype));
}

/* An image with more channels than its filter takes is convolved in groups. */
static kiln_value *import_convolution(tf_call *call) {
  kiln_value *image = tf_image_input(call, 0);
  kiln_value *filter = tf_input(call, 1);
  int64_t per_group = static_size(filter, kiln_axis(-2, kiln_rank(filter)));
  int64_t channels = per_group;
  kiln_size_is_constant(kiln_dimension(image, kiln_rank(image) - 1), &channels);
  int64_t groups = channels > per_group && per_group > 0 ? channels / per_group : 1;
  int64_t stated = tf_integer(call, "groups", 1);
  return convolve(call, image, filter, stated == 1 ? groups : stated);
}

/* Conv may have any number of batch axes, which become one and are then restored. */
static kiln_value *import_batched_convolution(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *image = tf_input(call, 0);
  int batch_rank = kiln_axis(tf_integer(call, "batch_dims", 1), kiln_rank(image));
  kiln_shape batch = image->type.shape;
  batch.rank = batch_rank;
  call->inputs.items[0] = (tf_value){TF_TENSOR, kiln_merge_axes(builder, image, 0, batch_rank)};
  kiln_value *result = import_convolution(call);
  kiln_shape shape = kiln_shape_splice(&result->type.shape, 0, 1, &batch);
  return kiln_reshape(builder, result, &shape);
}

static kiln_value *import_depthwise(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *filter = tf_input(call, 1);
  kiln_expect_rank(filter, 4, "the filter");
  kiln_value *grouped = kiln_insert_axis(builder, kiln_merge_axes(builder, filter, 2, 4), 2);
  return convolve(call, tf_image_input(call, 0), grouped, static_size(filter, 2));
}

/* The gradient of a convolution, whose input had the shape that the first input gives. */
static kiln_value *import_transposed(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *image = tf_image_input(call, 2);
  kiln_value *filter = tf_input(call, 1);
  kiln_window_spec window = filter_window(call, image, filter);
  kiln_shape given = tf_sizes(call, 0, 0);
  kiln_shape result = image->type.shape;
  kiln_expect_rank(image, given.rank, "its input");
  int channel_axis = tf_has_channels_first(call) ? 1 : given.rank - 1;
  kiln_require(builder, given.sizes[channel_axis], KILN_EQUALS,
               kiln_dimension(filter, given.rank - 2), "channels of the result and the filter");
  kiln_shape spatial = {0};
  for (int i = 0; i < window.sizes.count; i++) {
    result.sizes[i + 1] = given.sizes[first_spatial_axis(call) + i];
    kiln_shape_append(&spatial, result.sizes[i + 1]);
  }
  kiln_attributes attributes = kiln_place_window(builder, &window, &result);
  for (int i = 0; i < spatial.rank; i++) {
    kiln_require(builder, attributes.shape.sizes[i], KILN_EQUALS, kiln_dimension(image, i + 1),
                 "the number of windows and the input's size");
  }
  attributes.window = (kiln_integers){0};
  attributes.shape = spatial;
  attributes.groups = 1;
  attributes.dtype = image->type.dtype;
  kiln_value *operands[] = {image, kiln_transpose_matrices(builder, filter)};
  return tf_image_output(call, kiln_build(builder, KILN_OP_TRANSPOSED_CONVOLUTION, operands,
                                          KILN_COUNT_OF(operands), &attributes));
}

/* Pooling */

static kiln_window_spec pooling_window(tf_call *call, int rank) {
  if (call->inputs.count == 1) return window_of(call, spatial_attribute(call, "ksize", rank));
  kiln_window_spec window =
      window_of(call, spatial_part(call, tf_constant_integers(call, 1), rank));
  window.strides = spatial_part(call, tf_constant_integers(call, 2), rank);
  return window;
}

static kiln_value *import_max_pool(tf_call *call) {
  kiln_value *image = tf_image_input(call, 0);
  kiln_window_spec window = pooling_window(call, kiln_rank(image));
  return tf_image_output(call, kiln_pool(call->builder, KILN_OP_MAX, image, &window));
}

static kiln_value *import_average_pool(tf_call *call) {
  kiln_value *image = tf_image_input(call, 0);
  kiln_window_spec window = pooling_window(call, kiln_rank(image));
  return tf_image_output(call, kiln_average_pool(call->builder, image, &window, false));
}

/* Each window's elements become the channels of one position. */
static kiln_value *import_patches(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *image = tf_image_input(call, 0);
  int rank = kiln_rank(image);
  kiln_window_spec window = window_of(call, spatial_attribute(call, "ksizes", rank));
  window.dilations = spatial_attribute(call, "rates", rank);
  kiln_attributes placed = kiln_place_window(builder, &window, &image->type.shape);
  kiln_value *coordinates[KILN_MAX_RANK];
  kiln_value *is_inside = kiln_bool_constant(builder, true);
  for (int i = 0; i < rank - 2; i++) {
    kiln_value *wanted = kiln_tap_coordinates(builder, &placed, i);
    coordinates[i] = kiln_clamp_index(builder, wanted, kiln_dimension(image, i + 1));
    is_inside = kiln_and(builder, is_inside, kiln_equal(builder, wanted, coordinates[i]));
  }
  kiln_value *taps = kiln_gather(builder, image, coordinates, rank - 2, 1);
  if (window.padding != KILN_PADDING_VALID) {
    is_inside = kiln_insert_axis(builder, is_inside, kiln_rank(is_inside));
    taps = kiln_select(builder, is_inside, taps, kiln_number_like(builder, image, 0));
  }
  return kiln_merge_axes(builder, taps, rank - 1, kiln_rank(taps));
}

const tf_op tf_window_ops[] = {
    {"Conv", import_batched_convolution},
    {"Conv2D", import_convolution},
    {"Conv3D", import_convolution},
    {"DepthwiseConv2dNative", import_depthwise},
    {"Conv2DBackpropInput", import_transposed},
    {"Conv3DBackpropInputV2", import_transposed},
    {"MaxPool", import_max_pool},
    {"MaxPoolV2", import_max_pool},
    {"MaxPool3D", import_max_pool},
    {"AvgPool", import_average_pool, .widens = true},
    {"AvgPool3D", import_average_pool, .widens = true},
    {"ExtractImagePatches", import_patches},
    {"ExtractVolumePatches", import_patches},
    {0},
};
