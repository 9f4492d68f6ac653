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
  GROUP_KEY_SCALE,
  GROUP_VALUE_SCALE,
  GROUP_QUERY_NORM,
  GROUP_KEY_NORM,
  GROUP_NEW_LENGTHS,
};

static void refuse_group_variants(const onnx_node *node) {
  onnx_refuse_input(node, GROUP_KEY_SCALE, "k_scale");
  onnx_refuse_input(node, GROUP_VALUE_SCALE, "v_scale");
  onnx_refuse_input(node, GROUP_QUERY_NORM, "q_norm_weight");
  onnx_refuse_input(node, GROUP_KEY_NORM, "k_norm_weight");
  /* These are for the norms of queries and keys, whose weights are refused. */
  onnx_ignore(node, "qk_norm_epsilon");
  onnx_ignore(node, "q_norm_epsilon");
  onnx_ignore(node, "k_norm_epsilon");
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
  bool borrows_cache;   /* There are no new keys, since another layer has put them in the cache. */
  kiln_value *is_token; /* With query_seqlens, bool[batch, steps]: false for padding. Else NULL. */
} placement;

static kiln_value *lengths_after(kiln_builder *builder, const onnx_node *node) {
  kiln_value *last_steps =
      kiln_flatten(builder, kiln_cast(builder, onnx_input(node, GROUP_LAST_STEPS), KILN_I64));
  return kiln_with_number(builder, KILN_OP_ADD, last_steps, 1);
}

static kiln_value *lies_between(kiln_builder *builder, kiln_value *numbers, int64_t low,
                                const kiln_size *high) {
  return kiln_and(builder, kiln_less_equal(builder, kiln_index_constant(builder, low), numbers),
                  kiln_less_equal(builder, numbers, kiln_size_value(builder, high, KILN_I64)));
}

/* With query_seqlens, any chunk may be padded at its end, and the total is only a bound. */
static placement place_padded_steps(kiln_builder *builder, const onnx_node *node,
                                    const kiln_attention *operands) {
  const kiln_size *steps = kiln_dimension(operands->query, STEP_AXIS);
  kiln_require(builder, kiln_dimension(operands->key, STEP_AXIS), KILN_EQUALS, steps,
               "new keys and queries");
  const kiln_value *past = onnx_input(node, GROUP_PAST_KEY);
  kiln_expect_rank(past, RANK, "the cache");
  const kiln_size *room = kiln_dimension(past, STEP_AXIS);
  const kiln_size *total = kiln_value_as_size(builder, onnx_input(node, GROUP_TOTAL), 1);
  kiln_value *counts =
      kiln_flatten(builder, kiln_cast(builder, onnx_input(node, GROUP_NEW_LENGTHS), KILN_I64));
  kiln_value *lengths = lengths_after(builder, node);
  kiln_value *starts = kiln_sub(builder, lengths, counts);
  const kiln_size *last_start =
      kiln_size_min(room, kiln_size_subtract(kiln_size_max(room, total), steps));
  const char *misfit = "query_seqlens and seqlens_k do not fit the new tokens and the cache";
  kiln_assert(builder, lies_between(builder, counts, 0, steps), misfit);
  kiln_assert(builder, lies_between(builder, lengths, 1, total), misfit);
  kiln_assert(builder, lies_between(builder, starts, 0, last_start), misfit);
  kiln_value *is_token = kiln_less(builder, kiln_positions(builder, KILN_I64, steps, 1, 2),
                                   kiln_along_axis(builder, counts, 0, 2));
  return (placement){total, kiln_bool_constant(builder, false), lengths, starts,
                     .is_token = is_token};
}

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
  kiln_value *lengths = lengths_after(builder, node);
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
  if (placed->is_token != NULL) {
    kiln_value *is_token =
        kiln_unsqueeze(builder, placed->is_token, &(kiln_integers){2, {HEAD_AXIS, FEATURE_AXIS}});
    fresh = kiln_select(builder, is_token, fresh, kiln_number_like(builder, fresh, 0));
  }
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
  if (placed->is_token != NULL) {
    /* Those of the padding may lie outside the tables. */
    positions = kiln_select(builder, placed->is_token, positions, kiln_index_constant(builder, 0));
  }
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
  kiln_mask_band(builder, operands, placed->starts, window > 0 ? window - 1 : -1,
                 is_causal ? 0 : -1);
  kiln_mask_padding(builder, operands, placed->lengths, -INFINITY);
  /* The window of a query far into the padding holds nothing else. */
  operands->zeroes_blind_queries = window > 0;
}

/* The fourth output. Before the softmax, a key that is hidden has the score 0. */
static void set_scores(kiln_builder *builder, onnx_node *node, kiln_attention operands,
                       const placement *placed, const kiln_attended *attended) {
  enum { NO_SCORES, BEFORE_SOFTMAX, AFTER_SOFTMAX, OUTPUT = 3 };
  int64_t kind = onnx_integer(node, "qk_output", NO_SCORES);
  if (!onnx_has_output(node, OUTPUT)) return;
  if (kind == AFTER_SOFTMAX) {
    onnx_set_output(node, OUTPUT, attended->weights);
    return;
  }
  if (kind != BEFORE_SOFTMAX) {
    kiln_raise(KILN_INVALID_MODEL,
               "a fourth output needs the attribute \"qk_output\" to be 1 or 2");
  }
  operands.bias = NULL;
  mask_group(builder, node, &operands, placed);
  kiln_value *is_seen = kiln_with_number(builder, KILN_OP_EQUAL, operands.bias, 0);
  kiln_value *zero = kiln_number_like(builder, attended->biased_scores, 0);
  onnx_set_output(node, OUTPUT, kiln_select(builder, is_seen, attended->biased_scores, zero));
}

static kiln_value *group_query_attention(kiln_builder *builder, onnx_node *node) {
  refuse_group_variants(node);
  kiln_attention operands = group_operands(builder, node);
  bool is_padded = onnx_optional_input(node, GROUP_NEW_LENGTHS) != NULL;
  placement placed = is_padded ? place_padded_steps(builder, node, &operands)
                               : place_steps(builder, node, &operands);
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
  operands.bias = onnx_optional_input(node, GROUP_BIAS);
  mask_group(builder, node, &operands, &placed);
  operands.sinks = onnx_optional_input(node, GROUP_SINKS);
  if (onnx_integer(node, "smooth_softmax", 0) == 1 && operands.sinks == NULL) {
    operands.sinks = kiln_number_like(builder, operands.query, 0);
  }
  kiln_attended attended = kiln_attend(builder, &operands);
  set_scores(builder, node, operands, &placed, &attended);
  return kiln_join_heads(builder, attended.result);
}

const onnx_op onnx_decoder_attention_ops[] = {
    {"GroupQueryAttention", group_query_attention, ONNX_WIDENED},
    {"RotaryEmbedding", rotary_embedding, ONNX_WIDENED},
    {NULL},
};
