#include "import/decompose/resize.h"

#include "import/decompose/elementwise.h"
#include "import/onnx/ops.h"
#include "import/onnx/ops/resize_geometry.h"

typedef struct resized_axes {
  int count;
  onnx_resized_axis items[KILN_MAX_RANK];
} resized_axes;

/* A scalar. Exporters join constant scales for the batch and channels to computed ones, and
   those must stay constants. */
static kiln_value *element(kiln_builder *builder, kiln_value *vector, int position, int count) {
  const kiln_node *source = vector->node;
  kiln_value *head = source->op == KILN_OP_CONCAT ? kiln_operand(source, 0) : vector;
  const kiln_tensor *literal = kiln_literal(head);
  if (head != vector && literal != NULL && position < kiln_tensor_count(literal)) {
    vector = head;
    count = (int)kiln_tensor_count(literal);
  }
  return kiln_entry(builder, kiln_flatten(builder, vector), 0, position, count);
}

static resized_axes listed_axes(const onnx_node *node) {
  const kiln_value *x = onnx_input(node, 0);
  kiln_integers axes = onnx_known_axes(node, node->input_count, kiln_rank(x), kiln_rank(x));
  resized_axes targets = {axes.count};
  for (int i = 0; i < axes.count; i++) {
    targets.items[i] = (onnx_resized_axis){(int)axes.items[i], kiln_dimension(x, axes.items[i])};
  }
  return targets;
}

static void apply_scales(kiln_builder *builder, kiln_value *scales, resized_axes *targets) {
  if (scales == NULL) kiln_raise(KILN_INVALID_MODEL, "it needs scales or sizes");
  for (int i = 0; i < targets->count; i++) {
    kiln_value *scale = kiln_cast(builder, element(builder, scales, i, targets->count), KILN_F32);
    onnx_resize_by(builder, &targets->items[i], scale);
  }
}

static void apply_sizes(kiln_builder *builder, const onnx_node *node, resized_axes *targets) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  static const char *const policies[] = {
      [STRETCH] = "stretch", [NOT_LARGER] = "not_larger", [NOT_SMALLER] = "not_smaller", NULL};
  kiln_shape sizes = kiln_value_as_shape(builder, onnx_sized_input(builder, node, 3), 0);
  if (sizes.rank != targets->count) {
    kiln_raise(KILN_INVALID_MODEL, "expected %d sizes, but got %d", targets->count, sizes.rank);
  }
  for (int i = 0; i < sizes.rank; i++) {
    onnx_resize_to(builder, &targets->items[i], sizes.sizes[i]);
  }
  int policy = onnx_choice(node, "keep_aspect_ratio_policy", policies);
  if (policy == STRETCH) return;
  onnx_keep_aspect_ratio(builder, targets->items, targets->count, policy == NOT_LARGER);
}

static double known_part(const onnx_node *node, const kiln_value *part) {
  if (part == NULL) return 1;
  if (kiln_literal(part) == NULL) onnx_defer(node, part, "a scale");
  return kiln_tensor_element(kiln_literal(part), 0).real;
}

static double known_scale(const onnx_node *node, onnx_scale scale) {
  return known_part(node, scale.numerator) / known_part(node, scale.denominator);
}

/* What a node asks for, on all of its axes. */
typedef struct method {
  kiln_resizing filter;
  onnx_alignment alignment;
  bool antialiases;
  double extrapolation; /* What a crop gives outside the input. */
} method;

/* The number of taps follows from it, so it must be known. */
static double antialiasing_scale(const onnx_node *node, const onnx_resized_axis *target) {
  const double least_scale = 1.0 / (1 << 20);
  if (kiln_size_is(target->new_size, 0)) return 1;
  double scale = known_scale(node, target->scale);
  if (scale > least_scale) return scale;
  kiln_raise(KILN_UNSUPPORTED, "antialiasing at the scale %g is not supported", scale);
}

static bool changes_nothing(const method *how, const onnx_resized_axis *target) {
  onnx_scale scale = target->scale;
  return target->old_size == target->new_size && how->alignment != ONNX_CROP &&
         kiln_holds_number(scale.numerator, 1) &&
         (scale.denominator == NULL || kiln_holds_number(scale.denominator, 1));
}

static kiln_value *resize_axis(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                               const method *how, const onnx_resized_axis *target) {
  if (changes_nothing(how, target)) return x;
  kiln_resizing filter = how->filter;
  if (how->antialiases) filter.antialiasing = antialiasing_scale(node, target);
  kiln_value *coordinates = onnx_source_coordinates(builder, target, how->alignment);
  x = kiln_resize_axis(builder, x, &filter, target->axis, coordinates);
  if (how->alignment != ONNX_CROP) return x;
  kiln_value *last = kiln_size_value(builder, kiln_size_plus(target->old_size, -1), KILN_F64);
  kiln_value *clamped = kiln_min(builder, kiln_relu(builder, coordinates), last);
  kiln_value *is_inside = kiln_along_axis(builder, kiln_equal(builder, clamped, coordinates),
                                          target->axis, kiln_rank(x));
  return kiln_select(builder, is_inside, x, kiln_number_like(builder, x, how->extrapolation));
}

/* A symbolic size that becomes a constant one is an image on its way into a network. */
static bool is_likely_to_shrink(const onnx_resized_axis *target) {
  if (kiln_size_is_at_most(target->old_size, target->new_size)) return false;
  const kiln_tensor *scale = kiln_literal(target->scale.numerator);
  if (scale != NULL && target->scale.denominator == NULL) {
    return kiln_tensor_element(scale, 0).real < 1;
  }
  return kiln_size_is_constant(target->new_size, NULL) ||
         kiln_size_is_at_most(target->new_size, target->old_size);
}

static kiln_value *resize_axes(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                               const method *how, const resized_axes *targets) {
  kiln_dtype dtype = x->type.dtype;
  bool rounds = how->filter.interpolation != KILN_NEAREST && !kiln_dtype_is(dtype, KILN_KIND_FLOAT);
  if (rounds) x = kiln_cast(builder, x, kiln_dtype_bits(dtype) < 32 ? KILN_F32 : KILN_F64);
  /* The last axis is the slow one, as it gathers single elements. It goes when there are fewest. */
  bool goes_forward =
      targets->count > 0 && is_likely_to_shrink(&targets->items[targets->count - 1]);
  for (int i = 0; i < targets->count; i++) {
    int position = goes_forward ? i : targets->count - 1 - i;
    x = resize_axis(builder, node, x, how, &targets->items[position]);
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
  apply_scales(builder, onnx_attribute_or_input(builder, node, "scales", 1), &targets);
  kiln_value *x = onnx_input(node, 0);
  method how = {{interpolation_of(node), KILN_ROUND_DOWN}, ONNX_ASYMMETRIC};
  if (how.filter.interpolation != KILN_NEAREST || node->opset < 10) {
    return resize_axes(builder, node, x, &how, &targets);
  }
  for (int i = targets.count - 1; i >= 0; i--) {
    bool shrinks = known_scale(node, targets.items[i].scale) < 1;
    how.filter.rounding = shrinks ? KILN_ROUND_UP : KILN_ROUND_DOWN;
    x = resize_axis(builder, node, x, &how, &targets.items[i]);
  }
  return x;
}

static method method_of(const onnx_node *node) {
  static const char *const alignments[] = {[ONNX_HALF_PIXEL] = "half_pixel",
                                           [ONNX_HALF_PIXEL_SYMMETRIC] = "half_pixel_symmetric",
                                           [ONNX_HALF_PIXEL_OR_ZERO] = "pytorch_half_pixel",
                                           [ONNX_PIXEL_CENTRE] = "tf_half_pixel_for_nn",
                                           [ONNX_ALIGN_CORNERS] = "align_corners",
                                           [ONNX_ASYMMETRIC] = "asymmetric",
                                           [ONNX_CROP] = "tf_crop_and_resize",
                                           NULL};
  static const char *const roundings[] = {[KILN_HALF_DOWN] = "round_prefer_floor",
                                          [KILN_HALF_UP] = "round_prefer_ceil",
                                          [KILN_ROUND_DOWN] = "floor",
                                          [KILN_ROUND_UP] = "ceil",
                                          NULL};
  kiln_resizing filter = {.interpolation = interpolation_of(node),
                          .rounding = onnx_choice(node, "nearest_mode", roundings),
                          .cubic_coefficient = onnx_real(node, "cubic_coeff_a", -0.75),
                          .excludes_outside = onnx_flag(node, "exclude_outside")};
  return (method){
      .filter = filter,
      .alignment = onnx_choice(node, "coordinate_transformation_mode", alignments),
      .antialiases = onnx_flag(node, "antialias") && filter.interpolation != KILN_NEAREST,
      .extrapolation = onnx_real(node, "extrapolation_value", 0)};
}

static kiln_value *resize(kiln_builder *builder, onnx_node *node) {
  if (node->opset < 11) return upsample(builder, node);
  method how = method_of(node);
  resized_axes targets = listed_axes(node);
  if (onnx_filled_input(builder, node, 3) != NULL) {
    apply_sizes(builder, node, &targets);
  } else {
    onnx_ignore(node, "keep_aspect_ratio_policy"); /* It is only for sizes. */
    apply_scales(builder, onnx_filled_input(builder, node, 2), &targets);
  }
  for (int i = 0; i < targets.count && how.alignment == ONNX_CROP; i++) {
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
