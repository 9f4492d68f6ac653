#include "import/decompose/attention.h"

#include <math.h>

#include "import/decompose/normalization.h"
#include "import/decompose/products.h"

enum { BATCH_AXIS, HEAD_AXIS, STEP_AXIS, FEATURE_AXIS, RANK };

kiln_value *kiln_split_heads(kiln_builder *builder, kiln_value *x, int64_t head_count) {
  kiln_expect_rank(x, RANK - 1, "an input with joined heads");
  x = kiln_split_axis(builder, x, STEP_AXIS, kiln_fixed_size(builder, head_count));
  return kiln_move_axis(builder, x, STEP_AXIS, HEAD_AXIS);
}

kiln_value *kiln_join_heads(kiln_builder *builder, kiln_value *x) {
  return kiln_merge_axes(builder, kiln_move_axis(builder, x, HEAD_AXIS, STEP_AXIS), STEP_AXIS,
                         RANK);
}

kiln_value *kiln_append_steps(kiln_builder *builder, kiln_value *past, kiln_value *fresh) {
  return past == NULL ? fresh : kiln_concat(builder, (kiln_value *[]){past, fresh}, 2, STEP_AXIS);
}

/* Masks */

kiln_value *kiln_query_positions(kiln_builder *builder, const kiln_attention *attention) {
  return kiln_positions(builder, KILN_I64, kiln_dimension(attention->query, STEP_AXIS), RANK - 2,
                        RANK);
}

kiln_value *kiln_key_positions(kiln_builder *builder, const kiln_attention *attention) {
  return kiln_positions(builder, KILN_I64, kiln_dimension(attention->key, STEP_AXIS), RANK - 1,
                        RANK);
}

void kiln_mask_keys(kiln_builder *builder, kiln_attention *attention, kiln_value *is_seen,
                    double penalty) {
  kiln_value *zero = kiln_number_like(builder, attention->query, 0);
  kiln_value *bias = kiln_select(builder, is_seen, zero, kiln_number_like(builder, zero, penalty));
  attention->bias = kiln_add_optional(builder, bias, attention->bias);
}

static kiln_value *by_batch_entry(kiln_builder *builder, kiln_value *numbers) {
  return kiln_along_axis(builder, kiln_cast(builder, numbers, KILN_I64), BATCH_AXIS, RANK);
}

void kiln_mask_band(kiln_builder *builder, kiln_attention *attention, kiln_value *start,
                    int64_t behind, int64_t ahead) {
  kiln_value *queries =
      kiln_add(builder, kiln_query_positions(builder, attention), by_batch_entry(builder, start));
  kiln_value *lead = kiln_sub(builder, kiln_key_positions(builder, attention), queries);
  if (behind >= 0) {
    kiln_mask_keys(builder, attention,
                   kiln_less_equal(builder, kiln_index_constant(builder, -behind), lead),
                   -INFINITY);
  }
  if (ahead >= 0) {
    kiln_mask_keys(builder, attention,
                   kiln_less_equal(builder, lead, kiln_index_constant(builder, ahead)), -INFINITY);
  }
}

void kiln_mask_padding(kiln_builder *builder, kiln_attention *attention, kiln_value *lengths,
                       double penalty) {
  kiln_value *keys = kiln_key_positions(builder, attention);
  kiln_mask_keys(builder, attention, kiln_less(builder, keys, by_batch_entry(builder, lengths)),
                 penalty);
}

/* Attention. Shared heads get an axis of their own, over which the keys and values broadcast. */

static bool shares_heads(const kiln_attention *attention) {
  return kiln_dimension(attention->query, HEAD_AXIS) != kiln_dimension(attention->key, HEAD_AXIS);
}

static kiln_value *grouped(kiln_builder *builder, const kiln_attention *attention, kiln_value *x) {
  x = kiln_raise_rank(builder, x, RANK);
  kiln_expect_rank(x, RANK, "an operand of attention");
  if (!shares_heads(attention)) return x;
  if (kiln_size_is(kiln_dimension(x, HEAD_AXIS), 1)) return kiln_insert_axis(builder, x, HEAD_AXIS);
  return kiln_split_axis(builder, x, HEAD_AXIS, kiln_dimension(attention->key, HEAD_AXIS));
}

static kiln_value *ungrouped(kiln_builder *builder, const kiln_attention *attention,
                             kiln_value *x) {
  return shares_heads(attention) ? kiln_merge_axes(builder, x, HEAD_AXIS, HEAD_AXIS + 2) : x;
}

static kiln_value *score(kiln_builder *builder, const kiln_attention *attention) {
  kiln_dtype dtype = attention->query->type.dtype;
  kiln_value *query = grouped(builder, attention, attention->query);
  kiln_value *key = kiln_transpose_matrices(builder, grouped(builder, attention, attention->key));
  kiln_value *scores = kiln_dot(builder, query, key, dtype);
  if (attention->scale != 0) {
    scores = kiln_scale(builder, scores, attention->scale);
  } else {
    kiln_value *features =
        kiln_size_value(builder, kiln_dimension(attention->query, FEATURE_AXIS), dtype);
    scores = kiln_mul(builder, scores, kiln_reciprocal(builder, kiln_sqrt(builder, features)));
  }
  if (attention->softcap <= 0) return scores;
  return kiln_scale(builder,
                    kiln_tanh(builder, kiln_scale(builder, scores, 1 / attention->softcap)),
                    attention->softcap);
}

static kiln_value *weigh_keys(kiln_builder *builder, const kiln_attention *attention,
                              kiln_value *scores, const kiln_integers *keys) {
  if (attention->sinks == NULL) return kiln_softmax(builder, scores, keys);
  kiln_value *sinks =
      grouped(builder, attention, kiln_along_axis(builder, attention->sinks, HEAD_AXIS, RANK));
  kiln_value *peak = kiln_max(builder, kiln_reduce(builder, KILN_OP_MAX, scores, keys), sinks);
  kiln_value *weights = kiln_exp(builder, kiln_sub(builder, scores, peak));
  kiln_value *sum = kiln_add(builder, kiln_reduce(builder, KILN_OP_ADD, weights, keys),
                             kiln_exp(builder, kiln_sub(builder, sinks, peak)));
  return kiln_mul(builder, weights, kiln_reciprocal(builder, sum));
}

kiln_attended kiln_attend(kiln_builder *builder, const kiln_attention *attention) {
  kiln_value *scores = score(builder, attention);
  kiln_value *bias = attention->bias == NULL ? NULL : grouped(builder, attention, attention->bias);
  kiln_value *biased = kiln_add_optional(builder, scores, bias);
  kiln_integers keys = {1, {kiln_rank(scores) - 1}};
  kiln_value *weights = weigh_keys(builder, attention, biased, &keys);
  kiln_value *result = kiln_dot(builder, weights, grouped(builder, attention, attention->value),
                                weights->type.dtype);
  if (attention->zeroes_blind_queries && bias != NULL) {
    kiln_value *peak = kiln_reduce(builder, KILN_OP_MAX, bias, &keys);
    kiln_value *is_blind = kiln_with_number(builder, KILN_OP_EQUAL, peak, -INFINITY);
    weights = kiln_select(builder, is_blind, kiln_number_like(builder, peak, 0), weights);
    result = kiln_select(builder, is_blind, kiln_number_like(builder, peak, 0), result);
  }
  kiln_attended attended = {ungrouped(builder, attention, result)};
  attended.scores = ungrouped(builder, attention, scores);
  attended.biased_scores = ungrouped(builder, attention, biased);
  attended.weights = ungrouped(builder, attention, weights);
  return attended;
}

kiln_value *kiln_rotate_pairs(kiln_builder *builder, kiln_value *x, kiln_value *cosines,
                              kiln_value *sines, bool interleaved) {
  kiln_expect_rank(x, RANK, "the rotated input");
  kiln_expect_rank(cosines, RANK - 1, "the cosines");
  cosines = kiln_insert_axis(builder, cosines, HEAD_AXIS);
  sines = kiln_insert_axis(builder, sines, HEAD_AXIS);
  const kiln_size *pairs = kiln_dimension(cosines, FEATURE_AXIS);
  int stride = interleaved ? 2 : 1;
  const kiln_size *partner = interleaved ? kiln_fixed_size(builder, 1) : pairs;
  kiln_value *first =
      kiln_slice_axis(builder, x, FEATURE_AXIS, kiln_fixed_size(builder, 0), pairs, stride);
  kiln_value *second = kiln_slice_axis(builder, x, FEATURE_AXIS, partner, pairs, stride);
  kiln_value *halves[] = {kiln_mul(builder, first, cosines), kiln_mul(builder, first, sines)};
  halves[0] = kiln_sub(builder, halves[0], kiln_mul(builder, second, sines));
  halves[1] = kiln_add(builder, halves[1], kiln_mul(builder, second, cosines));
  kiln_value *rotated = interleaved ? kiln_merge_axes(builder, kiln_stack(builder, halves, 2, RANK),
                                                      FEATURE_AXIS, RANK + 1)
                                    : kiln_concat(builder, halves, 2, FEATURE_AXIS);
  const kiln_size *done = kiln_dimension(rotated, FEATURE_AXIS);
  const kiln_size *rest = kiln_size_subtract(kiln_dimension(x, FEATURE_AXIS), done);
  if (kiln_size_is(rest, 0)) return rotated;
  kiln_value *parts[] = {rotated, kiln_slice_axis(builder, x, FEATURE_AXIS, done, rest, 1)};
  return kiln_concat(builder, parts, KILN_COUNT_OF(parts), FEATURE_AXIS);
}
