/* Activations, normalizations and losses. */
#include <limits.h>
#include <math.h>

#include "graph/quantize/quantized.h"
#include "import/decompose/indexing.h"
#include "import/decompose/normalization.h"
#include "import/tensorflow/indexing.h"
#include "import/tensorflow/windows.h"

#define SELU_ALPHA 1.6732632423543772
#define SELU_SCALE 1.0507009873554805

static int channel_axis(const tf_call *call, const kiln_value *x) {
  return kiln_axis(tf_has_channels_first(call) ? 1 : -1, kiln_rank(x));
}

/* Input `position`, a vector, laid along the channels of input 0. */
static kiln_value *per_channel(tf_call *call, int position) {
  const kiln_value *x = tf_input(call, 0);
  kiln_value *vector = tf_input(call, position);
  kiln_expect_rank(vector, 1, "a value for each channel");
  return kiln_along_axis(call->builder, vector, channel_axis(call, x), kiln_rank(x));
}

static kiln_value *import_bias(tf_call *call) {
  return kiln_add(call->builder, tf_input(call, 0), per_channel(call, 1));
}

static kiln_value *import_relu(tf_call *call) {
  return kiln_relu(call->builder, tf_input(call, 0));
}

static kiln_value *import_relu6(tf_call *call) {
  return kiln_clamp(call->builder, tf_input(call, 0), 0, 6);
}

static kiln_value *import_leaky_relu(tf_call *call) {
  kiln_value *x = tf_input(call, 0);
  return kiln_leaky_relu(call->builder, x,
                         kiln_number_like(call->builder, x, tf_real(call, "alpha", 0.2)));
}

static kiln_value *import_elu(tf_call *call) {
  return kiln_elu(call->builder, tf_input(call, 0), 1);
}

static kiln_value *import_selu(tf_call *call) {
  return kiln_scale(call->builder, kiln_elu(call->builder, tf_input(call, 0), SELU_ALPHA),
                    SELU_SCALE);
}

static kiln_value *import_softplus(tf_call *call) {
  return kiln_softplus(call->builder, tf_input(call, 0));
}

static kiln_value *import_softsign(tf_call *call) {
  return kiln_softsign(call->builder, tf_input(call, 0));
}

static kiln_integers last_axis(const kiln_value *x) {
  return (kiln_integers){1, {kiln_axis(-1, kiln_rank(x))}};
}

static kiln_value *import_softmax(tf_call *call) {
  kiln_integers last = last_axis(tf_input(call, 0));
  return kiln_softmax(call->builder, tf_input(call, 0), &last);
}

static kiln_value *import_log_softmax(tf_call *call) {
  kiln_integers last = last_axis(tf_input(call, 0));
  return kiln_log_softmax(call->builder, tf_input(call, 0), &last);
}

/* Gives the loss, which is the sum of `terms` over the classes, and then its gradient. */
static kiln_value *give_loss(tf_call *call, kiln_value *terms, kiln_value *weights) {
  kiln_builder *builder = call->builder;
  kiln_integers last = last_axis(terms);
  tf_give(call, kiln_squeeze(builder, kiln_reduce(builder, KILN_OP_ADD, terms, &last), &last));
  return kiln_sub(builder, import_softmax(call), weights);
}

static kiln_value *surprises(tf_call *call) {
  return kiln_neg(call->builder, import_log_softmax(call));
}

static kiln_value *import_cross_entropy(tf_call *call) {
  kiln_value *weights = tf_input(call, 1);
  return give_loss(call, kiln_mul(call->builder, weights, surprises(call)), weights);
}

/* The other classes add nothing, even if they are impossible. */
static kiln_value *import_sparse_cross_entropy(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *logits = tf_input(call, 0);
  kiln_value *labels = tf_input(call, 1);
  kiln_expect_rank(logits, 2, "the logits");
  kiln_expect_rank(labels, 1, "the labels");
  kiln_require(builder, kiln_dimension(labels, 0), KILN_EQUALS, kiln_dimension(logits, 0),
               "the numbers of labels and of rows");
  const kiln_size *classes = kiln_dimension(logits, 1);
  kiln_value *is_label =
      kiln_one_hot_mask(builder, tf_checked_index(builder, labels, classes), classes, 1);
  kiln_value *terms =
      kiln_select(builder, is_label, surprises(call), kiln_number_like(builder, logits, 0));
  return give_loss(call, terms, kiln_cast(builder, is_label, logits->type.dtype));
}

/* Blends a batch's statistic into the running one at input `position`. */
static kiln_value *running_statistic(tf_call *call, int position, kiln_value *of_batch) {
  kiln_builder *builder = call->builder;
  double weight = tf_real(call, "exponential_avg_factor", 1);
  of_batch = kiln_flatten(builder, of_batch);
  if (weight == 1) return of_batch;
  return kiln_add(builder, kiln_scale(builder, tf_input(call, position), 1 - weight),
                  kiln_scale(builder, of_batch, weight));
}

static kiln_value *normalize_by_batch(tf_call *call, double epsilon) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  kiln_integers axes = {0};
  const kiln_size *count = kiln_fixed_size(builder, 1);
  for (int axis = 0; axis < kiln_rank(x); axis++) {
    if (axis == channel_axis(call, x)) continue;
    kiln_integers_append(&axes, axis);
    count = kiln_size_multiply(count, kiln_dimension(x, axis));
  }
  kiln_normalized normalized = kiln_standardize(builder, x, &axes, epsilon);
  kiln_value *scaled = kiln_mul(builder, normalized.result, per_channel(call, 1));
  tf_give(call, kiln_add(builder, scaled, per_channel(call, 2)));
  tf_give(call, running_statistic(call, 3, normalized.mean));

  const kiln_size *freedom = kiln_size_max(kiln_size_plus(count, -1), kiln_fixed_size(builder, 1));
  kiln_value *correction = kiln_div(builder, kiln_size_value(builder, count, x->type.dtype),
                                    kiln_size_value(builder, freedom, x->type.dtype));
  return running_statistic(call, 4, kiln_mul(builder, normalized.variance, correction));
}

/* The mean is taken off first. Scaled apart, a large mean would cancel the input's digits. */
static kiln_value *import_batch_norm(tf_call *call) {
  kiln_builder *builder = call->builder;
  double epsilon = tf_real(call, "epsilon", 1e-4);
  if (tf_truth(call, "is_training", true)) return normalize_by_batch(call, epsilon);
  kiln_value *factor = kiln_mul(builder, per_channel(call, 1),
                                kiln_inverse_deviation(builder, per_channel(call, 4), epsilon));
  kiln_value *centred = kiln_sub(builder, tf_input(call, 0), per_channel(call, 3));
  tf_give(call, kiln_add(builder, kiln_mul(builder, centred, factor), per_channel(call, 2)));
  tf_give(call, tf_input(call, 3));
  return tf_input(call, 4);
}

/* The channels become the one spatial axis of a window. */
static kiln_value *import_local_response_norm(tf_call *call) {
  kiln_builder *builder = call->builder;
  kiln_value *x = tf_input(call, 0);
  kiln_expect_rank(x, 4, "its input");
  int64_t radius = (int32_t)tf_integer(call, "depth_radius", 5);
  const kiln_integers one = {1, {1}};
  kiln_window_spec window = {{1, {2 * radius + 1}}, one, one, KILN_PADDING_SAME_UPPER};
  kiln_value *squares = kiln_merge_axes(builder, kiln_mul(builder, x, x), 0, 3);
  kiln_value *sums =
      kiln_pool(builder, KILN_OP_ADD, kiln_insert_axis(builder, squares, 2), &window);
  sums =
      kiln_scale(builder, kiln_reshape(builder, sums, &x->type.shape), tf_real(call, "alpha", 1));
  kiln_value *base = kiln_with_number(builder, KILN_OP_ADD, sums, tf_real(call, "bias", 1));
  return kiln_div(builder, x,
                  kiln_with_number(builder, KILN_OP_POW, base, tf_real(call, "beta", 0.5)));
}

/* Whether an op gives NaN for some finite operands. */
static bool has_limited_domain(kiln_op op) {
  return op == KILN_OP_DIV || op == KILN_OP_REM || op == KILN_OP_POW || op == KILN_OP_SQRT ||
         op == KILN_OP_LOG || op == KILN_OP_LOG1P || op == KILN_OP_ASIN || op == KILN_OP_ACOS ||
         op == KILN_OP_ACOSH || op == KILN_OP_ATANH;
}

/* Whether a NaN could reach the value from a run's floats or from such an op. None passes through
   integers, so in a quantized network this holds only before the first quantization. */
static bool may_hold_nan(kiln_arena *arena, kiln_value *value) {
  kiln_map visited = {arena};
  kiln_value_list pending = {0};
  KILN_APPEND(arena, &pending, value);
  while (pending.count > 0) {
    kiln_value *next = pending.items[--pending.count];
    if (!kiln_dtype_is(next->type.dtype, KILN_KIND_FLOAT)) continue;
    void **mark = kiln_map_slot(&visited, &next->id, sizeof next->id);
    if (*mark != NULL) continue;
    *mark = next;
    const kiln_node *node = next->node;
    if (node->op == KILN_OP_INPUT || node->regions.count > 0) return true;
    if (kiln_op_has(node->op, KILN_STATEFUL) || has_limited_domain(node->op)) return true;
    for (int i = 0; i < node->operands.count; i++) {
      KILN_APPEND(arena, &pending, kiln_operand(node, i));
    }
  }
  return false;
}

/* The condition is a scalar, so that a run does not pay for checking large weights. */
static void refuse_nan(kiln_builder *builder, kiln_value *x) {
  kiln_integers all = kiln_axis_range(0, kiln_rank(x));
  kiln_value *has_nan = kiln_reduce(builder, KILN_OP_OR, kiln_is_nan(builder, x), &all);
  kiln_assert(builder, kiln_not(builder, has_nan), "a NaN cannot be quantized");
}

/* Rounds to one of the evenly spaced levels of a range, which is shifted so that zero is one. That
   is a quantization and its reverse, with the levels counted from 0 also in a narrow range. */
static kiln_value *fake_quantize(tf_call *call, kiln_value *low, kiln_value *high) {
  kiln_builder *builder = call->builder;
  int64_t bits = tf_integer(call, "num_bits", CHAR_BIT);
  if (bits < 2 || bits > kiln_dtype_bits(KILN_U16)) {
    kiln_raise(KILN_INVALID_MODEL, "\"num_bits\" must be from 2 to 16");
  }
  kiln_value *is_unset = kiln_and(builder, kiln_with_number(builder, KILN_OP_EQUAL, low, 0),
                                  kiln_with_number(builder, KILN_OP_EQUAL, high, 0));
  kiln_assert(builder, kiln_or(builder, kiln_less(builder, low, high), is_unset),
              "the range's minimum is not below its maximum");
  double last = exp2((double)bits) - 1;
  if (tf_truth(call, "narrow_range", false)) last--;
  kiln_value *step = kiln_with_number(builder, KILN_OP_DIV, kiln_sub(builder, high, low), last);
  kiln_dtype dtype = last <= UINT8_MAX ? KILN_U8 : KILN_U16;
  kiln_value *depth = kiln_clamp(builder, kiln_div(builder, kiln_neg(builder, low), step), 0, last);
  depth = kiln_quantize(builder, (kiln_quantizer){depth, .dtype = dtype, .rounds_halves_up = true});
  kiln_quantized top = {kiln_number_like(builder, depth, last), step, depth};
  kiln_value *x = kiln_min(builder, tf_input(call, 0), kiln_dequantize(builder, top, KILN_F32));
  kiln_value *levels = kiln_quantize(builder, (kiln_quantizer){x, step, depth, dtype, true});
  kiln_value *result = kiln_dequantize(builder, (kiln_quantized){levels, step, depth}, KILN_F32);

  /* TensorFlow keeps a NaN, but no level stands for one. Products run on levels of 8 bits
     themselves, so there a NaN cannot be put back, and is an error. */
  kiln_value *given = tf_input(call, 0);
  if (dtype != KILN_U8) return kiln_select(builder, kiln_is_nan(builder, given), given, result);
  if (kiln_literal(given) != NULL || may_hold_nan(call->importer->arena, given)) {
    refuse_nan(builder, given);
  }
  return result;
}

static kiln_value *import_fake_quantize(tf_call *call) {
  if (call->inputs.count > 1) return fake_quantize(call, tf_input(call, 1), tf_input(call, 2));
  const kiln_value *x = tf_input(call, 0);
  return fake_quantize(call, kiln_number_like(call->builder, x, tf_real(call, "min", -6)),
                       kiln_number_like(call->builder, x, tf_real(call, "max", 6)));
}

static const char STATISTICS[] = "y batch_mean batch_variance";

const tf_op tf_neural_ops[] = {
    {"BiasAdd", import_bias},
    {"BiasAddV1", import_bias},
    {"Relu", import_relu},
    {"Relu6", import_relu6},
    {"LeakyRelu", import_leaky_relu, .widens = true},
    {"Elu", import_elu},
    {"Selu", import_selu, .widens = true},
    {"Softplus", import_softplus, .widens = true},
    {"Softsign", import_softsign, .widens = true},
    {"Softmax", import_softmax, .widens = true},
    {"LogSoftmax", import_log_softmax, .widens = true},
    {"SoftmaxCrossEntropyWithLogits", import_cross_entropy, .outputs = "loss backprop"},
    {"SparseSoftmaxCrossEntropyWithLogits", import_sparse_cross_entropy,
     .outputs = "loss backprop"},
    {"FusedBatchNorm", import_batch_norm, .widens = true, STATISTICS},
    {"FusedBatchNormV2", import_batch_norm, .widens = true, STATISTICS},
    {"FusedBatchNormV3", import_batch_norm, .widens = true, STATISTICS},
    {"LRN", import_local_response_norm, .widens = true},
    {"FakeQuantWithMinMaxArgs", import_fake_quantize},
    {"FakeQuantWithMinMaxVars", import_fake_quantize},
    {"FakeQuantWithMinMaxVarsPerChannel", import_fake_quantize},
    {0},
};
