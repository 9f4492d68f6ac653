/* Resizing, and the ops on boxes that detection models end with. */
#include "import/decompose/elementwise.h"
#include "import/decompose/resize.h"
#include "import/tensorflow/indexing.h"

enum { IMAGE_RANK = 4, ROW_AXIS = 1, SPATIAL_RANK = 2, BOX_WIDTH = 4, CUBIC_TABLE_STEPS = 1024 };

static kiln_value *as_real(kiln_builder *builder, const kiln_size *size) {
  return kiln_size_value(builder, size, KILN_F32);
}

static kiln_shape new_sizes(tf_call *call, int position) {
  kiln_expect_rank(tf_input(call, 0), IMAGE_RANK, "the images");
  kiln_shape sizes = tf_sizes(call, position, 1);
  if (sizes.rank == SPATIAL_RANK) return sizes;
  kiln_raise(KILN_INVALID_MODEL, "expected a height and a width, but got %d sizes", sizes.rank);
}

typedef enum alignment { FIRST_CORNER, BOTH_CORNERS, PIXEL_CENTRES } alignment;

static alignment alignment_of(const tf_call *call) {
  bool aligns_corners = tf_truth(call, "align_corners", false);
  if (tf_truth(call, "half_pixel_centers", false)) return PIXEL_CENTRES;
  return aligns_corners ? BOTH_CORNERS : FIRST_CORNER;
}

/* Where each new pixel, or its centre, lies among the old ones. TensorFlow multiplies by a step
   that it has rounded to f32, and that rounding decides between two nearest pixels. */
static kiln_value *places_of(kiln_builder *builder, alignment aligned, const kiln_size *old_size,
                             const kiln_size *new_size) {
  int64_t ends = aligned == BOTH_CORNERS;
  const kiln_size *gaps =
      kiln_size_max(kiln_size_plus(new_size, -ends), kiln_fixed_size(builder, 1));
  kiln_value *step = kiln_exact_quotient(builder, as_real(builder, kiln_size_plus(old_size, -ends)),
                                         as_real(builder, gaps));
  kiln_value *places = kiln_positions(builder, KILN_F32, new_size, 0, 1);
  if (aligned == PIXEL_CENTRES) places = kiln_with_number(builder, KILN_OP_ADD, places, 0.5);
  return kiln_mul(builder, places, step);
}

static kiln_value *import_interpolate(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_shape sizes = new_sizes(call, 1);
  alignment aligned = alignment_of(call);
  kiln_resizing how = {call->variant};
  if (how.interpolation == KILN_CUBIC) {
    how.excludes_outside = aligned == PIXEL_CENTRES;
    how.cubic_coefficient = aligned == PIXEL_CENTRES ? -0.5 : -0.75;
  }
  kiln_value *image = kiln_cast(builder, tf_input(call, 0), KILN_F32);
  for (int i = 0; i < SPATIAL_RANK; i++) {
    const kiln_size *size = kiln_dimension(image, ROW_AXIS + i);
    if (size == sizes.sizes[i]) continue;
    kiln_value *places = places_of(builder, aligned, size, sizes.sizes[i]);
    if (aligned == PIXEL_CENTRES) places = kiln_with_number(builder, KILN_OP_SUB, places, 0.5);
    if (how.interpolation == KILN_CUBIC) { /* TensorFlow looks its weights up in a table. */
      places = kiln_round(builder, kiln_scale(builder, places, CUBIC_TABLE_STEPS));
      places = kiln_scale(builder, places, 1.0 / CUBIC_TABLE_STEPS);
    }
    image = kiln_resize_axis(builder, image, &how, ROW_AXIS + i, places);
  }
  return image;
}

static kiln_value *import_nearest(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_shape sizes = new_sizes(call, 1);
  alignment aligned = alignment_of(call);
  kiln_resizing how = {KILN_NEAREST, aligned == BOTH_CORNERS ? KILN_HALF_UP : KILN_ROUND_DOWN};
  kiln_value *image = tf_input(call, 0);
  for (int i = 0; i < SPATIAL_RANK; i++) {
    const kiln_size *size = kiln_dimension(image, ROW_AXIS + i);
    if (aligned != BOTH_CORNERS && sizes.sizes[i] == kiln_size_times(size, 2)) {
      image = kiln_repeat_elements(builder, image, ROW_AXIS + i, kiln_fixed_size(builder, 2));
    } else {
      kiln_value *places = places_of(builder, aligned, size, sizes.sizes[i]);
      image = kiln_resize_axis(builder, image, &how, ROW_AXIS + i, places);
    }
  }
  return image;
}

/* Boxes */

/* Where each box samples spatial axis `i`, along that axis of [box, row, column]. A box is its top,
   left, bottom and right, as fractions of the image. A lone sample lies in the middle. */
static kiln_value *box_coordinates(kiln_builder *builder, kiln_value *boxes, int i,
                                   kiln_value *last, const kiln_size *count) {
  const int rank = 1 + SPATIAL_RANK;
  kiln_value *start = kiln_along_axis(builder, kiln_part(builder, boxes, 1, i, BOX_WIDTH), 0, rank);
  kiln_value *end =
      kiln_along_axis(builder, kiln_part(builder, boxes, 1, SPATIAL_RANK + i, BOX_WIDTH), 0, rank);
  kiln_value *span = kiln_mul(builder, kiln_sub(builder, end, start), last);
  kiln_value *gaps = as_real(builder, kiln_size_plus(count, -1));
  kiln_value *even = kiln_mul(builder, kiln_positions(builder, KILN_F32, count, ROW_AXIS + i, rank),
                              kiln_exact_quotient(builder, span, gaps));
  even = kiln_add(builder, kiln_mul(builder, start, last), even);
  kiln_value *middle = kiln_scale(builder, kiln_add(builder, start, end), 0.5);
  return kiln_select(builder, kiln_is_positive(builder, gaps), even,
                     kiln_mul(builder, middle, last));
}

static kiln_value *import_crop(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_shape sizes = new_sizes(call, 3);
  kiln_value *image = kiln_cast(builder, tf_input(call, 0), KILN_F32);
  kiln_value *boxes = tf_input(call, 1);
  kiln_expect_rank(boxes, 2, "the boxes");
  bool is_nearest = tf_choice(call, "method", "bilinear nearest") == 1;

  kiln_value *images = tf_checked_index(builder, tf_input(call, 2), kiln_dimension(image, 0));
  kiln_indices at = {IMAGE_RANK - 1, {kiln_along_axis(builder, images, 0, IMAGE_RANK - 1)}};
  kiln_value *is_inside = kiln_bool_constant(builder, true);
  for (int i = 0; i < SPATIAL_RANK; i++) {
    kiln_value *last = as_real(builder, kiln_size_plus(kiln_dimension(image, ROW_AXIS + i), -1));
    kiln_value *wanted = box_coordinates(builder, boxes, i, last, sizes.sizes[i]);
    kiln_value *clamped = kiln_min(builder, kiln_relu(builder, wanted), last);
    is_inside = kiln_and(builder, is_inside, kiln_equal(builder, wanted, clamped));
    if (is_nearest) {
      clamped = kiln_floor(builder, kiln_with_number(builder, KILN_OP_ADD, clamped, 0.5));
    }
    at.items[ROW_AXIS + i] = clamped;
  }
  kiln_sampling how = {is_nearest ? KILN_NEAREST : KILN_LINEAR, KILN_PAD_EDGE, KILN_OP_ADD};
  kiln_value *samples = kiln_sample(builder, image, &how, &at, SPATIAL_RANK);
  is_inside = kiln_insert_axis(builder, is_inside, IMAGE_RANK - 1);
  return kiln_select(builder, is_inside, samples,
                     kiln_number_like(builder, samples, tf_real(call, "extrapolation_value", 0)));
}

static kiln_value *real_input(tf_call *call, int position) {
  return kiln_cast(call->builder, tf_input(call, position), KILN_F32);
}

/* The i32 numbers of the boxes that are kept. */
static kiln_value *import_suppression(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *operands[] = {
      kiln_insert_axis(builder, real_input(call, 0), 0),
      kiln_unsqueeze(builder, real_input(call, 1), &(kiln_integers){2, {0, 1}}),
      kiln_cast(builder, tf_input(call, 2), KILN_I64),
      real_input(call, 3),
      call->inputs.count > 4
          ? real_input(call, 4)
          : kiln_scalar_constant(builder, KILN_F32, kiln_scalar_lowest(KILN_F32)),
  };
  enum { BOX_COLUMN = 2, COLUMNS };
  kiln_type type = {KILN_I64,
                    tf_shape(call->importer->module, &(kiln_integers){2, {-1, COLUMNS}}, NULL)};
  kiln_node_spec spec = {KILN_OP_NON_MAX_SUPPRESSION, operands, KILN_COUNT_OF(operands),
                         .result_types = &type, .result_count = 1};
  kiln_value *kept =
      kiln_part(builder, kiln_build_node(builder, &spec)->results, 1, BOX_COLUMN, COLUMNS);
  return kiln_cast(builder, kiln_flatten(builder, kept), KILN_I32);
}

/* Also gives the scores if the op has a sixth input, and then the count. */
static kiln_value *import_counted_suppression(tf_call *call) {
  enum { SOFTNESS = 5 };
  kiln_builder *builder = call->builder;
  bool has_scores = call->inputs.count > SOFTNESS;
  if (has_scores && !kiln_holds_number(tf_input(call, SOFTNESS), 0)) {
    kiln_raise(KILN_UNSUPPORTED, "soft suppression is not supported");
  }
  kiln_value *kept = import_suppression(call);
  const kiln_size *count = kiln_dimension(kept, 0);
  kiln_shape before = {1, {kiln_fixed_size(builder, 0)}};
  kiln_shape after = before;
  if (tf_truth(call, "pad_to_max_output_size", false)) {
    after.sizes[0] = kiln_size_subtract(tf_size(call, 2, 0), count);
  }
  tf_give(call, kiln_pad_by(builder, kept, &before, &after, KILN_PAD_CONSTANT, NULL));
  if (has_scores) {
    kiln_value *scores = kiln_gather(builder, tf_input(call, 1), &kept, 1, 0);
    tf_give(call, kiln_pad_by(builder, scores, &before, &after, KILN_PAD_CONSTANT, NULL));
  }
  return kiln_size_value(builder, count, KILN_I32);
}

const tf_op tf_resizing_ops[] = {
    {"ResizeNearestNeighbor", import_nearest},
    {"ResizeBilinear", import_interpolate, KILN_LINEAR},
    {"ResizeBicubic", import_interpolate, KILN_CUBIC},
    {"CropAndResize", import_crop},
    {"NonMaxSuppressionV2", import_suppression},
    {"NonMaxSuppressionV3", import_suppression},
    {"NonMaxSuppressionV4", import_counted_suppression,
     .outputs = "selected_indices valid_outputs"},
    {"NonMaxSuppressionV5", import_counted_suppression,
     .outputs = "selected_indices selected_scores valid_outputs"},
    {0},
};
