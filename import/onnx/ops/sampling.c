#include "base/integer.h"
#include "import/decompose/elementwise.h"
#include "import/decompose/products.h"
#include "import/decompose/resize.h"
#include "import/onnx/ops.h"
#include "import/onnx/ops/window.h"

static kiln_value *size_like(kiln_builder *builder, const kiln_size *size, const kiln_value *like) {
  return kiln_size_value(builder, size, like->type.dtype);
}

/* The distance between the points of an axis that -1 and 1 stand for. */
static const kiln_size *grid_span(const onnx_node *node, const kiln_size *size) {
  return kiln_size_plus(size, onnx_flag(node, "align_corners") ? -1 : 0);
}

static kiln_sampling grid_sampling(const onnx_node *node) {
  static const char *const modes[] = {"linear", "bilinear", "nearest", "cubic", "bicubic", NULL};
  static const kiln_interpolation interpolations[] = {KILN_LINEAR, KILN_LINEAR, KILN_NEAREST,
                                                      KILN_CUBIC, KILN_CUBIC};
  static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
  kiln_pad_mode outsides[] = {
      KILN_PAD_CONSTANT, KILN_PAD_EDGE,
      onnx_flag(node, "align_corners") ? KILN_PAD_REFLECT : KILN_PAD_MIRROR};
  return (kiln_sampling){interpolations[onnx_choice(node, "mode", modes)],
                         outsides[onnx_choice(node, "padding_mode", paddings)], KILN_OP_ADD};
}

/* Samples [outer.., C, spatial..] at `coordinates`, one for each spatial axis, each of which is
   [outer.., positions..]. Gives [outer.., C, positions..]. */
static kiln_value *sample_channels(kiln_builder *builder, kiln_value *x, const kiln_sampling *how,
                                   const kiln_indices *coordinates) {
  /* From this many on, moving the channels last pays, since a pixel's are then loaded together. */
  enum { MANY_CHANNELS = 8 };
  int channel_axis = kiln_rank(x) - coordinates->count - 1;
  /* Moving them costs a pass over the image, which a few samples do not repay. */
  enum { MOST_PIXELS_FOR_EACH_SAMPLE = 16 };
  kiln_size_pool *pool = kiln_builder_sizes(builder);
  const kiln_shape *places = &coordinates->items[0]->type.shape;
  int64_t sample_count =
      kiln_size_guess(kiln_shape_product(pool, places, channel_axis, places->rank));
  int64_t pixels =
      kiln_size_guess(kiln_shape_product(pool, &x->type.shape, channel_axis + 1, kiln_rank(x)));
  bool moves_channels = kiln_dimension(x, channel_axis)->bounds.low >= MANY_CHANNELS &&
                        pixels / MOST_PIXELS_FOR_EACH_SAMPLE <= sample_count;
  int rank = kiln_rank(coordinates->items[0]) + !moves_channels;
  kiln_indices indices = {0};
  for (int axis = 0; axis < channel_axis + !moves_channels; axis++) {
    indices.items[indices.count++] =
        kiln_positions(builder, KILN_I64, kiln_dimension(x, axis), axis, rank);
  }
  for (int i = 0; i < coordinates->count; i++) {
    kiln_value *along = coordinates->items[i];
    indices.items[indices.count++] =
        moves_channels ? along : kiln_insert_axis(builder, along, channel_axis);
  }
  if (!moves_channels) return kiln_sample(builder, x, how, &indices, coordinates->count);
  x = kiln_move_axis(builder, x, channel_axis, kiln_rank(x) - 1);
  kiln_value *samples = kiln_sample(builder, x, how, &indices, coordinates->count);
  return kiln_move_axis(builder, samples, rank, channel_axis);
}

/* It rounds in the same steps as ONNX's reference, which decides the nearest pixel at a tie. */
static kiln_value *grid_coordinate(kiln_builder *builder, const onnx_node *node, kiln_value *unit,
                                   const kiln_size *size) {
  kiln_value *doubled = kiln_mul(builder, kiln_with_number(builder, KILN_OP_ADD, unit, 1),
                                 size_like(builder, grid_span(node, size), unit));
  if (!onnx_flag(node, "align_corners")) {
    doubled = kiln_with_number(builder, KILN_OP_SUB, doubled, 1);
  }
  return kiln_scale(builder, doubled, 0.5);
}

/* A grid's last axis lists coordinates from the last spatial axis to the first. */
static kiln_value *grid_sample(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_dtype dtype = x->type.dtype;
  if (!kiln_dtype_is(dtype, KILN_KIND_FLOAT)) x = kiln_cast(builder, x, KILN_F64);
  kiln_value *grid = kiln_cast(builder, onnx_input(node, 1), x->type.dtype);
  int rank = kiln_rank(x);
  if (rank < 3) kiln_raise(KILN_INVALID_MODEL, "the input has no spatial axis");
  kiln_expect_rank(grid, rank, "the grid");
  kiln_indices coordinates = {rank - 2};
  for (int i = 0; i < coordinates.count; i++) {
    kiln_value *unit =
        kiln_entry(builder, grid, rank - 1, coordinates.count - 1 - i, coordinates.count);
    coordinates.items[i] = grid_coordinate(builder, node, unit, kiln_dimension(x, 2 + i));
  }
  kiln_sampling how = grid_sampling(node);
  return kiln_narrow(builder, sample_channels(builder, x, &how, &coordinates), dtype);
}

static kiln_value *affine_grid(kiln_builder *builder, onnx_node *node) {
  kiln_value *theta = onnx_input(node, 0);
  kiln_expect_rank(theta, 3, "theta");
  kiln_shape shape = kiln_value_as_shape(builder, onnx_sized_input(builder, node, 1), 0);
  int spatial_rank = shape.rank - 2;
  if (spatial_rank < 1) kiln_raise(KILN_INVALID_MODEL, "the size lists no spatial axis");
  kiln_integers spatial = kiln_axis_range(1, 1 + spatial_rank);
  theta = kiln_unsqueeze(builder, kiln_cast(builder, theta, KILN_F64), &spatial);
  kiln_value *grid = kiln_entry(builder, theta, -1, spatial_rank, spatial_rank + 1);
  for (int i = 0; i < spatial_rank; i++) {
    const kiln_size *size = shape.sizes[2 + i];
    kiln_value *doubled =
        kiln_scale(builder, kiln_positions(builder, KILN_F64, size, 1 + i, shape.rank), 2);
    /* With aligned corners, a lone point lies at -1. */
    const kiln_size *span = kiln_size_max(grid_span(node, size), kiln_fixed_size(builder, 1));
    doubled = kiln_with_number(builder, KILN_OP_ADD, doubled, !onnx_flag(node, "align_corners"));
    kiln_value *unit = kiln_with_number(
        builder, KILN_OP_SUB, kiln_div(builder, doubled, size_like(builder, span, theta)), 1);
    kiln_value *column = kiln_entry(builder, theta, -1, spatial_rank - 1 - i, spatial_rank + 1);
    grid = kiln_add(builder, grid, kiln_mul(builder, unit, column));
  }
  return kiln_narrow(builder, grid, onnx_input(node, 0)->type.dtype);
}

/* Boxes */

/* One coordinate of each box, as [boxes, 1, 1]. */
static kiln_value *box_coordinate(kiln_builder *builder, const onnx_node *node, int column,
                                  int column_count) {
  kiln_value *boxes = onnx_input(node, 1);
  kiln_expect_rank(boxes, 2, "the regions");
  kiln_value *scaled = kiln_scale(builder, kiln_entry(builder, boxes, 1, column, column_count),
                                  onnx_real(node, "spatial_scale", 1));
  return kiln_along_axis(builder, scaled, 0, 3);
}

static kiln_value *pair_up(kiln_builder *builder, kiln_value *starts, kiln_value *lengths) {
  kiln_value *pair[] = {starts, kiln_broadcast(builder, lengths, &starts->type.shape)};
  return kiln_concat(builder, pair, KILN_COUNT_OF(pair), 2);
}

/* `axis` is 0 for rows and 1 for columns. */
typedef kiln_value *bin_maker(kiln_builder *builder, const onnx_node *node, int axis);

static kiln_value *pool_boxes(kiln_builder *builder, const onnx_node *node,
                              kiln_value *image_numbers, bin_maker *make_bins,
                              const kiln_attributes *attributes) {
  kiln_value *x = onnx_input(node, 0);
  kiln_expect_rank(x, 4, "the input");
  kiln_value *operands[] = {kiln_move_axis(builder, x, 1, 3),
                            kiln_cast(builder, image_numbers, KILN_I64),
                            make_bins(builder, node, 0), make_bins(builder, node, 1)};
  kiln_value *pooled =
      kiln_build(builder, KILN_OP_POOL_BOXES, operands, KILN_COUNT_OF(operands), attributes);
  return kiln_move_axis(builder, pooled, 3, 1);
}

/* A box of RoiAlign is (x1, y1, x2, y2). */
static kiln_value *aligned_bins(kiln_builder *builder, const onnx_node *node, int axis) {
  static const char *const alignments[] = {"half_pixel", "output_half_pixel", NULL};
  bool is_shifted =
      node->opset >= 16 && onnx_choice(node, "coordinate_transformation_mode", alignments) == 0;
  kiln_value *start = box_coordinate(builder, node, 1 - axis, 4);
  kiln_value *length = kiln_sub(builder, box_coordinate(builder, node, 3 - axis, 4), start);
  if (is_shifted) start = kiln_with_number(builder, KILN_OP_SUB, start, 0.5);
  if (!is_shifted) length = kiln_with_number(builder, KILN_OP_MAX, length, 1);
  const kiln_size *count =
      kiln_fixed_size(builder, onnx_integer(node, axis == 0 ? "output_height" : "output_width", 1));
  kiln_value *bin = kiln_exact_quotient(builder, length, size_like(builder, count, length));
  kiln_value *numbers = kiln_positions(builder, bin->type.dtype, count, 1, 3);
  return pair_up(builder, kiln_add(builder, start, kiln_mul(builder, numbers, bin)), bin);
}

static kiln_value *roi_align(kiln_builder *builder, onnx_node *node) {
  static const char *const modes[] = {"avg", "max", NULL};
  int64_t samples = kiln_larger(onnx_integer(node, "sampling_ratio", 0), 0);
  kiln_attributes attributes = {
      .combiner = onnx_choice(node, "mode", modes) == 0 ? KILN_OP_ADD : KILN_OP_MAX,
      .window = {2, {samples, samples}}};
  return pool_boxes(builder, node, kiln_flatten(builder, onnx_input(node, 2)), aligned_bins,
                    &attributes);
}

/* A box of MaxRoiPool is (image, x1, y1, x2, y2). Halves round away from 0. */
static kiln_value *whole_corner(kiln_builder *builder, const onnx_node *node, int column) {
  kiln_value *corner = box_coordinate(builder, node, column, 5);
  kiln_value *magnitude =
      kiln_floor(builder, kiln_with_number(builder, KILN_OP_ADD, kiln_abs(builder, corner), 0.5));
  return kiln_mul(builder, kiln_sign(builder, corner), magnitude);
}

static kiln_value *whole_bins(kiln_builder *builder, const onnx_node *node, int axis) {
  kiln_value *start = whole_corner(builder, node, 2 - axis);
  kiln_value *span =
      kiln_relu(builder, kiln_sub(builder, whole_corner(builder, node, 4 - axis), start));
  const kiln_size *count =
      kiln_fixed_size(builder, onnx_integer_range(node, "pooled_shape", axis, 1, 2, 1).items[0]);
  kiln_value *bin = kiln_exact_quotient(builder, kiln_with_number(builder, KILN_OP_ADD, span, 1),
                                        size_like(builder, count, span));
  kiln_value *numbers = kiln_positions(builder, bin->type.dtype, count, 1, 3);
  kiln_value *following = kiln_with_number(builder, KILN_OP_ADD, numbers, 1);
  kiln_value *first = kiln_floor(builder, kiln_mul(builder, numbers, bin));
  kiln_value *end = kiln_ceil(builder, kiln_mul(builder, following, bin));
  return pair_up(builder, kiln_add(builder, start, first), kiln_sub(builder, end, first));
}

static kiln_value *max_roi_pool(kiln_builder *builder, onnx_node *node) {
  kiln_value *image_numbers = kiln_entry(builder, onnx_input(node, 1), 1, 0, 5);
  return pool_boxes(builder, node, image_numbers, whole_bins,
                    &(kiln_attributes){.combiner = KILN_OP_MAX});
}

/* Samples the input as [N, offset groups, their channels, taps, results]. */
static kiln_value *deformed_columns(kiln_builder *builder, const onnx_node *node,
                                    const kiln_attributes *placed) {
  /* The coordinates have no channels, so their taps are where the samples' channels are. */
  enum { RANK = 4, TAP_AXIS = 2, CHANNEL_AXIS = 2 };
  kiln_value *x = onnx_input(node, 0);
  int spatial_rank = placed->window.count;
  const kiln_size *groups = kiln_fixed_size(builder, onnx_integer(node, "offset_group", 1));
  x = kiln_split_axis(builder, x, 1, groups);
  kiln_shape taps =
      kiln_shape_of_extents(kiln_builder_sizes(builder), spatial_rank, placed->window.items);
  kiln_shape grid = kiln_shape_splice(&taps, 0, 0, &placed->shape);
  kiln_shape shape = {
      RANK,
      {kiln_dimension(x, 0), groups, kiln_shape_count(kiln_builder_sizes(builder), &taps),
       kiln_shape_count(kiln_builder_sizes(builder), &placed->shape)}};
  kiln_shape by_axis = kiln_shape_splice(
      &shape, RANK - 1, RANK - 1, &(kiln_shape){1, {kiln_fixed_size(builder, spatial_rank)}});
  kiln_value *offsets = kiln_reshape(builder, onnx_input(node, 2), &by_axis);
  kiln_indices coordinates = {spatial_rank};
  for (int i = 0; i < spatial_rank; i++) {
    kiln_value *regular = kiln_broadcast(builder, kiln_tap_coordinates(builder, placed, i), &grid);
    regular = kiln_reshape(builder, regular,
                           &(kiln_shape){2, {shape.sizes[RANK - 1], shape.sizes[TAP_AXIS]}});
    regular = kiln_cast(builder, kiln_transpose_matrices(builder, regular), x->type.dtype);
    coordinates.items[i] =
        kiln_add(builder, regular, kiln_entry(builder, offsets, RANK - 1, i, spatial_rank));
  }
  kiln_sampling how = {KILN_LINEAR, KILN_PAD_CONSTANT, KILN_OP_ADD};
  kiln_value *columns = sample_channels(builder, x, &how, &coordinates);
  kiln_value *mask = onnx_optional_input(node, 4);
  if (mask == NULL) return columns;
  mask = kiln_insert_axis(builder, kiln_reshape(builder, mask, &shape), CHANNEL_AXIS);
  return kiln_mul(builder, columns, mask);
}

static kiln_value *deformable_convolution(kiln_builder *builder, onnx_node *node) {
  kiln_value *filter = onnx_input(node, 1);
  kiln_window_spec window = onnx_filter_window(builder, node, filter);
  kiln_value *x = onnx_input(node, 0);
  kiln_attributes placed =
      kiln_place_window(builder, &window, &kiln_to_channels_last(builder, x)->type.shape);
  const kiln_size *groups = kiln_fixed_size(builder, onnx_integer(node, "group", 1));
  kiln_value *columns = kiln_merge_axes(builder, deformed_columns(builder, node, &placed), 1, 4);
  kiln_value *rows =
      kiln_split_axis(builder, kiln_merge_axes(builder, filter, 1, kiln_rank(filter)), 0, groups);
  kiln_value *sums =
      kiln_dot(builder, rows, kiln_split_axis(builder, columns, 1, groups), x->type.dtype);
  kiln_shape shape = kiln_shape_splice(
      &placed.shape, 0, 0, &(kiln_shape){2, {kiln_dimension(x, 0), kiln_dimension(filter, 0)}});
  sums = kiln_reshape(builder, sums, &shape);
  kiln_value *bias = onnx_optional_input(node, 3);
  return bias == NULL ? sums
                      : kiln_add(builder, sums, kiln_along_axis(builder, bias, 1, shape.rank));
}

const onnx_op onnx_sampling_ops[] = {
    {"AffineGrid", affine_grid},
    {"DeformConv", deformable_convolution, ONNX_WIDENED},
    {"GridSample", grid_sample, ONNX_WIDENED},
    {"MaxRoiPool", max_roi_pool, ONNX_WIDENED},
    {"RoiAlign", roi_align, ONNX_WIDENED},
    {NULL},
};
