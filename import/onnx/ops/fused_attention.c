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

/* A square for the longest sequence, in which the queries are the last of the keys. */
static kiln_value *used_part(kiln_builder *builder, const kiln_attention *operands,
                             kiln_value *square) {
  const kiln_size *queries = kiln_dimension(operands->query, STEP_AXIS);
  const kiln_size *keys = kiln_dimension(operands->key, STEP_AXIS);
  kiln_value *rows =
      kiln_slice_axis(builder, square, RANK - 2, kiln_size_subtract(keys, queries), queries, 1);
  return kiln_slice_axis(builder, rows, RANK - 1, kiln_fixed_size(builder, 0), keys, 1);
}

static kiln_value *unmasked_keys(kiln_builder *builder, const onnx_node *node,
                                 const kiln_attention *operands, kiln_value *mask) {
  if (kiln_rank(mask) == 1) return within_bounds(builder, node, operands, mask);
  if (kiln_rank(mask) == RANK) return kiln_is_positive(builder, used_part(builder, operands, mask));
  if (kiln_rank(mask) == 2) mask = kiln_insert_axis(builder, mask, 1);
  kiln_expect_rank(mask, 3, "a mask for each query");
  return kiln_is_positive(builder, kiln_insert_axis(builder, mask, HEAD_AXIS));
}

/* A query sees the keys before `start`, and the new ones up to its own position. The last query
   sees all, even if there are more new keys than queries. */
static kiln_value *earlier_keys(kiln_builder *builder, const kiln_attention *operands,
                                const kiln_size *start) {
  kiln_value *queries = kiln_query_positions(builder, operands);
  const kiln_size *last = kiln_size_plus(kiln_dimension(operands->query, STEP_AXIS), -1);
  kiln_value *is_last = kiln_equal(builder, queries, kiln_size_value(builder, last, KILN_I64));
  kiln_value *reach = kiln_add(builder, queries, kiln_size_value(builder, start, KILN_I64));
  reach = kiln_select(builder, is_last, kiln_index_constant(builder, INT64_MAX), reach);
  return kiln_less_equal(builder, kiln_key_positions(builder, operands), reach);
}

/* Applies the node's masks. A key that both hide has one penalty and not their sum, which decides
   what a query gives if it sees no key at all. */
static kiln_attended attend_masked(kiln_builder *builder, const onnx_node *node,
                                   kiln_attention *operands, kiln_value *mask,
                                   const kiln_value *new_keys) {
  kiln_value *zero = kiln_number_like(builder, operands->query, 0);
  kiln_value *penalty = kiln_number_like(builder, zero, onnx_real(node, "mask_filter_value", -1e4));
  kiln_value *penalties = zero;
  if (mask != NULL) {
    penalties = kiln_select(builder, unmasked_keys(builder, node, operands, mask), zero, penalty);
  }
  if (onnx_flag(node, "unidirectional")) {
    const kiln_size *start = kiln_size_subtract(kiln_dimension(operands->key, STEP_AXIS),
                                                kiln_dimension(new_keys, STEP_AXIS));
    penalties = kiln_select(builder, earlier_keys(builder, operands, start), penalties,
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
  if (onnx_has_output(node, 1)) {
    onnx_set_output(node, 1,
                    kiln_stack(builder, (kiln_value *[]){operands.key, operands.value}, 2, 0));
  }
  return kiln_join_heads(builder, attend_masked(builder, node, &operands,
                                                onnx_optional_input(node, MASK), projected[1])
                                      .result);
}

/* MultiHeadAttention */

enum {
  HEADS_BIAS = PROJECTIONS,
  HEADS_MASK,
  HEADS_ATTENTION_BIAS,
  HEADS_PAST_KEY,
  HEADS_PAST_VALUE,
  HEADS_PAST_LENGTH,
  HEADS_BEAMS
};

/* Each entry of the batch is a beam, and took each of its `past` steps from some beam of its group.
   `beams` is [groups, beams, steps]. */
static kiln_value *follow_beams(kiln_builder *builder, kiln_value *cache, kiln_value *beams,
                                const kiln_size *past) {
  kiln_expect_rank(beams, 3, "cache_indirection");
  const kiln_size *steps = kiln_dimension(cache, STEP_AXIS);
  const kiln_size *width = kiln_dimension(beams, 1);
  kiln_value *positions = kiln_positions(builder, KILN_I64, steps, 2, 3);
  kiln_value *taken = kiln_slice_axis(builder, beams, 2, kiln_fixed_size(builder, 0), steps, 1);
  kiln_value *sources = kiln_select(
      builder, kiln_less(builder, positions, kiln_size_value(builder, past, KILN_I64)),
      kiln_cast(builder, taken, KILN_I64), kiln_positions(builder, KILN_I64, width, 1, 3));
  kiln_require(builder, kiln_size_multiply(kiln_dimension(beams, 0), width), KILN_EQUALS,
               kiln_dimension(cache, 0), "beams and the batch");
  kiln_value *indices[] = {
      kiln_positions(builder, KILN_I64, kiln_dimension(beams, 0), 0, RANK),
      kiln_insert_axis(builder, sources, 2),
      kiln_positions(builder, KILN_I64, kiln_dimension(cache, HEAD_AXIS), 2, RANK),
      kiln_insert_axis(builder, positions, 2)};
  kiln_value *grouped = kiln_split_axis(builder, cache, 0, kiln_dimension(beams, 0));
  kiln_value *followed = kiln_gather_with(builder, grouped, indices, KILN_COUNT_OF(indices),
                                          &(kiln_attributes){.from_start = true});
  return kiln_merge_axes(builder, followed, 0, 2);
}

/* Sets the present keys or values, and returns those to attend to. If the length of the past is
   given, the cache has a fixed size and the fresh steps go into it. */
static kiln_value *with_past(kiln_builder *builder, onnx_node *node, int past_input,
                             kiln_value *fresh) {
  int output = 1 + past_input - HEADS_PAST_KEY;
  kiln_value *past = onnx_optional_input(node, past_input);
  if (past == NULL || onnx_optional_input(node, HEADS_PAST_LENGTH) == NULL) {
    kiln_value *present = kiln_append_steps(builder, past, fresh);
    onnx_set_output(node, output, present);
    return present;
  }
  onnx_leave_to_host(node, "a cache of a fixed size");
  kiln_expect_rank(past, RANK, "the cache");
  const kiln_size *start = kiln_value_as_size(builder, onnx_input(node, HEADS_PAST_LENGTH), 0);
  const kiln_size *steps = kiln_dimension(fresh, STEP_AXIS);
  const kiln_size *total = kiln_size_add(start, steps);
  kiln_require(builder, total, KILN_AT_MOST, kiln_dimension(past, STEP_AXIS),
               "past_sequence_length plus the new tokens, and the cache");
  kiln_value *places = kiln_add(builder, kiln_positions(builder, KILN_I64, steps, 0, 1),
                                kiln_size_value(builder, start, KILN_I64));
  kiln_value *present = kiln_scatter(builder, past, fresh, &places, 1, STEP_AXIS, KILN_NO_OP);
  onnx_set_output(node, output, present);
  kiln_value *used =
      kiln_slice_axis(builder, present, STEP_AXIS, kiln_fixed_size(builder, 0), total, 1);
  kiln_value *beams = onnx_optional_input(node, HEADS_BEAMS);
  return beams == NULL ? used : follow_beams(builder, used, beams, start);
}

/* Keys and values that already have heads come from a cache, and have their bias too. */
static kiln_value *multi_head_attention(kiln_builder *builder, onnx_node *node) {
  kiln_value *bias = onnx_optional_input(node, HEADS_BIAS);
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
  kiln_attention operands = {projected[0], .bias = onnx_optional_input(node, HEADS_ATTENTION_BIAS)};
  operands.key = with_past(builder, node, HEADS_PAST_KEY, projected[1]);
  operands.value = with_past(builder, node, HEADS_PAST_VALUE, projected[2]);
  kiln_attended attended =
      attend_masked(builder, node, &operands, onnx_optional_input(node, HEADS_MASK), projected[1]);
  onnx_set_output(node, 3, attended.biased_scores);
  return kiln_join_heads(builder, attended.result);
}

const onnx_op onnx_fused_attention_ops[] = {
    {"Attention", attention, ONNX_WIDENED},
    {"MultiHeadAttention", multi_head_attention, ONNX_WIDENED},
    {NULL},
};
