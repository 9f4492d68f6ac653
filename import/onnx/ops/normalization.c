#include "import/decompose/normalization.h"
#include "import/decompose/windows.h"
#include "import/onnx/ops.h"

static double epsilon_of(const onnx_node *node) {
  return onnx_real(node, "epsilon", 1e-5F);
}

static kiln_integers trailing_axes(const onnx_node *node) {
  int rank = kiln_rank(onnx_input(node, 0));
  return kiln_axis_range(onnx_axis(node, -1, rank), rank);
}

/* An input in the type of `like`, or NULL. */
static kiln_value *parameter(kiln_builder *builder, const onnx_node *node, int position,
                             const kiln_value *like) {
  kiln_value *input = onnx_optional_input(node, position);
  return input == NULL ? NULL : kiln_cast(builder, input, like->type.dtype);
}

/* An input that has an element for each channel of `x`. */
static kiln_value *by_channel(kiln_builder *builder, const onnx_node *node, int position,
                              const kiln_value *x) {
  kiln_value *input = kiln_cast(builder, onnx_input(node, position), x->type.dtype);
  return kiln_rank(input) == 1 && kiln_rank(x) > 1
             ? kiln_along_axis(builder, input, 1, kiln_rank(x))
             : input;
}

static kiln_value *scale_channels(kiln_builder *builder, const onnx_node *node, kiln_value *x) {
  kiln_value *scaled = kiln_mul(builder, x, by_channel(builder, node, 1, x));
  return kiln_add(builder, scaled, by_channel(builder, node, 2, x));
}

/* The statistics are computed in f32 at least, and in f64 if the node asks for that. */
static kiln_value *stashed_input(kiln_builder *builder, const onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  bool wants_f64 = onnx_dtype_attribute(node, "stash_type", KILN_F32) == KILN_F64;
  return wants_f64 ? kiln_cast(builder, x, KILN_F64) : kiln_widen(builder, x);
}

static void set_statistic(kiln_builder *builder, onnx_node *node, int output, kiln_value *value) {
  kiln_dtype dtype = onnx_dtype_attribute(node, "stash_type", KILN_F32);
  onnx_set_output(node, output, kiln_narrow(builder, value, dtype));
}

/* Widens by itself, since the statistics do not take the input's type. */
static kiln_value *layer_normalization(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = stashed_input(builder, node);
  kiln_integers axes = trailing_axes(node);
  kiln_normalized normalized = kiln_standardize(builder, x, &axes, epsilon_of(node));
  set_statistic(builder, node, 1, normalized.mean);
  set_statistic(builder, node, 2, normalized.inverse_deviation);
  kiln_value *result =
      kiln_mul(builder, normalized.result, kiln_cast(builder, onnx_input(node, 1), x->type.dtype));
  result = kiln_add_optional(builder, result, parameter(builder, node, 2, x));
  return kiln_narrow(builder, result, onnx_input(node, 0)->type.dtype);
}

static kiln_value *rms_normalization(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = stashed_input(builder, node);
  kiln_value *scale = onnx_input(node, 1);
  kiln_integers axes = trailing_axes(node);
  kiln_normalized normalized = kiln_rms_normalize(builder, x, &axes, epsilon_of(node));
  set_statistic(builder, node, 1, normalized.inverse_deviation);
  kiln_value *result =
      kiln_mul(builder, normalized.result, kiln_cast(builder, scale, x->type.dtype));
  return kiln_narrow(builder, result, scale->type.dtype);
}

enum { RUNNING_MEAN = 3, RUNNING_VARIANCE };

/* A statistic of the batch, in the shape and type of the input `running`. */
static kiln_value *like_running(kiln_builder *builder, const onnx_node *node, int running,
                                kiln_value *statistic) {
  const kiln_type *type = &onnx_input(node, running)->type;
  return kiln_narrow(builder, kiln_reshape(builder, statistic, &type->shape), type->dtype);
}

static kiln_value *running_average(kiln_builder *builder, const onnx_node *node, int running,
                                   kiln_value *current) {
  double momentum = onnx_real(node, "momentum", 0.9F);
  kiln_value *kept = kiln_scale(builder, by_channel(builder, node, running, current), momentum);
  return like_running(builder, node, running,
                      kiln_add(builder, kept, kiln_scale(builder, current, 1 - momentum)));
}

/* The last output is named the saved variance, but ONNX Runtime gives the inverse deviation. */
static kiln_value *normalize_by_batch(kiln_builder *builder, onnx_node *node, kiln_value *x) {
  bool is_spatial = onnx_integer(node, "spatial", 1) != 0;
  kiln_integers axes = is_spatial ? kiln_axis_range(2, kiln_rank(x)) : (kiln_integers){0};
  kiln_integers_append(&axes, kiln_axis(0, kiln_rank(x)));
  kiln_normalized batch = kiln_standardize(builder, x, &axes, epsilon_of(node));
  onnx_set_output(node, 1, running_average(builder, node, RUNNING_MEAN, batch.mean));
  onnx_set_output(node, 2, running_average(builder, node, RUNNING_VARIANCE, batch.variance));
  onnx_set_output(node, 3, like_running(builder, node, RUNNING_MEAN, batch.mean));
  onnx_set_output(node, 4, like_running(builder, node, RUNNING_VARIANCE, batch.inverse_deviation));
  return scale_channels(builder, node, batch.result);
}

static kiln_value *normalize_by_running(kiln_builder *builder, onnx_node *node, kiln_value *x) {
  onnx_ignore(node, "momentum");
  onnx_ignore(node, "spatial"); /* The shapes of the statistics say the same. */
  kiln_value *scale = by_channel(builder, node, 1, x);
  kiln_value *bias = by_channel(builder, node, 2, x);
  kiln_value *mean = by_channel(builder, node, RUNNING_MEAN, x);
  kiln_value *variance = by_channel(builder, node, RUNNING_VARIANCE, x);
  return kiln_batch_normalize(builder, x, mean, variance, scale, bias, epsilon_of(node));
}

/* Before opset 14, a node said that it trains by having outputs for the statistics. */
static bool is_training(const onnx_node *node) {
  if (onnx_flag(node, "training_mode")) return true;
  if (onnx_flag(node, "is_test") || node->opset >= 14) return false;
  for (int i = 1; i < node->output_count; i++) {
    if (onnx_has_output(node, i)) return true;
  }
  return false;
}

/* Widens by itself, since the statistics may have another type than the input. */
static kiln_value *batch_normalization(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = kiln_widen(builder, onnx_input(node, 0));
  kiln_value *result = is_training(node) ? normalize_by_batch(builder, node, x)
                                         : normalize_by_running(builder, node, x);
  return kiln_narrow(builder, result, onnx_input(node, 0)->type.dtype);
}

/* The scale and the bias have an element for each group. */
static kiln_value *normalize_groups(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                                    const kiln_size *groups) {
  const kiln_size *members = kiln_size_floor_divide(kiln_dimension(x, 1), groups);
  kiln_value *scale = kiln_repeat_elements(builder, by_channel(builder, node, 1, x), 1, members);
  kiln_value *bias = kiln_repeat_elements(builder, by_channel(builder, node, 2, x), 1, members);
  x = kiln_standardize_groups(builder, x, groups, epsilon_of(node));
  return kiln_add(builder, kiln_mul(builder, x, scale), bias);
}

/* PyTorch writes a GroupNorm as the instance normalization of [N, groups, rest]. Gives the
   [N, C, spatial..] that this was reshaped from, or else `x`. */
static kiln_value *ungrouped(kiln_value *x) {
  if (x->node->op != KILN_OP_RESHAPE) return x;
  kiln_value *source = kiln_operand(x->node, 0);
  int64_t groups;
  bool has_whole_channels = kiln_rank(source) > 2 &&
                            kiln_dimension(source, 0) == kiln_dimension(x, 0) &&
                            kiln_size_is_constant(kiln_dimension(x, 1), &groups) && groups > 0 &&
                            kiln_size_is_multiple(kiln_dimension(source, 1), groups);
  return has_whole_channels ? source : x;
}

static void expect_channels(const onnx_node *node) {
  kiln_axis(1, kiln_rank(onnx_input(node, 0)));
  kiln_expect_rank(onnx_input(node, 1), 1, "the scale");
  kiln_expect_rank(onnx_input(node, 2), 1, "the bias");
}

/* Widens by itself, to see what its input is made from. */
static kiln_value *instance_normalization(kiln_builder *builder, onnx_node *node) {
  expect_channels(node);
  kiln_value *x = onnx_input(node, 0);
  kiln_value *source = kiln_widen(builder, ungrouped(x));
  kiln_value *result;
  if (ungrouped(x) != x) {
    result = normalize_groups(builder, node, source, kiln_dimension(x, 1));
  } else {
    kiln_integers axes = kiln_axis_range(2, kiln_rank(x));
    result = kiln_standardize(builder, source, &axes, epsilon_of(node)).result;
    result = scale_channels(builder, node, result);
  }
  return kiln_reshape(builder, kiln_narrow(builder, result, x->type.dtype), &x->type.shape);
}

static kiln_value *group_normalization(kiln_builder *builder, onnx_node *node) {
  expect_channels(node);
  kiln_value *x = stashed_input(builder, node);
  const kiln_size *groups = kiln_fixed_size(builder, onnx_count(node, "num_groups"));
  if (node->opset < 21) {
    x = normalize_groups(builder, node, x, groups);
  } else {
    x = kiln_standardize_groups(builder, x, groups, epsilon_of(node));
    x = scale_channels(builder, node, x);
  }
  return kiln_narrow(builder, x, onnx_input(node, 0)->type.dtype);
}

/* The two flags are those of the experimental op that came before opset 9. */
static kiln_value *mean_variance_normalization(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  kiln_integers axes = onnx_integers(node, "axes");
  if (axes.count == 0) {
    axes = (kiln_integers){3, {0, 2, 3}};
    if (onnx_flag(node, "across_channels")) kiln_integers_append(&axes, 1);
  }
  axes = kiln_axes(&axes, kiln_rank(x));
  kiln_normalized moments = kiln_standardize(builder, x, &axes, 0);
  kiln_value *centred = kiln_sub(builder, x, moments.mean);
  kiln_value *deviation = kiln_sqrt(builder, moments.variance);
  deviation = kiln_with_number(builder, KILN_OP_ADD, deviation, onnx_real(node, "epsilon", 1e-9F));
  if (onnx_integer(node, "normalize_variance", 1) == 0) return centred;
  return kiln_div(builder, centred, deviation);
}

static kiln_value *lp_normalization(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  int64_t order = onnx_integer(node, "p", 2);
  if (order != 1 && order != 2) {
    kiln_raise(KILN_INVALID_MODEL, "the attribute \"p\" must be 1 or 2");
  }
  kiln_integers axes = {1, {onnx_axis(node, -1, kiln_rank(x))}};
  kiln_value *terms = order == 1 ? kiln_abs(builder, x) : kiln_mul(builder, x, x);
  kiln_value *norm = kiln_reduce(builder, KILN_OP_ADD, terms, &axes);
  if (order == 2) norm = kiln_sqrt(builder, norm);
  kiln_value *zero = kiln_number_like(builder, x, 0);
  return kiln_select(builder, kiln_equal(builder, norm, zero), zero, kiln_div(builder, x, norm));
}

/* Its window slides over the channels, which stand in as the one spatial axis. */
static kiln_value *local_response_normalization(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = onnx_input(node, 0);
  int size = onnx_count(node, "size");
  kiln_window_spec window = {.sizes = {1, {size}},
                             .strides = {1, {1}},
                             .dilations = {1, {1}},
                             .padding = KILN_PADDING_SAME_UPPER};
  kiln_axis(1, kiln_rank(x));
  kiln_value *squares = kiln_merge_axes(builder, kiln_mul(builder, x, x), 2, kiln_rank(x));
  kiln_value *sums =
      kiln_reshape(builder, kiln_pool(builder, KILN_OP_ADD, squares, &window), &x->type.shape);
  kiln_value *base = kiln_scale(builder, sums, onnx_real(node, "alpha", 1e-4F) / size);
  base = kiln_with_number(builder, KILN_OP_ADD, base, onnx_real(node, "bias", 1));
  return kiln_mul(builder, x,
                  kiln_with_number(builder, KILN_OP_POW, base, -onnx_real(node, "beta", 0.75)));
}

const onnx_op onnx_normalization_ops[] = {
    {"BatchNormalization", batch_normalization},
    {"GroupNormalization", group_normalization},
    {"InstanceNormalization", instance_normalization},
    {"LRN", local_response_normalization, ONNX_WIDENED},
    {"LayerNormalization", layer_normalization},
    {"LpNormalization", lp_normalization, ONNX_WIDENED},
    {"MeanVarianceNormalization", mean_variance_normalization, ONNX_WIDENED},
    {"RMSNormalization", rms_normalization},
    /* ONNX Runtime writes its own earlier form into the default domain. */
    {"SimplifiedLayerNormalization", rms_normalization},
    {NULL},
};
