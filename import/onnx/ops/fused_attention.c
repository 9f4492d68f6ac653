/* The forms of attention that ONNX Runtime's optimizers write. */
#include <math.h>

#include "import/attention.h"
#include "import/linear.h"
#include "import/onnx/ops.h"
#include "import/onnx/ops/sequence.h"

enum { HEAD_AXIS = 1, STEP_AXIS, FEATURE_AXIS, RANK };
enum { PROJECTIONS = 3 }; /* Query, key and value. */

/* A vector gives each batch entry's length, and then perhaps each one's start. */
static void mask_by_bounds(kiln_builder *builder, const onnx_node *node, kiln_attention *operands,
                           kiln_value *bounds, double penalty) {
  const kiln_size *batch = kiln_dimension(operands->query, 0);
  const kiln_size *count = kiln_dimension(bounds, 0);
  if (count == batch ||
      onnx_known_size(builder, node, count) == onnx_known_size(builder, node, batch)) {
    kiln_mask_padding(builder, operands, bounds, penalty);
    return;
  }
  kiln_require(builder, count, KILN_EQUALS, kiln_size_times(batch, 2), "length of the mask");
  kiln_mask_padding(builder, operands, kiln_part(builder, bounds, 0, 0, 2), penalty);
  kiln_value *starts = kiln_along_axis(
      builder, kiln_cast(builder, kiln_part(builder, bounds, 0, 1, 2), KILN_I64), 0, RANK);
  kiln_mask_keys(builder, operands,
                 kiln_less_equal(builder, starts, kiln_key_positions(builder, operands)), penalty);
}

/* Applies the node's masks. `past` holds the keys before the first query, or is NULL. */
static kiln_attended attend_masked(kiln_builder *builder, const onnx_node *node,
                                   kiln_attention *operands, kiln_value *mask,
                                   const kiln_value *past) {
  double penalty = onnx_real(node, "mask_filter_value", -10000);
  if (mask != NULL && kiln_rank(mask) == 1) {
    mask_by_bounds(builder, node, operands, mask, penalty);
  } else if (mask != NULL) {
    if (kiln_rank(mask) == 2) mask = kiln_insert_axis(builder, mask, 1);
    kiln_expect_rank(mask, 3, "the largest mask");
    kiln_mask_keys(builder, operands,
                   kiln_is_positive(builder, kiln_insert_axis(builder, mask, HEAD_AXIS)), penalty);
  }
  if (onnx_flag(node, "unidirectional")) {
    const kiln_size *start =
        past == NULL ? kiln_fixed_size(builder, 0) : kiln_dimension(past, STEP_AXIS);
    kiln_mask_band(builder, operands, kiln_size_value(builder, start, KILN_I64), -1, 0);
  }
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

/* Rotary embedding */

/* [batch or 1, steps], counting on from each entry's start. */
static kiln_value *positions_from(kiln_builder *builder, kiln_value *starts, const kiln_value *x) {
  kiln_value *steps = kiln_positions(builder, KILN_I64, kiln_dimension(x, STEP_AXIS), 1, 2);
  return kiln_add(builder, steps, kiln_along_axis(builder, starts, 0, 2));
}

/* The node's tables of cosines and sines are the inputs from `tables` on. */
static kiln_value *rotate(kiln_builder *builder, const onnx_node *node, kiln_value *x,
                          kiln_value *positions, int tables, const char *interleaving) {
  kiln_value *cosines = onnx_item(builder, onnx_input(node, tables), positions);
  kiln_value *sines = onnx_item(builder, onnx_input(node, tables + 1), positions);
  return kiln_rotate_pairs(builder, x, cosines, sines, onnx_flag(node, interleaving));
}

static int rotary_head_count(kiln_builder *builder, const onnx_node *node) {
  if (onnx_flag(node, "num_heads")) return onnx_count(node, "num_heads");
  const kiln_value *x = onnx_input(node, 0);
  const kiln_value *table = onnx_input(node, 2);
  kiln_expect_rank(x, RANK - 1, "an input with joined heads");
  kiln_expect_rank(table, 2, "the cosines");
  const kiln_size *features = kiln_size_times(kiln_dimension(table, 1), 2);
  return (int)onnx_known_size(builder, node,
                              kiln_size_floor_divide(kiln_dimension(x, 2), features));
}

static kiln_value *rotary_embedding(kiln_builder *builder, onnx_node *node) {
  onnx_refuse_flag(node, "is_packed_batching");
  kiln_value *x = onnx_input(node, 0);
  bool has_heads = kiln_rank(x) == RANK;
  if (!has_heads) x = kiln_split_heads(builder, x, rotary_head_count(builder, node));
  kiln_value *positions = onnx_input(node, 1);
  if (kiln_rank(positions) < 2) positions = positions_from(builder, positions, x);
  x = rotate(builder, node, x, positions, 2, "interleaved");
  return has_heads ? x : kiln_join_heads(builder, x);
}

/* GroupQueryAttention */

enum {
  GROUP_QUERY,
  GROUP_KEY,
  GROUP_VALUE,
  GROUP_PAST_KEY,
  GROUP_PAST_VALUE,
  GROUP_LAST_STEPS,
  GROUP_TOTAL,
  GROUP_COSINES,
  GROUP_SINES,
  GROUP_POSITIONS,
  GROUP_BIAS,
  GROUP_INPUTS,
};

static void refuse_group_variants(const onnx_node *node) {
  static const char *const flags[] = {"smooth_softmax", "qk_output", "kv_cache_bit_width",
                                      "sliding_window_cache"};
  for (int i = 0; i < KILN_COUNT_OF(flags); i++) {
    onnx_refuse_flag(node, flags[i]);
  }
  for (int i = GROUP_INPUTS; i < node->input_count; i++) {
    onnx_refuse_input(node, i, "head_sink or a later one");
  }
}

static kiln_attention group_operands(kiln_builder *builder, const onnx_node *node) {
  int64_t heads[PROJECTIONS] = {onnx_count(node, "num_heads"), onnx_count(node, "kv_num_heads"),
                                onnx_count(node, "kv_num_heads")};
  bool is_packed = onnx_optional_input(node, GROUP_KEY) == NULL;
  kiln_value *parts[PROJECTIONS];
  int64_t first_head = 0;
  for (int i = 0; i < PROJECTIONS; i++) {
    if (is_packed) {
      kiln_value *all =
          kiln_split_heads(builder, onnx_input(node, GROUP_QUERY), heads[0] + heads[1] + heads[2]);
      parts[i] = kiln_slice_axis(builder, all, HEAD_AXIS, kiln_fixed_size(builder, first_head),
                                 kiln_fixed_size(builder, heads[i]), 1);
      first_head += heads[i];
    } else {
      parts[i] = kiln_split_heads(builder, onnx_input(node, i), heads[i]);
    }
  }
  return (kiln_attention){parts[0], parts[1], parts[2], .scale = onnx_real(node, "scale", 0),
                          .softcap = onnx_real(node, "softcap", 0)};
}

/* Writes the fresh steps into the cache at `positions`. It grows to `total` steps if it has fewer.
 */
static kiln_value *write_cache(kiln_builder *builder, kiln_value *past, kiln_value *fresh,
                               kiln_value *positions, const kiln_size *total) {
  if (past == NULL) return fresh;
  kiln_expect_rank(past, RANK, "the cache");
  kiln_shape shape = past->type.shape;
  shape.sizes[STEP_AXIS] = kiln_size_max(shape.sizes[STEP_AXIS], total);
  kiln_shape origin = kiln_zero_sizes(builder, RANK);
  kiln_value *cache = kiln_pad(builder, past, kiln_number_like(builder, past, 0), &origin, &shape);
  kiln_value *indices[] = {
      kiln_positions(builder, KILN_I64, kiln_dimension(fresh, 0), 0, FEATURE_AXIS),
      kiln_positions(builder, KILN_I64, kiln_dimension(fresh, HEAD_AXIS), HEAD_AXIS, FEATURE_AXIS),
      kiln_insert_axis(builder, positions, HEAD_AXIS)};
  return kiln_scatter(builder, cache, fresh, indices, KILN_COUNT_OF(indices), 0, KILN_NO_OP);
}

static kiln_value *group_query_attention(kiln_builder *builder, onnx_node *node) {
  refuse_group_variants(node);
  kiln_attention operands = group_operands(builder, node);
  kiln_value *last_steps =
      kiln_flatten(builder, kiln_cast(builder, onnx_input(node, GROUP_LAST_STEPS), KILN_I64));
  kiln_value *lengths = kiln_with_number(builder, KILN_OP_ADD, last_steps, 1);
  /* A first prompt may be padded at its end, and so be longer than its entry. */
  kiln_value *steps = kiln_size_value(builder, kiln_dimension(operands.query, STEP_AXIS), KILN_I64);
  kiln_value *starts = kiln_relu(builder, kiln_sub(builder, lengths, steps));
  kiln_value *positions = positions_from(builder, starts, operands.query);
  if (onnx_flag(node, "do_rotary")) {
    kiln_value *given = onnx_optional_input(node, GROUP_POSITIONS);
    kiln_value *turns = given != NULL ? given : positions;
    operands.query =
        rotate(builder, node, operands.query, turns, GROUP_COSINES, "rotary_interleaved");
    operands.key = rotate(builder, node, operands.key, turns, GROUP_COSINES, "rotary_interleaved");
  }
  kiln_value *past = onnx_optional_input(node, GROUP_PAST_KEY);
  const kiln_size *total = past == NULL
                               ? kiln_dimension(operands.key, STEP_AXIS)
                               : kiln_value_as_size(builder, onnx_input(node, GROUP_TOTAL), 0);
  kiln_value **cached[] = {&operands.key, &operands.value};
  for (int i = 0; i < KILN_COUNT_OF(cached); i++) {
    kiln_value *cache = write_cache(builder, onnx_optional_input(node, GROUP_PAST_KEY + i),
                                    *cached[i], positions, total);
    onnx_set_output(node, 1 + i, cache);
    *cached[i] = kiln_slice_axis(builder, cache, STEP_AXIS, kiln_fixed_size(builder, 0), total, 1);
  }
  operands.bias = onnx_optional_input(node, GROUP_BIAS);
  int64_t window = onnx_integer(node, "local_window_size", -1);
  kiln_mask_band(builder, &operands, starts, window > 0 ? window - 1 : -1,
                 onnx_integer(node, "causal", 1) != 0 ? 0 : -1);
  if (onnx_integer(node, "causal", 1) == 0) {
    kiln_mask_padding(builder, &operands, lengths, -INFINITY);
  }
  return kiln_join_heads(builder, kiln_attend(builder, &operands).result);
}

const onnx_op onnx_fused_attention_ops[] = {
    {"Attention", attention, ONNX_WIDENED},
    {"GroupQueryAttention", group_query_attention, ONNX_WIDENED},
    {"MultiHeadAttention", multi_head_attention, ONNX_WIDENED},
    {"RotaryEmbedding", rotary_embedding, ONNX_WIDENED},
    {NULL},
};
