#include "import/decompose/attention.h"

#include <math.h>

#include "import/decompose/indexing.h"
#include "import/decompose/products.h"
#include "import/decompose/windows.h"
#include "import/onnx/ops.h"
#include "import/onnx/ops/sequence.h"
#include "import/onnx/scope.h"

/* An input as [batch, heads, sequence, features], whose heads the attribute counts if joined. */
static kiln_value *with_heads(kiln_builder *builder, const onnx_node *node, int position,
                              const char *attribute) {
  kiln_value *x = onnx_input(node, position);
  if (kiln_rank(x) != 4) return kiln_split_heads(builder, x, onnx_count(node, attribute));
  onnx_ignore(node, attribute);
  return x;
}

static kiln_value *like_first_input(kiln_builder *builder, const onnx_node *node,
                                    kiln_value *result) {
  return kiln_rank(onnx_input(node, 0)) == 4 ? result : kiln_join_heads(builder, result);
}

/* The keys that a short mask does not reach are hidden. */
static void apply_mask(kiln_builder *builder, kiln_attention *attention, kiln_value *mask) {
  if (mask->type.dtype == KILN_BOOL) {
    kiln_mask_keys(builder, attention, mask, -INFINITY);
  } else {
    attention->bias = kiln_cast(builder, mask, attention->query->type.dtype);
  }
  kiln_shape full = attention->bias->type.shape;
  full.sizes[kiln_axis(-1, full.rank)] = kiln_dimension(attention->key, 2);
  if (kiln_shape_equal(&full, &attention->bias->type.shape)) return;
  kiln_shape origin = kiln_zero_sizes(builder, full.rank);
  attention->bias = kiln_pad(builder, attention->bias,
                             kiln_number_like(builder, attention->bias, -INFINITY), &origin, &full);
}

static kiln_value *attention(kiln_builder *builder, onnx_node *node) {
  enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
  kiln_value *past = onnx_optional_input(node, PAST_KEY);
  kiln_value *mask = onnx_optional_input(node, MASK);
  kiln_value *lengths = onnx_optional_input(node, LENGTHS);
  int64_t behind = onnx_integer(node, "left_window_size", -1);
  int64_t ahead = onnx_integer(node, "right_window_size", -1);
  if (onnx_flag(node, "is_causal")) ahead = 0;
  onnx_ignore(node, "softmax_precision"); /* It is never below f32 here, nor below the input's. */
  kiln_attention operands = {
      .scale = onnx_real(node, "scale", 0),
      .softcap = onnx_real(node, "softcap", 0),
      .zeroes_blind_queries = mask != NULL || lengths != NULL || behind >= 0};
  operands.query = with_heads(builder, node, QUERY, "q_num_heads");
  operands.key = kiln_append_steps(builder, past, with_heads(builder, node, KEY, "kv_num_heads"));
  operands.value = kiln_append_steps(builder, onnx_optional_input(node, PAST_VALUE),
                                     with_heads(builder, node, VALUE, "kv_num_heads"));
  if (mask != NULL) apply_mask(builder, &operands, mask);

  kiln_value *start = kiln_index_constant(builder, 0);
  if (past != NULL) {
    start = kiln_size_value(builder, kiln_dimension(past, 2), KILN_I64);
  } else if (lengths != NULL) {
    start = kiln_sub(builder, lengths,
                     kiln_size_value(builder, kiln_dimension(operands.query, 2), KILN_I64));
  }
  kiln_mask_band(builder, &operands, start, behind, ahead);
  if (lengths != NULL) kiln_mask_padding(builder, &operands, lengths, -INFINITY);

  kiln_attended attended = kiln_attend(builder, &operands);
  kiln_value *stages[] = {attended.scores, attended.scores, attended.biased_scores,
                          attended.weights};
  onnx_set_output(node, 1, operands.key);
  onnx_set_output(node, 2, operands.value);
  onnx_set_output(
      node, 3,
      stages[kiln_axis(onnx_integer(node, "qk_matmul_output_mode", 0), KILN_COUNT_OF(stages))]);
  return like_first_input(builder, node, attended.result);
}

static kiln_value *rotary_embedding(kiln_builder *builder, onnx_node *node) {
  kiln_value *x = with_heads(builder, node, 0, "num_heads");
  kiln_value *positions = onnx_optional_input(node, 3);
  kiln_value *angles[] = {onnx_input(node, 1), onnx_input(node, 2)};
  for (int i = 0; i < KILN_COUNT_OF(angles) && positions != NULL; i++) {
    angles[i] = onnx_item(builder, angles[i], positions);
  }
  int64_t rotated = onnx_integer(node, "rotary_embedding_dim", 0);
  kiln_expect_rank(angles[0], 3, "the cosines of each position");
  kiln_require(builder, kiln_size_times(kiln_dimension(angles[0], 2), 2), KILN_EQUALS,
               rotated > 0 ? kiln_fixed_size(builder, rotated) : kiln_dimension(x, 3),
               "rotated features");
  return like_first_input(
      builder, node,
      kiln_rotate_pairs(builder, x, angles[0], angles[1], onnx_flag(node, "interleaved")));
}

/* A depthwise convolution over the kept history and the new steps. */
static kiln_value *causal_convolution(kiln_builder *builder, onnx_node *node) {
  static const char *const activations[] = {"none", "silu", "swish", NULL};
  kiln_value *x = onnx_input(node, 0);
  kiln_value *filter = onnx_input(node, 1);
  kiln_expect_rank(x, 3, "the input");
  kiln_expect_rank(filter, 3, "the filter");
  kiln_window_spec window = {
      .sizes = {1, {onnx_known_size(builder, node, kiln_dimension(filter, 2))}},
      .strides = {1, {1}},
      .dilations = {1, {onnx_integer(node, "dilation", 1)}},
      .padding = KILN_PADDING_VALID};
  kiln_shape history = x->type.shape;
  history.sizes[2] =
      kiln_size_times(kiln_size_plus(kiln_dimension(filter, 2), -1), window.dilations.items[0]);
  kiln_value *past = onnx_optional_input(node, 3);
  kiln_value *all = kiln_append_steps(
      builder, past != NULL ? past : kiln_zeros(builder, x->type.dtype, &history), x);
  onnx_set_output(node, 1,
                  kiln_slice_axis(builder, all, 2, kiln_dimension(x, 2), history.sizes[2], 1));
  filter = kiln_transpose(builder, filter, &(kiln_integers){3, {2, 1, 0}});
  kiln_value *sums =
      kiln_convolve(builder, kiln_to_channels_last(builder, all), filter, &window,
                    onnx_known_size(builder, node, kiln_dimension(x, 1)), x->type.dtype);
  sums = kiln_add_optional(builder, sums, onnx_optional_input(node, 2));
  if (onnx_choice(node, "activation", activations) != 0) sums = kiln_swish(builder, sums, 1);
  return kiln_to_channels_first(builder, sums);
}

/* LinearAttention keeps a matrix for each head, [batch, heads, key features, value features]. */

enum {
  LINEAR_QUERY,
  LINEAR_KEY,
  LINEAR_VALUE,
  LINEAR_STATE,
  LINEAR_DECAY,
  LINEAR_RATE,
  LINEAR_INPUTS
};

/* [batch, steps, heads * n] becomes [batch, steps, state heads, n]. */
static kiln_value *by_state_head(kiln_builder *builder, kiln_value *x, int heads, int state_heads) {
  kiln_expect_rank(x, 3, "an input with joined heads");
  x = kiln_split_axis(builder, kiln_widen(builder, x), 2, kiln_fixed_size(builder, heads));
  return kiln_repeat_elements(builder, x, 2, kiln_fixed_size(builder, state_heads / heads));
}

/* Fills the operands that the update rule uses, each as a matrix for every step and head. */
static void linear_operands(kiln_builder *builder, const onnx_node *node,
                            kiln_value **out_operands) {
  enum { GATED_DELTA, GATED, DELTA, PLAIN };
  static const char *const rules[] = {[GATED_DELTA] = "gated_delta",
                                      [GATED] = "gated",
                                      [DELTA] = "delta",
                                      [PLAIN] = "linear",
                                      NULL};
  int rule = onnx_choice(node, "update_rule", rules);
  int key_heads = onnx_count(node, "kv_num_heads");
  int heads = onnx_flag(node, "v_num_heads") ? onnx_count(node, "v_num_heads") : key_heads;
  kiln_value *key = by_state_head(builder, onnx_input(node, LINEAR_KEY), key_heads, heads);
  kiln_value *query = by_state_head(builder, onnx_input(node, LINEAR_QUERY), key_heads, heads);
  out_operands[LINEAR_KEY] = kiln_insert_axis(builder, key, 4);
  out_operands[LINEAR_QUERY] = kiln_split_axis(
      builder, query, 3, kiln_fixed_size(builder, onnx_count(node, "q_num_heads") / key_heads));
  out_operands[LINEAR_VALUE] = kiln_insert_axis(
      builder, by_state_head(builder, onnx_input(node, LINEAR_VALUE), heads, heads), 3);
  if (rule == GATED_DELTA || rule == GATED) {
    kiln_value *decay = by_state_head(builder, onnx_input(node, LINEAR_DECAY), heads, heads);
    out_operands[LINEAR_DECAY] = kiln_insert_axis(builder, kiln_exp(builder, decay), 4);
  }
  if (rule == GATED_DELTA || rule == DELTA) {
    kiln_value *rate = kiln_widen(builder, onnx_input(node, LINEAR_RATE));
    out_operands[LINEAR_RATE] = kiln_unsqueeze(builder, rate, &(kiln_integers){2, {3, 4}});
  }
}

static kiln_value *update_state(kiln_builder *builder, kiln_value *state, kiln_value *const *step) {
  if (step[LINEAR_DECAY] != NULL) state = kiln_mul(builder, state, step[LINEAR_DECAY]);
  kiln_value *written = step[LINEAR_VALUE];
  if (step[LINEAR_RATE] != NULL) {
    kiln_value *held = kiln_dot(builder, kiln_transpose_matrices(builder, step[LINEAR_KEY]), state,
                                state->type.dtype);
    written = kiln_mul(builder, step[LINEAR_RATE], kiln_sub(builder, written, held));
  }
  return kiln_add(builder, state, kiln_mul(builder, step[LINEAR_KEY], written));
}

/* Widens by itself, since the state may keep a wider type than the rest. */
static kiln_value *linear_attention(kiln_builder *builder, onnx_node *node) {
  kiln_value *operands[LINEAR_INPUTS] = {NULL};
  linear_operands(builder, node, operands);
  onnx_ignore(node, "chunk_size"); /* It is a hint about speed. */
  const kiln_value *key = operands[LINEAR_KEY];
  const kiln_size *steps = kiln_dimension(key, 1);
  kiln_shape shape = {4,
                      {kiln_dimension(key, 0), kiln_dimension(key, 2), kiln_dimension(key, 3),
                       kiln_dimension(operands[LINEAR_VALUE], 4)}};
  kiln_value *initial = onnx_optional_input(node, LINEAR_STATE);
  kiln_dtype dtype = onnx_input(node, LINEAR_QUERY)->type.dtype;
  kiln_dtype state_dtype = initial != NULL ? initial->type.dtype : dtype;
  initial = initial != NULL ? kiln_reshape(builder, kiln_widen(builder, initial), &shape)
                            : kiln_zeros(builder, key->type.dtype, &shape);
  kiln_while_builder loop = {onnx_region(builder, node), kiln_size_value(builder, steps, KILN_I64)};
  kiln_builder *inner = &loop.body.builder;
  kiln_while_value *state;
  kiln_collection reads;
  kiln_collection states = {0};
  do {
    kiln_loop_begin(&loop);
    state = kiln_loop_carry(&loop, initial);
    kiln_value *step[LINEAR_INPUTS] = {NULL};
    for (int i = 0; i < LINEAR_INPUTS; i++) {
      if (operands[i] == NULL) continue;
      step[i] = kiln_gather(inner, kiln_region_capture(&loop.body, operands[i]),
                            &loop.counter->current, 1, 1);
    }
    state->next = update_state(inner, state->current, step);
    reads = kiln_loop_collect(
        &loop, kiln_dot(inner, step[LINEAR_QUERY], state->next, key->type.dtype), steps, false);
    if (node->output_count > 2) {
      states = kiln_loop_collect(&loop, kiln_cast(inner, state->next, state_dtype), steps, false);
    }
  } while (!kiln_loop_finish(&loop, NULL, NULL));
  onnx_set_output(node, 1, kiln_narrow(builder, state->final, state_dtype));
  if (node->output_count > 2) {
    onnx_set_output(node, 2, kiln_move_axis(builder, kiln_loop_collected(&loop, &states), 0, 1));
  }
  double scale = onnx_real(node, "scale", 0);
  if (scale == 0) scale = 1 / sqrt((double)onnx_known_size(builder, node, shape.sizes[2]));
  kiln_value *result = kiln_move_axis(builder, kiln_loop_collected(&loop, &reads), 0, 1);
  result = kiln_scale(builder, kiln_merge_axes(builder, result, 2, kiln_rank(result)), scale);
  return kiln_narrow(builder, result, dtype);
}

const onnx_op onnx_attention_ops[] = {
    {"Attention", attention, ONNX_WIDENED},
    {"CausalConvWithState", causal_convolution, ONNX_WIDENED},
    {"LinearAttention", linear_attention},
    {"RotaryEmbedding", rotary_embedding, ONNX_WIDENED},
    {NULL},
};
