#include "import/resize.h"

#include "import/arithmetic.h"
#include "import/onnx/ops.h"

typedef struct resized_axes {
  int count;
  kiln_resized_axis items[KILN_MAX_RANK];
} resized_axes;

/* An f32 scalar. Exporters join constant scales for the batch and channels to computed ones, and
   those must stay constants. */
static kiln_value *element(kiln_builder *builder, kiln_value *vector, int position, int count) {
  const kiln_node *source = vector->node;
  kiln_value *head = source->op == KILN_OP_CONCAT ? kiln_operand(source, 0) : vector;
  const kiln_tensor *literal = kiln_literal(head);
  if (head != vector && literal != NULL && position < kiln_tensor_count(literal)) {
    vector = head;
    count = (int)kiln_tensor_count(literal);
  }
  return kiln_cast(builder, kiln_entry(builder, kiln_flatten(builder, vector), 0, position, count),
                   KILN_F32);
}

static resized_axes listed_axes(const onnx_node *node) {
  int rank = kiln_rank(onnx_input(node, 0));
  kiln_integers axes = onnx_known_axes(node, node->input_count, rank, rank);
  resized_axes targets = {axes.count};
  for (int i = 0; i < axes.count; i++) {
    targets.items[i].axis = (int)axes.items[i];
  }
  return targets;
}

static void apply_scales(kiln_builder *builder, const kiln_value *x, kiln_value *scales,
                         resized_axes *targets) {
  if (scales == NULL) kiln_raise(KILN_INVALID_MODEL, "it needs scales or sizes");
  for (int i = 0; i < targets->count; i++) {
    kiln_resized_axis *target = &targets->items[i];
    target->scale = element(builder, scales, i, targets->count);
    target->size = kiln_scaled_size(builder, kiln_dimension(x, target->axis), target->scale);
  }
}

/* Gives all axes the least or greatest (`choice`) of their scales. */
static void keep_aspect_ratio(kiln_builder *builder, const kiln_value *x, kiln_op choice,
                              resized_axes *targets) {
  kiln_value *lengths[KILN_MAX_RANK];
  kiln_value *scale = NULL;
  for (int i = 0; i < targets->count; i++) {
    lengths[i] = kiln_size_value(builder, kiln_dimension(x, targets->items[i].axis), KILN_F32);
    kiln_value *own =
        kiln_div(builder, kiln_size_value(builder, targets->items[i].size, KILN_F32), lengths[i]);
    scale = scale == NULL ? own : kiln_binary(builder, choice, scale, own);
  }
  for (int i = 0; i < targets->count; i++) {
    kiln_value *rounded =
        kiln_with_number(builder, KILN_OP_ADD, kiln_mul(builder, lengths[i], scale), 0.5);
    targets->items[i].scale = scale;
    targets->items[i].size = kiln_value_as_size(builder, kiln_cast(builder, rounded, KILN_I64), 0);
  }
}

static void apply_sizes(kiln_builder *builder, const onnx_node *node, resized_axes *targets) {
  static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
  static const kiln_op choices[] = {KILN_NO_OP, KILN_OP_MIN, KILN_OP_MAX};
  kiln_shape sizes = kiln_value_as_shape(builder, onnx_sized_input(builder, node, 3), 0);
  if (sizes.rank != targets->count) {
    kiln_raise(KILN_INVALID_MODEL, "expected %d sizes, but got %d", targets->count, sizes.rank);
  }
  for (int i = 0; i < sizes.rank; i++) {
    targets->items[i].size = sizes.sizes[i];
  }
  kiln_op choice = choices[onnx_choice(node, "keep_aspect_ratio_policy", policies)];
  if (choice != KILN_NO_OP) keep_aspect_ratio(builder, onnx_input(node, 0), choice, targets);
}

static double known_scale(const onnx_node *node, const kiln_resized_axis *target) {
  const kiln_tensor *scale = kiln_literal(target->scale);
  if (scale == NULL) onnx_defer(node, target->scale, "a scale");
  return kiln_tensor_element(scale, 0).real;
}

/* The number of antialiasing taps follows from the scale. */
static void expect_known_scale(kiln_builder *builder, const onnx_node *node,
                               const kiln_resized_axis *target) {
  const kiln_size *size = kiln_dimension(onnx_input(node, 0), target->axis);
  if (target->scale != NULL) {
    known_scale(node, target);
  } else if (size != target->size) {
    onnx_known_size(builder, node, size);
    onnx_known_size(builder, node, target->size);
  }
}

/* A symbolic size that becomes a constant one is an image on its way into a network. */
static bool is_likely_to_shrink(const kiln_value *x, const kiln_resized_axis *target) {
  const kiln_size *size = kiln_dimension(x, target->axis);
  if (kiln_size_is_at_most(size, target->size)) return false;
  return kiln_size_is_constant(target->size, NULL) || kiln_size_is_at_most(target->size, size);
}

static kiln_value *resize_axes(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                               const kiln_resizing *how, const resized_axes *targets) {
  kiln_dtype dtype = x->type.dtype;
  bool rounds = how->interpolation != KILN_NEAREST && !kiln_dtype_is(dtype, KILN_KIND_FLOAT);
  if (rounds) x = kiln_cast(builder, x, KILN_F32);
  /* The last axis is the slow one, as it gathers single elements. It goes when there are fewest. */
  bool goes_forward =
      targets->count > 0 && is_likely_to_shrink(x, &targets->items[targets->count - 1]);
  for (int i = 0; i < targets->count; i++) {
    const kiln_resized_axis *target = &targets->items[goes_forward ? i : targets->count - 1 - i];
    if (how->antialias) expect_known_scale(builder, node, target);
    x = kiln_resize_axis(builder, x, how, target);
  }
  return rounds ? kiln_cast(builder, kiln_round(builder, x), dtype) : x;
}

static kiln_interpolation interpolation_of(const onnx_node *node) {
  static const char *const modes[] = {
      [KILN_NEAREST] = "nearest", [KILN_LINEAR] = "linear", [KILN_CUBIC] = "cubic", NULL};
  return strcmp(onnx_text(node, "mode", ""), "bilinear") == 0 ? KILN_LINEAR
                                                              : onnx_choice(node, "mode", modes);
}

/* Also Resize in opset 10, whose nearest element lies ahead on an axis that shrinks. */
static kiln_value *upsample(kiln_builder *builder, onnx_node *node) {
  resized_axes targets = listed_axes(node);
  apply_scales(builder, onnx_input(node, 0), onnx_attribute_or_input(builder, node, "scales", 1),
               &targets);
  kiln_value *x = onnx_input(node, 0);
  for (int i = targets.count - 1; i >= 0; i--) {
    kiln_resized_axis target = targets.items[i];
    kiln_resizing how = {interpolation_of(node), KILN_ASYMMETRIC, KILN_ROUND_DOWN};
    if (node->opset >= 10 && how.interpolation == KILN_NEAREST && known_scale(node, &target) < 1) {
      how.rounding = KILN_ROUND_UP;
    }
    x = resize_axes(builder, node, x, &how, &(resized_axes){1, {target}});
  }
  return x;
}

static kiln_resizing resizing_of(const onnx_node *node) {
  static const char *const alignments[] = {[KILN_HALF_PIXEL] = "half_pixel",
                                           [KILN_HALF_PIXEL_SYMMETRIC] = "half_pixel_symmetric",
                                           [KILN_HALF_PIXEL_OR_ZERO] = "pytorch_half_pixel",
                                           [KILN_PIXEL_CENTRE] = "tf_half_pixel_for_nn",
                                           [KILN_ALIGN_CORNERS] = "align_corners",
                                           [KILN_ASYMMETRIC] = "asymmetric",
                                           [KILN_CROP] = "tf_crop_and_resize",
                                           NULL};
  static const char *const roundings[] = {[KILN_HALF_DOWN] = "round_prefer_floor",
                                          [KILN_HALF_UP] = "round_prefer_ceil",
                                          [KILN_ROUND_DOWN] = "floor",
                                          [KILN_ROUND_UP] = "ceil",
                                          NULL};
  return (kiln_resizing){
      .interpolation = interpolation_of(node),
      .alignment = onnx_choice(node, "coordinate_transformation_mode", alignments),
      .rounding = onnx_choice(node, "nearest_mode", roundings),
      .cubic_coefficient = onnx_real(node, "cubic_coeff_a", -0.75),
      .excludes_outside = onnx_flag(node, "exclude_outside"),
      .keeps_fraction = node->opset >= 19,
      .antialias = onnx_flag(node, "antialias"),
      .extrapolation = onnx_real(node, "extrapolation_value", 0)};
}

static kiln_value *resize(kiln_builder *builder, onnx_node *node) {
  if (node->opset < 11) return upsample(builder, node);
  kiln_resizing how = resizing_of(node);
  resized_axes targets = listed_axes(node);
  if (onnx_filled_input(builder, node, 3) != NULL) {
    apply_sizes(builder, node, &targets);
  } else {
    apply_scales(builder, onnx_input(node, 0), onnx_filled_input(builder, node, 2), &targets);
  }
  for (int i = 0; i < targets.count && how.alignment == KILN_CROP; i++) {
    targets.items[i].start = element(builder, onnx_input(node, 1), i, 2 * targets.count);
    targets.items[i].end =
        element(builder, onnx_input(node, 1), targets.count + i, 2 * targets.count);
  }
  return resize_axes(builder, node, onnx_input(node, 0), &how, &targets);
}

const onnx_op onnx_resize_ops[] = {
    {"Resize", resize, ONNX_WIDENED},
    {"Upsample", upsample, ONNX_WIDENED},
    {NULL},
};
