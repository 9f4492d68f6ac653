/* The forms of attention that ONNX Runtime's optimizers write. */
#include <float.h>

#include "import/decompose/attention.h"
#include "import/decompose/products.h"
#include "import/onnx/ops.h"

enum { HEAD_AXIS = 1, STEP_AXIS, FEATURE_AXIS, RANK };
enum { PROJECTIONS = 3 }; /* Query, key and value. */

static kiln_value *by_batch_entry(kiln_builder *builder, kiln_value *numbers) {
  return kiln_along_axis(builder, kiln_cast(builder, numbers, KILN_I64), 0, RANK);
}

/* A vector gives each batch entry's length, and then perhaps each one's start. A third form follows
   the lengths with 2 * batch + 2 offsets, which only ONNX Runtime's GPU kernels need. */
static kiln_value *within_bounds(kiln_builder *builder, const onnx_node *node,
                                 const kiln_attention *operands, kiln_value *bounds) {
  const kiln_size *batch = kiln_dimension(operands->query, 0);
  const kiln_size *count = kiln_dimension(bounds, 0);
  kiln_value *keys = kiln_key_positions(builder, operands);
  kiln_value *lengths = kiln_slice_axis(builder, bounds, 0, kiln_fixed_size(builder, 0), batch, 1);
  kiln_value *is_seen = kiln_less(builder, keys, by_batch_entry(builder, lengths));
  if (count == batch) return is_seen;
  int64_t known_count = onnx_known_size(builder, node, count);
  int64_t known_batch = onnx_known_size(builder, node, batch);
  if (known_count == known_batch || known_count == 3 * known_batch + 2) return is_seen;
  kiln_require(builder, count, KILN_EQUALS, kiln_size_times(batch, 2), "length of the mask");
  kiln_value *starts = by_batch_entry(builder, kiln_part(builder, bounds, 0, 1, 2));
  return kiln_and(builder, is_seen, kiln_less_equal(builder, starts, keys));
}

static kiln_value *unmasked_keys(kiln_builder *builder, const onnx_node *node,
                                 const kiln_attention *operands, kiln_value *mask) {
  if (kiln_rank(mask) == 1) return within_bounds(builder, node, operands, mask);
  if (kiln_rank(mask) == 2) mask = kiln_insert_axis(builder, mask, 1);
  kiln_expect_rank(mask, 3, "the largest mask");
  return kiln_is_positive(builder, kiln_insert_axis(builder, mask, HEAD_AXIS));
}

/* A query sees the `past` keys and the new ones up to its own position. The last query sees all,
   even if there are more new keys than queries. */
static kiln_value *earlier_keys(kiln_builder *builder, const kiln_attention *operands,
                                const kiln_value *past) {
  kiln_value *queries = kiln_query_positions(builder, operands);
  const kiln_size *last = kiln_size_plus(kiln_dimension(operands->query, STEP_AXIS), -1);
  const kiln_size *start =
      past == NULL ? kiln_fixed_size(builder, 0) : kiln_dimension(past, STEP_AXIS);
  kiln_value *is_last = kiln_equal(builder, queries, kiln_size_value(builder, last, KILN_I64));
  kiln_value *reach = kiln_add(builder, queries, kiln_size_value(builder, start, KILN_I64));
  reach = kiln_select(builder, is_last, kiln_index_constant(builder, INT64_MAX), reach);
  return kiln_less_equal(builder, kiln_key_positions(builder, operands), reach);
}

/* Applies the node's masks. A key that both hide has one penalty and not their sum, which decides
   what a query gives if it sees no key at all. */
static kiln_attended attend_masked(kiln_builder *builder, const onnx_node *node,
                                   kiln_attention *operands, kiln_value *mask,
                                   const kiln_value *past) {
  kiln_value *zero = kiln_number_like(builder, operands->query, 0);
  kiln_value *penalty = kiln_number_like(builder, zero, onnx_real(node, "mask_filter_value", -1e4));
  kiln_value *penalties = zero;
  if (mask != NULL) {
    penalties = kiln_select(builder, unmasked_keys(builder, node, operands, mask), zero, penalty);
  }
  if (onnx_flag(node, "unidirectional")) {
    penalties = kiln_select(builder, earlier_keys(builder, operands, past), penalties,
                            kiln_number_like(builder, zero, -FLT_MAX));
  }
  if (penalties != zero) operands->bias = kiln_add_optional(builder, penalties, operands->bias);
  operands->scale = onnx_real(node, "scale", 0);
  return kiln_attend(builder, operands);
}

/* Cuts the last axis of packed weights or biases, in thirds unless the node gives sizes. */
static kiln_value_list unpack(kiln_builder *builder, const onnx_node *node, kiln_value *packed) {
  int axis = kiln_axis(-1, kiln_rank(packed));
  const kiln_size *total = kiln_dimension(packed, axis);
  kiln_size_list sizes =
      kiln_chunk_lengths(builder, total, kiln_size_floor_over(total, PROJECTIONS), PROJECTIONS);
  kiln_integers given =
      onnx_integer_range(node, "qkv_hidden_sizes", 0, PROJECTIONS, PROJECTIONS, 0);
  for (int i = 0; i < PROJECTIONS && given.items[0] != 0; i++) {
    sizes.items[i] = kiln_fixed_size(builder, given.items[i]);
  }
  return kiln_split(builder, packed, axis, sizes);
}

static kiln_value *attention(kiln_builder *builder, onnx_node *node) {
  enum { INPUT, WEIGHTS, BIAS, MASK, PAST, ATTENTION_BIAS };
  onnx_refuse_flag(node, "do_rotary");
  onnx_ignore(node, "rotary_embedding_dim"); /* It is for do_rotary. */
  onnx_refuse_flag(node, "past_present_share_buffer");
  kiln_value *x = onnx_input(node, INPUT);
  kiln_value_list weights = unpack(builder, node, onnx_input(node, WEIGHTS));
  kiln_value *bias = onnx_optional_input(node, BIAS);
  kiln_value_list biases = bias == NULL ? (kiln_value_list){0} : unpack(builder, node, bias);
  kiln_value *projected[PROJECTIONS];
  for (int i = 0; i < PROJECTIONS; i++) {
    kiln_value *product = kiln_matmul(builder, x, weights.items[i], x->type.dtype);
    if (bias != NULL) product = kiln_add(builder, product, biases.items[i]);
    projected[i] = kiln_split_heads(builder, product, onnx_count(node, "num_heads"));
  }
  kiln_value *past = onnx_optional_input(node, PAST);
  kiln_value *past_keys = past == NULL ? NULL : kiln_entry(builder, past, 0, 0, 2);
  kiln_value *past_values = past == NULL ? NULL : kiln_entry(builder, past, 0, 1, 2);
  kiln_attention operands = {projected[0], .bias = onnx_optional_input(node, ATTENTION_BIAS)};
  operands.key = kiln_append_steps(builder, past_keys, projected[1]);
  operands.value = kiln_append_steps(builder, past_values, projected[2]);
  if (node->output_count > 1) {
    onnx_set_output(node, 1,
                    kiln_stack(builder, (kiln_value *[]){operands.key, operands.value}, 2, 0));
  }
  return kiln_join_heads(
      builder,
      attend_masked(builder, node, &operands, onnx_optional_input(node, MASK), past_keys).result);
}

/* Keys and values that already have heads come from a cache, and have their bias too. */
static kiln_value *multi_head_attention(kiln_builder *builder, onnx_node *node) {
  enum { BIAS = PROJECTIONS, MASK, ATTENTION_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
  onnx_refuse_input(node, PAST_LENGTH, "past_sequence_length");
  onnx_refuse_input(node, INDIRECTION, "cache_indirection");
  kiln_value *bias = onnx_optional_input(node, BIAS);
  kiln_value *projected[PROJECTIONS];
  for (int i = 0; i < PROJECTIONS; i++) {
    kiln_value *x = projected[i] = onnx_input(node, i);
    if (kiln_rank(x) == RANK) continue;
    kiln_expect_rank(x, RANK - 1, "an input that is not packed");
    if (bias != NULL) {
      const kiln_size *offset = kiln_size_times(kiln_dimension(onnx_input(node, 0), 2), i);
      x = kiln_add(builder, x,
                   kiln_slice_axis(builder, kiln_flatten(builder, bias), 0, offset,
                                   kiln_dimension(x, 2), 1));
    }
    projected[i] = kiln_split_heads(builder, x, onnx_count(node, "num_heads"));
  }
  kiln_value *past = onnx_optional_input(node, PAST_KEY);
  kiln_attention operands = {projected[0], .bias = onnx_optional_input(node, ATTENTION_BIAS)};
  operands.key = kiln_append_steps(builder, past, projected[1]);
  operands.value = kiln_append_steps(builder, onnx_optional_input(node, PAST_VALUE), projected[2]);
  kiln_attended attended =
      attend_masked(builder, node, &operands, onnx_optional_input(node, MASK), past);
  onnx_set_output(node, 1, operands.key);
  onnx_set_output(node, 2, operands.value);
  onnx_set_output(node, 3, attended.biased_scores);
  return kiln_join_heads(builder, attended.result);
}

const onnx_op onnx_fused_attention_ops[] = {
    {"Attention", attention, ONNX_WIDENED},
    {"MultiHeadAttention", multi_head_attention, ONNX_WIDENED},
    {NULL},
};
