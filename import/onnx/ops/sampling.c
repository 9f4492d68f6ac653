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

/* A grid's last axis lists coordinates from the last spatial axis to the first. */
static kiln_value *grid_sample(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_dtype dtype = x->type.dtype;
  if (!kiln_dtype_is(dtype, KILN_KIND_FLOAT)) x = kiln_cast(builder, x, KILN_F64);
  kiln_value *grid = kiln_cast(builder, onnx_input(node, 1), x->type.dtype);
  int rank = kiln_rank(x);
  kiln_expect_rank(grid, rank, "the grid");
  grid = kiln_insert_axis(builder, grid, 1);
  kiln_indices indices = {rank};
  for (int axis = 0; axis < rank; axis++) {
    const kiln_size *size = kiln_dimension(x, axis);
    if (axis < 2) {
      indices.items[axis] = kiln_positions(builder, KILN_I64, size, axis, rank);
      continue;
    }
    kiln_value *unit = kiln_entry(builder, grid, rank, rank - 1 - axis, rank - 2);
    kiln_value *spanned = kiln_mul(builder, unit, size_like(builder, grid_span(node, size), x));
    kiln_value *doubled =
        kiln_add(builder, spanned, size_like(builder, kiln_size_plus(size, -1), x));
    indices.items[axis] = kiln_scale(builder, doubled, 0.5);
  }
  kiln_sampling how = grid_sampling(node);
  return kiln_narrow(builder, kiln_sample(builder, x, &how, &indices, rank - 2), dtype);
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

/* Both ops on regions work on [regions, channels, rows, columns, samples down, samples across]. */
enum { REGION_RANK = 6, FIRST_BIN_AXIS = 2, FIRST_SAMPLE_AXIS = 4 };

typedef struct region_axis {
  kiln_value *coordinates;
  kiln_value *count;     /* Of the samples in each of a region's bins. */
  kiln_value *is_taken;  /* False past that count. */
  kiln_value *is_inside; /* Within one element of the image. */
} region_axis;

/* 0, 1, .. short of the greatest of `counts`, and in their type. */
static kiln_value *sample_numbers(kiln_builder *builder, kiln_value *counts, int axis) {
  kiln_integers all = kiln_axis_range(0, kiln_rank(counts));
  kiln_value *most = kiln_relu(builder, kiln_reduce(builder, KILN_OP_MAX, counts, &all));
  const kiln_size *count = kiln_value_as_size(builder, kiln_cast(builder, most, KILN_I64), 0);
  return kiln_positions(builder, counts->type.dtype, count, FIRST_SAMPLE_AXIS + axis, REGION_RANK);
}

/* `axis` is 0 for rows and 1 for columns. A region is (x1, y1, x2, y2). */
static region_axis place_samples(kiln_builder *builder, const onnx_node *node, int axis) {
  static const char *const alignments[] = {"half_pixel", "output_half_pixel", NULL};
  bool is_shifted =
      node->opset >= 16 && onnx_choice(node, "coordinate_transformation_mode", alignments) == 0;
  kiln_value *regions =
      kiln_scale(builder, onnx_input(node, 1), onnx_real(node, "spatial_scale", 1));
  kiln_dtype dtype = regions->type.dtype;
  kiln_value *start =
      kiln_along_axis(builder, kiln_entry(builder, regions, 1, 1 - axis, 4), 0, REGION_RANK);
  kiln_value *end =
      kiln_along_axis(builder, kiln_entry(builder, regions, 1, 3 - axis, 4), 0, REGION_RANK);
  kiln_value *length = kiln_sub(builder, end, start);
  if (is_shifted) start = kiln_with_number(builder, KILN_OP_SUB, start, 0.5);
  if (!is_shifted) length = kiln_with_number(builder, KILN_OP_MAX, length, 1);
  const kiln_size *bins =
      kiln_fixed_size(builder, onnx_integer(node, axis == 0 ? "output_height" : "output_width", 1));
  kiln_value *bin = kiln_exact_quotient(builder, length, size_like(builder, bins, length));

  int64_t ratio = onnx_integer(node, "sampling_ratio", 0);
  region_axis placed = {.count = ratio > 0 ? kiln_number_like(builder, bin, (double)ratio)
                                           : kiln_ceil(builder, bin)};
  kiln_value *samples = sample_numbers(builder, placed.count, axis);
  placed.is_taken = kiln_less(builder, samples, placed.count);
  kiln_value *within =
      kiln_div(builder, kiln_with_number(builder, KILN_OP_ADD, samples, 0.5), placed.count);
  kiln_value *steps = kiln_add(
      builder, kiln_positions(builder, dtype, bins, FIRST_BIN_AXIS + axis, REGION_RANK), within);
  kiln_value *wanted = kiln_add(builder, start, kiln_mul(builder, steps, bin));

  kiln_value *size = size_like(builder, kiln_dimension(onnx_input(node, 0), 2 + axis), bin);
  placed.is_inside =
      kiln_and(builder, kiln_less_equal(builder, kiln_number_like(builder, bin, -1), wanted),
               kiln_less_equal(builder, wanted, size));
  placed.coordinates = kiln_min(builder, kiln_relu(builder, wanted),
                                kiln_with_number(builder, KILN_OP_SUB, size, 1));
  return placed;
}

static kiln_value *roi_align(kiln_builder *builder, onnx_node *node) {
  static const char *const modes[] = {"avg", "max", NULL};
  kiln_value *x = onnx_input(node, 0);
  kiln_expect_rank(x, 4, "the input");
  region_axis rows = place_samples(builder, node, 0);
  region_axis columns = place_samples(builder, node, 1);
  kiln_indices indices = {4,
                          {kiln_along_axis(builder, onnx_input(node, 2), 0, REGION_RANK),
                           kiln_positions(builder, KILN_I64, kiln_dimension(x, 1), 1, REGION_RANK),
                           rows.coordinates, columns.coordinates}};
  kiln_op combiner = onnx_choice(node, "mode", modes) == 0 ? KILN_OP_ADD : KILN_OP_MAX;
  kiln_value *samples =
      kiln_sample(builder, x, &(kiln_sampling){KILN_LINEAR, KILN_PAD_EDGE, combiner}, &indices, 2);
  kiln_value *zero = kiln_number_like(builder, x, 0);
  samples =
      kiln_select(builder, kiln_and(builder, rows.is_inside, columns.is_inside), samples, zero);
  kiln_value *neutral =
      kiln_scalar_constant(builder, x->type.dtype, kiln_op_identity(combiner, x->type.dtype));
  samples =
      kiln_select(builder, kiln_and(builder, rows.is_taken, columns.is_taken), samples, neutral);
  kiln_integers sample_axes = kiln_axis_range(FIRST_SAMPLE_AXIS, REGION_RANK);
  kiln_value *pooled = kiln_reduce(builder, combiner, samples, &sample_axes);
  kiln_value *count =
      kiln_mul(builder, kiln_relu(builder, rows.count), kiln_relu(builder, columns.count));
  if (combiner == KILN_OP_ADD) pooled = kiln_div(builder, pooled, count);
  return kiln_squeeze(builder, kiln_select(builder, kiln_is_positive(builder, count), pooled, zero),
                      &sample_axes);
}

/* A corner of each of MaxRoiPool's regions, (image, x1, y1, x2, y2). Halves round away from 0. */
static kiln_value *whole_corner(kiln_builder *builder, const onnx_node *node, int column) {
  kiln_value *corner = kiln_entry(builder, onnx_input(node, 1), 1, column, 5);
  corner = kiln_scale(builder, corner, onnx_real(node, "spatial_scale", 1));
  kiln_value *magnitude =
      kiln_floor(builder, kiln_with_number(builder, KILN_OP_ADD, kiln_abs(builder, corner), 0.5));
  corner = kiln_mul(builder, kiln_sign(builder, corner), magnitude);
  return kiln_along_axis(builder, corner, 0, REGION_RANK);
}

/* The coordinates that each bin covers, with the last one repeated up to the longest bin's count.
   `count` is that of the bin's own. */
static region_axis place_bins(kiln_builder *builder, const onnx_node *node, int axis) {
  kiln_value *start = whole_corner(builder, node, 2 - axis);
  kiln_value *span =
      kiln_relu(builder, kiln_sub(builder, whole_corner(builder, node, 4 - axis), start));
  const kiln_size *bins =
      kiln_fixed_size(builder, onnx_integer_range(node, "pooled_shape", axis, 1, 2, 1).items[0]);
  kiln_value *bin = kiln_exact_quotient(builder, kiln_with_number(builder, KILN_OP_ADD, span, 1),
                                        size_like(builder, bins, span));
  kiln_value *numbers =
      kiln_positions(builder, bin->type.dtype, bins, FIRST_BIN_AXIS + axis, REGION_RANK);
  kiln_value *following = kiln_with_number(builder, KILN_OP_ADD, numbers, 1);
  kiln_value *first =
      kiln_add(builder, start, kiln_floor(builder, kiln_mul(builder, numbers, bin)));
  kiln_value *end = kiln_add(builder, start, kiln_ceil(builder, kiln_mul(builder, following, bin)));
  const kiln_size *size = kiln_dimension(onnx_input(node, 0), 2 + axis);
  first = kiln_cast(builder, kiln_relu(builder, first), KILN_I64);
  end = kiln_cast(builder, kiln_relu(builder, end), KILN_I64);
  end = kiln_min(builder, end, size_like(builder, size, end));

  region_axis placed = {.count = kiln_sub(builder, end, first)};
  kiln_value *wanted = kiln_add(builder, first, sample_numbers(builder, placed.count, axis));
  wanted = kiln_min(builder, wanted, kiln_with_number(builder, KILN_OP_SUB, end, 1));
  placed.coordinates = kiln_relu(builder, wanted);
  return placed;
}

static kiln_value *max_roi_pool(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_expect_rank(x, 4, "the input");
  region_axis rows = place_bins(builder, node, 0);
  region_axis columns = place_bins(builder, node, 1);
  kiln_value *images =
      kiln_cast(builder, kiln_entry(builder, onnx_input(node, 1), 1, 0, 5), KILN_I64);
  kiln_value *indices[] = {kiln_along_axis(builder, images, 0, REGION_RANK),
                           kiln_positions(builder, KILN_I64, kiln_dimension(x, 1), 1, REGION_RANK),
                           rows.coordinates, columns.coordinates};
  kiln_value *samples = kiln_gather(builder, x, indices, KILN_COUNT_OF(indices), 0);
  kiln_integers sample_axes = kiln_axis_range(FIRST_SAMPLE_AXIS, REGION_RANK);
  kiln_value *maxima = kiln_reduce(builder, KILN_OP_MAX, samples, &sample_axes);
  kiln_value *is_filled = kiln_is_positive(builder, kiln_min(builder, rows.count, columns.count));
  maxima = kiln_select(builder, is_filled, maxima, kiln_number_like(builder, x, 0));
  return kiln_squeeze(builder, maxima, &sample_axes);
}

/* Samples the input as [N, offset groups, their channels, taps, results]. */
static kiln_value *deformed_columns(kiln_builder *builder, const onnx_node *node,
                                    const kiln_attributes *placed) {
  enum { RANK = 5, TAP_AXIS = 3 };
  kiln_value *x = onnx_input(node, 0);
  int spatial_rank = placed->window.count;
  const kiln_size *groups = kiln_fixed_size(builder, onnx_integer(node, "offset_group", 1));
  x = kiln_split_axis(builder, x, 1, groups);
  kiln_shape taps =
      kiln_shape_of_extents(kiln_builder_sizes(builder), spatial_rank, placed->window.items);
  kiln_shape grid = kiln_shape_splice(&taps, 0, 0, &placed->shape);
  kiln_shape shape = {RANK,
                      {kiln_dimension(x, 0), groups, kiln_fixed_size(builder, 1),
                       kiln_shape_count(kiln_builder_sizes(builder), &taps),
                       kiln_shape_count(kiln_builder_sizes(builder), &placed->shape)}};
  kiln_shape by_axis = kiln_shape_splice(
      &shape, RANK - 1, RANK - 1, &(kiln_shape){1, {kiln_fixed_size(builder, spatial_rank)}});
  kiln_value *offsets = kiln_reshape(builder, onnx_input(node, 2), &by_axis);
  kiln_indices indices = {kiln_rank(x)};
  for (int axis = 0; axis < TAP_AXIS; axis++) {
    indices.items[axis] = kiln_positions(builder, KILN_I64, kiln_dimension(x, axis), axis, RANK);
  }
  for (int i = 0; i < spatial_rank; i++) {
    kiln_value *regular = kiln_broadcast(builder, kiln_tap_coordinates(builder, placed, i), &grid);
    regular = kiln_reshape(builder, regular,
                           &(kiln_shape){2, {shape.sizes[RANK - 1], shape.sizes[TAP_AXIS]}});
    regular = kiln_cast(builder, kiln_transpose_matrices(builder, regular), x->type.dtype);
    indices.items[TAP_AXIS + i] =
        kiln_add(builder, regular, kiln_entry(builder, offsets, RANK - 1, i, spatial_rank));
  }
  kiln_sampling how = {KILN_LINEAR, KILN_PAD_CONSTANT, KILN_OP_ADD};
  kiln_value *columns = kiln_sample(builder, x, &how, &indices, spatial_rank);
  kiln_value *mask = onnx_optional_input(node, 4);
  return mask == NULL ? columns : kiln_mul(builder, columns, kiln_reshape(builder, mask, &shape));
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
