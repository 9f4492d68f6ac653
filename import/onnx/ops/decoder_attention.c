/* ONNX Runtime's ops for language models, which keep a cache and rotate by position. */
#include <math.h>

#include "import/decompose/attention.h"
#include "import/onnx/ops.h"
#include "import/onnx/ops/sequence.h"

enum { HEAD_AXIS = 1, STEP_AXIS, FEATURE_AXIS, RANK };
enum { PROJECTIONS = 3 }; /* Query, key and value. */

/* Rotary embedding */

/* [batch or 1, steps], counting on from each entry's start. */
static kiln_value *positions_from(kiln_builder *builder, kiln_value *starts, const kiln_value *x) {
  kiln_value *steps = kiln_positions(builder, KILN_I64, kiln_dimension(x, STEP_AXIS), 1, 2);
  return kiln_add(builder, steps, kiln_along_axis(builder, starts, 0, 2));
}

static kiln_value *rotate(kiln_builder *builder, kiln_value *x, kiln_value *positions,
                          kiln_value *cosines, kiln_value *sines, bool interleaved) {
  return kiln_rotate_pairs(builder, x, onnx_table_row(builder, cosines, positions),
                           onnx_table_row(builder, sines, positions), interleaved);
}

/* ONNX Runtime accepts a matrix that is wider than it needs, but reads on from one row into the
   next as if it were not. */
static kiln_value *narrowed(kiln_builder *builder, kiln_value *matrix, const kiln_size *width) {
  if (kiln_dimension(matrix, 1) == width) return matrix;
  kiln_shape shape = {2, {kiln_dimension(matrix, 0), width}};
  kiln_value *elements =
      kiln_slice_axis(builder, kiln_flatten(builder, matrix), 0, kiln_fixed_size(builder, 0),
                      kiln_size_multiply(shape.sizes[0], width), 1);
  return kiln_reshape(builder, elements, &shape);
}

enum { ROTARY_INPUT, ROTARY_POSITIONS, ROTARY_COSINES, ROTARY_SINES };

static int rotary_head_count(kiln_builder *builder, const onnx_node *node) {
  if (onnx_flag(node, "num_heads") || onnx_flag(node, "rotary_embedding_dim")) {
    return onnx_count(node, "num_heads");
  }
  const kiln_value *x = onnx_input(node, ROTARY_INPUT);
  kiln_expect_rank(x, RANK - 1, "an input with joined heads");
  const kiln_size *features =
      kiln_size_times(kiln_dimension(onnx_input(node, ROTARY_COSINES), 1), 2);
  return (int)onnx_known_size(builder, node,
                              kiln_size_floor_divide(kiln_dimension(x, 2), features));
}

/* A table with a column for each rotated pair. */
static kiln_value *rotary_table(kiln_builder *builder, const onnx_node *node, int position,
                                const kiln_value *x) {
  kiln_value *table = onnx_input(node, position);
  const kiln_size *width = kiln_dimension(table, 1);
  if (!onnx_flag(node, "rotary_embedding_dim")) {
    kiln_require(builder, width, KILN_EQUALS,
                 kiln_size_floor_over(kiln_dimension(x, FEATURE_AXIS), 2),
                 "columns of a table and half of a head");
    return table;
  }
  const kiln_size *pairs = kiln_fixed_size(builder, onnx_count(node, "rotary_embedding_dim") / 2);
  kiln_require(builder, pairs, KILN_AT_MOST, width,
               "half of rotary_embedding_dim and the columns of a table");
  return narrowed(builder, table, pairs);
}

static kiln_value *rotary_embedding(kiln_builder *builder, onnx_node *node) {
  onnx_refuse_flag(node, "is_packed_batching");
  onnx_ignore(node, "scale"); /* ONNX Runtime's kernel makes no use of it either. */
  kiln_expect_rank(onnx_input(node, ROTARY_COSINES), 2, "the cosines");
  kiln_expect_rank(onnx_input(node, ROTARY_SINES), 2, "the sines");
  kiln_value *x = onnx_input(node, ROTARY_INPUT);
  bool has_heads = kiln_rank(x) == RANK;
  if (has_heads) {
    onnx_ignore(node, "num_heads");
  } else {
    x = kiln_split_heads(builder, x, rotary_head_count(builder, node));
  }
  kiln_value *positions = onnx_input(node, ROTARY_POSITIONS);
  if (kiln_rank(positions) < 2) positions = positions_from(builder, positions, x);
  kiln_value *cosines = rotary_table(builder, node, ROTARY_COSINES, x);
  kiln_value *sines = rotary_table(builder, node, ROTARY_SINES, x);
  x = rotate(builder, x, positions, cosines, sines, onnx_flag(node, "interleaved"));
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
  GROUP_SINKS,
  GROUP_INPUTS,
};

static void refuse_group_variants(const onnx_node *node) {
  static const char *const later_inputs[] = {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight",
                                             "query_seqlens"};
  for (int i = 0; i < KILN_COUNT_OF(later_inputs); i++) {
    onnx_refuse_input(node, GROUP_INPUTS + i, later_inputs[i]);
  }
  /* These are for the norms of queries and keys, whose weights are refused. */
  onnx_ignore(node, "qk_norm_epsilon");
  onnx_ignore(node, "q_norm_epsilon");
  onnx_ignore(node, "k_norm_epsilon");
  onnx_refuse_flag(node, "qk_output");
  onnx_refuse_flag(node, "kv_cache_bit_width");
  onnx_refuse_flag(node, "sliding_window_cache");
  static const char *const unquantized[] = {"NONE", NULL};
  onnx_choice(node, "k_quant_type", unquantized);
  onnx_choice(node, "v_quant_type", unquantized);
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

/* Where the new steps of each batch entry lie in its sequence. */
typedef struct placement {
  const kiln_size *total;      /* The longest that a sequence is, with the new steps. */
  kiln_value *is_first_prompt; /* Then an entry may be padded at its end, and has no past. */
  kiln_value *lengths;         /* These two are i64[batch]. */
  kiln_value *starts;
  bool borrows_cache; /* There are no new keys, since another layer has put them in the cache. */
} placement;

static placement place_steps(kiln_builder *builder, const onnx_node *node,
                             const kiln_attention *operands) {
  const kiln_size *steps = kiln_dimension(operands->query, STEP_AXIS);
  const kiln_size *new_keys = kiln_dimension(operands->key, STEP_AXIS);
  const kiln_value *past = onnx_optional_input(node, GROUP_PAST_KEY);
  bool borrows_cache = past != NULL && kiln_size_is(new_keys, 0);
  if (!borrows_cache) kiln_require(builder, new_keys, KILN_EQUALS, steps, "new keys and queries");
  if (past != NULL) kiln_expect_rank(past, RANK, "the cache");
  const kiln_size *room = past == NULL ? steps
                                       : kiln_size_add(kiln_dimension(past, STEP_AXIS),
                                                       borrows_cache ? new_keys : steps);
  const kiln_size *total = kiln_value_as_size(builder, onnx_input(node, GROUP_TOTAL), 0);
  kiln_require(builder, steps, KILN_AT_MOST, total, "new tokens and total_sequence_length");
  kiln_require(builder, total, KILN_AT_MOST, room,
               "total_sequence_length and the cache plus the new tokens");

  kiln_value *step_count = kiln_size_value(builder, steps, KILN_I64);
  kiln_value *total_count = kiln_size_value(builder, total, KILN_I64);
  kiln_value *is_first = kiln_equal(builder, total_count, step_count);
  kiln_value *last_steps =
      kiln_flatten(builder, kiln_cast(builder, onnx_input(node, GROUP_LAST_STEPS), KILN_I64));
  kiln_value *lengths = kiln_with_number(builder, KILN_OP_ADD, last_steps, 1);
  kiln_value *fits = kiln_and(builder, kiln_less_equal(builder, step_count, lengths),
                              kiln_less_equal(builder, lengths, total_count));
  kiln_assert(builder, kiln_select(builder, is_first, kiln_is_positive(builder, lengths), fits),
              "seqlens_k does not fit the new tokens and total_sequence_length");
  kiln_value *starts = kiln_select(builder, is_first, kiln_index_constant(builder, 0),
                                   kiln_sub(builder, lengths, step_count));
  return (placement){past == NULL ? steps : total, is_first, lengths, starts, borrows_cache};
}

/* A cache of 16-bit floats arrives widened. It is written as it is stored, so that it can grow in
   place. */
static kiln_value *as_stored(const onnx_node *node, int position) {
  kiln_value *past = onnx_optional_input(node, position);
  if (past == NULL || past->node->op != KILN_OP_CAST) return past;
  kiln_value *source = kiln_operand(past->node, 0);
  return source->type.dtype == node->unwidened_dtype ? source : past;
}

/* Each entry's past, its fresh steps, and then zeros: whatever stood in the unused room may be NaN.
   The cache grows if it is shorter than the total. */
static kiln_value *write_cache(kiln_builder *builder, kiln_value *past, kiln_value *fresh,
                               const placement *placed) {
  if (past == NULL) return fresh;
  kiln_expect_rank(past, RANK, "the cache");
  const kiln_size *room = kiln_dimension(past, STEP_AXIS);
  if (placed->borrows_cache) {
    kiln_value *steps = kiln_positions(builder, KILN_I64, room, STEP_AXIS, RANK);
    kiln_value *is_used =
        kiln_less(builder, steps, kiln_along_axis(builder, placed->lengths, 0, RANK));
    return kiln_select(builder, is_used, past, kiln_number_like(builder, past, 0));
  }
  kiln_attributes attributes = {.axis = STEP_AXIS,
                                .offsets = {1, {placed->total}},
                                .shape = {1, {kiln_size_max(room, placed->total)}}};
  kiln_value *starts =
      kiln_broadcast(builder, placed->starts, &(kiln_shape){1, {kiln_dimension(fresh, 0)}});
  kiln_value *operands[] = {past, kiln_cast(builder, fresh, past->type.dtype), starts};
  return kiln_build(builder, KILN_OP_REPLACE_TAIL, operands, KILN_COUNT_OF(operands), &attributes);
}

/* Of the positions that are given for a first prompt, only the very first counts. */
static kiln_value *given_positions(kiln_builder *builder, kiln_value *given, const kiln_value *x,
                                   const placement *placed) {
  kiln_expect_rank(given, 2, "the positions");
  given = kiln_cast(builder, given, KILN_I64);
  kiln_value *first =
      onnx_item(builder, kiln_flatten(builder, given), kiln_index_constant(builder, 0));
  given = narrowed(builder, given, kiln_dimension(x, STEP_AXIS));
  return kiln_select(builder, placed->is_first_prompt, positions_from(builder, first, x), given);
}

static void rotate_group(kiln_builder *builder, const onnx_node *node, kiln_attention *operands,
                         const placement *placed) {
  bool interleaved = onnx_flag(node, "rotary_interleaved");
  if (!onnx_flag(node, "do_rotary")) return;
  kiln_value *given = onnx_optional_input(node, GROUP_POSITIONS);
  kiln_value *positions = given != NULL ? given_positions(builder, given, operands->query, placed)
                                        : positions_from(builder, placed->starts, operands->query);
  kiln_value *cosines = onnx_input(node, GROUP_COSINES);
  kiln_value *sines = onnx_input(node, GROUP_SINES);
  operands->query = rotate(builder, operands->query, positions, cosines, sines, interleaved);
  if (placed->borrows_cache) return;
  operands->key = rotate(builder, operands->key, positions, cosines, sines, interleaved);
}

static void mask_group(kiln_builder *builder, const onnx_node *node, kiln_attention *operands,
                       const placement *placed) {
  int64_t window = onnx_integer(node, "local_window_size", -1);
  if (window == 0) {
    kiln_raise(KILN_INVALID_MODEL, "the attribute \"local_window_size\" must be positive or -1");
  }
  bool is_causal = onnx_integer(node, "causal", 1) != 0;
  operands->bias = onnx_optional_input(node, GROUP_BIAS);
  kiln_mask_band(builder, operands, placed->starts, window > 0 ? window - 1 : -1,
                 is_causal ? 0 : -1);
  kiln_mask_padding(builder, operands, placed->lengths, -INFINITY);
  /* The window of a query far into the padding holds nothing else. */
  operands->zeroes_blind_queries = window > 0;
}

static kiln_value *group_query_attention(kiln_builder *builder, onnx_node *node) {
  refuse_group_variants(node);
  kiln_attention operands = group_operands(builder, node);
  placement placed = place_steps(builder, node, &operands);
  rotate_group(builder, node, &operands, &placed);
  kiln_value **cached[] = {&operands.key, &operands.value};
  for (int i = 0; i < KILN_COUNT_OF(cached); i++) {
    kiln_value *past = as_stored(node, GROUP_PAST_KEY + i);
    kiln_value *cache = write_cache(builder, past, *cached[i], &placed);
    onnx_set_output(node, 1 + i, cache);
    kiln_value *used =
        kiln_slice_axis(builder, cache, STEP_AXIS, kiln_fixed_size(builder, 0), placed.total, 1);
    *cached[i] = kiln_cast(builder, used, operands.query->type.dtype);
  }
  mask_group(builder, node, &operands, &placed);
  operands.sinks = onnx_optional_input(node, GROUP_SINKS);
  if (onnx_integer(node, "smooth_softmax", 0) == 1 && operands.sinks == NULL) {
    operands.sinks = kiln_number_like(builder, operands.query, 0);
  }
  return kiln_join_heads(builder, kiln_attend(builder, &operands).result);
}

const onnx_op onnx_decoder_attention_ops[] = {
    {"GroupQueryAttention", group_query_attention, ONNX_WIDENED},
    {"RotaryEmbedding", rotary_embedding, ONNX_WIDENED},
    {NULL},
};
