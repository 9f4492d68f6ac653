#include "import/onnx/ops/window.h"

#include "base/integer.h"
#include "import/decompose/indexing.h"
#include "import/decompose/normalization.h"
#include "import/decompose/products.h"
#include "import/onnx/ops.h"

kiln_window_spec onnx_window(const onnx_node *node, kiln_integers sizes) {
  static const char *const paddings[] = {[KILN_PADDING_EXPLICIT] = "NOTSET",
                                         [KILN_PADDING_SAME_UPPER] = "SAME_UPPER",
                                         [KILN_PADDING_SAME_LOWER] = "SAME_LOWER",
                                         [KILN_PADDING_VALID] = "VALID",
                                         NULL};
  int rank = sizes.count;
  return (kiln_window_spec){.sizes = sizes,
                            .strides = onnx_integer_range(node, "strides", 0, rank, rank, 1),
                            .dilations = onnx_integer_range(node, "dilations", 0, rank, rank, 1),
                            .padding = onnx_choice(node, "auto_pad", paddings),
                            .before = onnx_integer_range(node, "pads", 0, rank, 2 * rank, 0),
                            .after = onnx_integer_range(node, "pads", rank, rank, 2 * rank, 0),
                            .rounds_up = onnx_flag(node, "ceil_mode")};
}

/* Convolutions */

kiln_window_spec onnx_filter_window(kiln_builder *builder, const onnx_node *node,
                                    const kiln_value *filter) {
  if (kiln_rank(filter) < 3) kiln_expect_rank(filter, 3, "the smallest filter");
  kiln_integers sizes = {0};
  for (int axis = 2; axis < kiln_rank(filter); axis++) {
    kiln_integers_append(&sizes, onnx_known_size(builder, node, kiln_dimension(filter, axis)));
  }
  kiln_integers stated = onnx_integer_range(node, "kernel_shape", 0, sizes.count, sizes.count, -1);
  for (int i = 0; i < sizes.count; i++) {
    if (stated.items[i] < 0 || stated.items[i] == sizes.items[i]) continue;
    kiln_raise(KILN_INVALID_MODEL, "the attribute \"kernel_shape\" does not fit a filter of %s",
               kiln_shape_text(kiln_scratch(builder), &filter->type.shape));
  }
  return onnx_window(node, sizes);
}

/* [O, I, spatial..] becomes [spatial.., I, O]. */
static kiln_value *filter_with_channels_last(kiln_builder *builder, kiln_value *filter) {
  kiln_integers axes = kiln_axis_range(2, kiln_rank(filter));
  kiln_integers_append(&axes, 1);
  kiln_integers_append(&axes, 0);
  return kiln_transpose(builder, filter, &axes);
}

static int group_count(const onnx_node *node) {
  return onnx_find_attribute(node, "group") == NULL ? 1 : onnx_count(node, "group");
}

static kiln_value *finish_convolution(kiln_builder *builder, kiln_value *sums, kiln_value *bias) {
  if (bias != NULL) kiln_expect_rank(bias, 1, "the bias");
  return kiln_to_channels_first(builder, kiln_add_optional(builder, sums, bias));
}

kiln_value *onnx_convolve(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                          kiln_value *filter, kiln_value *bias, kiln_dtype dtype) {
  kiln_window_spec window = onnx_filter_window(builder, node, filter);
  kiln_expect_rank(x, kiln_rank(filter), "the input, like its filter,");
  x = kiln_to_channels_last(builder, x);
  filter = filter_with_channels_last(builder, filter);
  return finish_convolution(
      builder, kiln_convolve(builder, x, filter, &window, group_count(node), dtype), bias);
}

static kiln_value *convolution(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  return onnx_convolve(builder, node, x, onnx_input(node, 1), onnx_optional_input(node, 2),
                       x->type.dtype);
}

/* [C, O / groups, spatial..] becomes [O, C / groups, spatial..]. */
static kiln_value *swap_filter_channels(kiln_builder *builder, kiln_value *filter, int groups) {
  if (groups == 1) return kiln_move_axis(builder, filter, 0, 1);
  filter = kiln_split_axis(builder, filter, 0, kiln_fixed_size(builder, groups));
  return kiln_merge_axes(builder, kiln_move_axis(builder, filter, 1, 2), 0, 2);
}

static kiln_value *transposed_convolution(kiln_builder *builder, onnx_node *node) {
  kiln_value *filter = onnx_input(node, 1);
  kiln_window_spec window = onnx_filter_window(builder, node, filter);
  int rank = window.sizes.count;
  kiln_integers extra = onnx_integer_range(node, "output_padding", 0, rank, rank, 0);
  /* It may list the batch and the channels too. */
  int listed = onnx_integers(node, "output_shape").count;
  int skipped = listed == rank + 2 ? 2 : 0;
  kiln_integers extents =
      onnx_integer_range(node, "output_shape", skipped, rank, skipped + rank, 0);
  kiln_shape sizes = kiln_shape_of_extents(kiln_builder_sizes(builder), rank, extents.items);
  kiln_value *x = kiln_to_channels_last(builder, onnx_input(node, 0));
  filter =
      filter_with_channels_last(builder, swap_filter_channels(builder, filter, group_count(node)));
  kiln_value *sums = kiln_convolve_transposed(builder, x, filter, &window, group_count(node),
                                              &extra, listed > 0 ? &sizes : NULL);
  return finish_convolution(builder, sums, onnx_optional_input(node, 2));
}

/* Pooling */

static kiln_window_spec pooling_window(const onnx_node *node) {
  return onnx_window(node, onnx_integers(node, "kernel_shape"));
}

static kiln_value *pool(kiln_builder *builder, const onnx_node *node, kiln_op combiner,
                        kiln_value *x) {
  kiln_window_spec window = pooling_window(node);
  x = kiln_to_channels_last(builder, x);
  return kiln_to_channels_first(builder, kiln_pool(builder, combiner, x, &window));
}

/* The same positions within each image, counted with the first spatial axis fastest. */
static kiln_value *column_major(kiln_builder *builder, kiln_value *positions,
                                const kiln_shape *shape) {
  kiln_value *result = kiln_index_constant(builder, 0);
  for (int axis = shape->rank - 1; axis >= 2; axis--) {
    kiln_value *size = kiln_size_value(builder, shape->sizes[axis], KILN_I64);
    kiln_value *coordinate = kiln_rem(builder, positions, size);
    result = kiln_add(builder, kiln_mul(builder, result, size), coordinate);
    positions = kiln_div(builder, positions, size);
  }
  kiln_value *images = positions;
  const kiln_size *area = kiln_shape_product(kiln_builder_sizes(builder), shape, 2, shape->rank);
  return kiln_add(builder, kiln_mul(builder, images, kiln_size_value(builder, area, KILN_I64)),
                  result);
}

/* The first position in all of `x`, row-major, that holds each window's maximum. */
static kiln_value *positions_of_maxima(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                                       kiln_value *maxima) {
  kiln_window_spec window = pooling_window(node);
  int rank = window.sizes.count;
  kiln_attributes placed =
      kiln_place_window(builder, &window, &kiln_to_channels_last(builder, x)->type.shape);
  kiln_value *is_inside = kiln_bool_constant(builder, true);
  kiln_value *coordinates[KILN_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    kiln_value *wanted = kiln_tap_coordinates(builder, &placed, axis);
    coordinates[axis] = kiln_clamp_index(builder, wanted, kiln_dimension(x, axis + 2));
    is_inside = kiln_and(builder, is_inside, kiln_equal(builder, wanted, coordinates[axis]));
  }
  kiln_value *numbers = kiln_iota(builder, KILN_I64, &kiln_flatten(builder, x)->type.shape, 0);
  numbers =
      kiln_gather(builder, kiln_reshape(builder, numbers, &x->type.shape), coordinates, rank, 2);
  kiln_value *taps = kiln_gather(builder, x, coordinates, rank, 2);
  kiln_integers tap_axes = kiln_axis_range(2 + rank, 2 + 2 * rank);
  kiln_value *is_maximum = kiln_equal(builder, taps, kiln_unsqueeze(builder, maxima, &tap_axes));
  is_maximum =
      kiln_and(builder, is_inside, kiln_or(builder, is_maximum, kiln_is_nan(builder, taps)));
  numbers = kiln_select(builder, is_maximum, numbers, kiln_index_constant(builder, INT64_MAX));
  return kiln_squeeze(builder, kiln_reduce(builder, KILN_OP_MIN, numbers, &tap_axes), &tap_axes);
}

static kiln_value *max_pool(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_value *maxima = pool(builder, node, KILN_OP_MAX, x);
  bool is_column_major = onnx_flag(node, "storage_order");
  if (node->output_count > 1) {
    kiln_value *positions = positions_of_maxima(builder, node, x, maxima);
    if (is_column_major) positions = column_major(builder, positions, &x->type.shape);
    onnx_set_output(node, 1, positions);
  }
  return maxima;
}

static kiln_value *average_pool(kiln_builder *builder, onnx_node *node) {
  kiln_window_spec window = pooling_window(node);
  kiln_value *x = kiln_to_channels_last(builder, onnx_input(node, 0));
  return kiln_to_channels_first(
      builder, kiln_average_pool(builder, x, &window, onnx_flag(node, "count_include_pad")));
}

static kiln_value *magnitude_to_power(kiln_builder *builder, const onnx_node *node) {
  kiln_value *magnitude = kiln_abs(builder, onnx_input(node, 0));
  return kiln_with_number(builder, KILN_OP_POW, magnitude, (double)onnx_integer(node, "p", 2));
}

static kiln_value *root(kiln_builder *builder, const onnx_node *node, kiln_value *sums) {
  return kiln_with_number(builder, KILN_OP_POW, sums, 1.0 / (double)onnx_integer(node, "p", 2));
}

static kiln_value *lp_pool(kiln_builder *builder, onnx_node *node) {
  return root(builder, node, pool(builder, node, KILN_OP_ADD, magnitude_to_power(builder, node)));
}

static kiln_integers spatial_axes(const onnx_node *node) {
  return kiln_axis_range(2, kiln_rank(onnx_input(node, 0)));
}

static kiln_value *global_average_pool(kiln_builder *builder, onnx_node *node) {
  kiln_integers axes = spatial_axes(node);
  return kiln_mean(builder, onnx_input(node, 0), &axes);
}

static kiln_value *global_max_pool(kiln_builder *builder, onnx_node *node) {
  kiln_integers axes = spatial_axes(node);
  return kiln_reduce(builder, KILN_OP_MAX, onnx_input(node, 0), &axes);
}

static kiln_value *global_lp_pool(kiln_builder *builder, onnx_node *node) {
  kiln_integers axes = spatial_axes(node);
  return root(builder, node,
              kiln_reduce(builder, KILN_OP_ADD, magnitude_to_power(builder, node), &axes));
}

/* Releases of ONNX disagree on what the indices address if a given shape is not the one that the
   window implies, so that is refused. */
static kiln_value *max_unpool(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_window_spec window = pooling_window(node);
  kiln_expect_rank(x, window.sizes.count + 2, "the input");
  kiln_shape shape = x->type.shape;
  for (int i = 0; i < window.sizes.count; i++) {
    const kiln_size *size =
        kiln_size_times(kiln_size_plus(shape.sizes[i + 2], -1), window.strides.items[i]);
    size = kiln_size_plus(size, window.sizes.items[i]);
    size = kiln_size_subtract(size, kiln_fixed_size(builder, window.before.items[i]));
    shape.sizes[i + 2] = kiln_size_subtract(size, kiln_fixed_size(builder, window.after.items[i]));
  }
  if (onnx_optional_input(node, 2) != NULL) {
    kiln_integers extents = onnx_known_integers(node, "output_shape", 2);
    for (int axis = 0; axis < shape.rank; axis++) {
      if (extents.items[axis] == onnx_known_size(builder, node, shape.sizes[axis])) continue;
      kiln_raise(KILN_UNSUPPORTED, "an output_shape other than %s is not supported",
                 kiln_shape_text(kiln_scratch(builder), &shape));
    }
  }
  kiln_value *zeros = kiln_flatten(builder, kiln_zeros(builder, x->type.dtype, &shape));
  kiln_value *indices = onnx_input(node, 1);
  return kiln_reshape(builder, kiln_scatter(builder, zeros, x, &indices, 1, 0, KILN_NO_OP), &shape);
}

/* Pads or crops one axis to `size`, after `before` zeros. */
static kiln_value *place_on_axis(kiln_builder *builder, kiln_value *value, int axis,
                                 const kiln_size *before, const kiln_size *size) {
  kiln_shape starts = kiln_zero_sizes(builder, kiln_rank(value));
  kiln_shape ends = starts;
  starts.sizes[axis] = before;
  ends.sizes[axis] = kiln_size_subtract(size, kiln_size_add(before, kiln_dimension(value, axis)));
  value = kiln_pad_by(builder, value, &starts, &ends, KILN_PAD_CONSTANT, NULL);
  kiln_shape shape = value->type.shape;
  shape.sizes[axis] = size;
  return kiln_reshape(builder, value, &shape);
}

/* The windows along one `axis` of an image are [A, taps, B, windows, C], and their sum is
   [A, B, size, C]. */
enum { TAP_AXIS = 1, WINDOW_AXIS = 3, POSITION_AXIS = 2 };

/* Taps that lie within one stride of each other cannot overlap, so `together` of them are laid out
   as one shifted image. */
static kiln_value *add_shifted_taps(kiln_builder *builder, kiln_value *columns,
                                    const kiln_attributes *placed, int axis, const kiln_size *size,
                                    int64_t together) {
  int64_t taps = placed->window.items[axis];
  kiln_value *sum = NULL;
  for (int64_t first = 0; first < taps; first += together) {
    kiln_value *part =
        kiln_slice_axis(builder, columns, TAP_AXIS, kiln_fixed_size(builder, first),
                        kiln_fixed_size(builder, kiln_smaller(together, taps - first)), 1);
    /* It becomes [A, B, windows, stride, C], and then [A, B, windows * stride, C]. */
    part = kiln_move_axis(builder, part, TAP_AXIS, WINDOW_AXIS);
    part = place_on_axis(builder, part, POSITION_AXIS + 1, kiln_fixed_size(builder, 0),
                         kiln_fixed_size(builder, placed->strides.items[axis]));
    part = kiln_merge_axes(builder, part, POSITION_AXIS, POSITION_AXIS + 2);
    const kiln_size *start =
        kiln_size_subtract(kiln_fixed_size(builder, first * placed->dilations.items[axis]),
                           placed->offsets.sizes[axis]);
    sum = kiln_add_optional(builder, place_on_axis(builder, part, POSITION_AXIS, start, size), sum);
  }
  return sum;
}

static kiln_value *scatter_taps(kiln_builder *builder, kiln_value *columns,
                                const kiln_attributes *placed, int axis, const kiln_size *size) {
  kiln_attributes line = {.window = {1, {placed->window.items[axis]}},
                          .strides = {1, {placed->strides.items[axis]}},
                          .dilations = {1, {placed->dilations.items[axis]}},
                          .offsets = {1, {placed->offsets.sizes[axis]}},
                          .shape = {1, {placed->shape.sizes[axis]}}};
  kiln_value *wanted = kiln_tap_coordinates(builder, &line, 0);
  kiln_value *places = kiln_clamp_index(builder, wanted, size);
  kiln_value *is_inside = kiln_insert_axis(builder, kiln_equal(builder, wanted, places), 2);
  columns = kiln_move_axis(builder, columns, TAP_AXIS, WINDOW_AXIS);
  columns = kiln_select(builder, is_inside, columns, kiln_number_like(builder, columns, 0));
  const kiln_size *const *sizes = columns->type.shape.sizes;
  kiln_shape shape = {4, {sizes[0], sizes[1], size, sizes[4]}};
  return kiln_scatter(builder, kiln_zeros(builder, columns->type.dtype, &shape), columns, &places,
                      1, POSITION_AXIS, KILN_OP_ADD);
}

/* Each shifted image costs a whole pass and a rounding, so they pay only if they are few and mostly
   filled. */
static kiln_value *overlap_and_add(kiln_builder *builder, kiln_value *columns,
                                   const kiln_attributes *placed, int axis, const kiln_size *size) {
  enum { MAX_SHIFTED_IMAGES = 16 };
  int64_t taps = placed->window.items[axis];
  int64_t stride = placed->strides.items[axis];
  int64_t together = placed->dilations.items[axis] == 1 ? kiln_smaller(stride, taps) : 1;
  if (taps > MAX_SHIFTED_IMAGES * together || stride > 2 * together) {
    return scatter_taps(builder, columns, placed, axis, size);
  }
  return add_shifted_taps(builder, columns, placed, axis, size, together);
}

/* Adds [N, C * taps, windows] back into the image that the windows were cut from. */
static kiln_value *columns_to_image(kiln_builder *builder, onnx_node *node) {
  kiln_size_pool *pool = kiln_builder_sizes(builder);
  kiln_value *columns = onnx_input(node, 0);
  kiln_expect_rank(columns, 3, "the input");
  kiln_window_spec window = onnx_window(node, onnx_known_integers(node, "block_shape", 2));
  int rank = window.sizes.count;
  kiln_shape taps = kiln_shape_of_extents(pool, rank, window.sizes.items);
  columns = kiln_split_axis(
      builder, columns, 1,
      kiln_size_floor_divide(kiln_dimension(columns, 1), kiln_shape_count(pool, &taps)));
  kiln_shape outer = {2, {kiln_dimension(columns, 0), kiln_dimension(columns, 1)}};
  kiln_shape image = kiln_value_as_shape(builder, onnx_sized_input(builder, node, 1), 0);
  kiln_shape channels_last = kiln_shape_splice(&outer, 1, 1, &image);
  kiln_attributes placed = kiln_place_window(builder, &window, &channels_last);
  for (int axis = 0; axis < rank; axis++) {
    const kiln_size *between = kiln_size_multiply(kiln_shape_product(pool, &taps, axis + 1, rank),
                                                  kiln_shape_product(pool, &image, 0, axis));
    kiln_shape parts = {
        5,
        {kiln_shape_count(pool, &outer), taps.sizes[axis], between, placed.shape.sizes[axis],
         kiln_shape_product(pool, &placed.shape, axis + 1, rank)}};
    columns = overlap_and_add(builder, kiln_reshape(builder, columns, &parts), &placed, axis,
                              image.sizes[axis]);
  }
  image = kiln_shape_splice(&image, 0, 0, &outer);
  return kiln_reshape(builder, columns, &image);
}

const onnx_op onnx_window_ops[] = {
    {"AveragePool", average_pool, ONNX_WIDENED},
    {"Col2Im", columns_to_image, ONNX_WIDENED},
    {"Conv", convolution},
    {"ConvTranspose", transposed_convolution},
    {"GlobalAveragePool", global_average_pool, ONNX_WIDENED},
    {"GlobalLpPool", global_lp_pool, ONNX_WIDENED},
    {"GlobalMaxPool", global_max_pool},
    {"LpPool", lp_pool, ONNX_WIDENED},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
    {NULL},
};
