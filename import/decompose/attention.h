/* Scaled dot-product attention and rotary embedding, on [batch, heads, sequence, features]. */
#ifndef KILN_IMPORT_DECOMPOSE_ATTENTION_H
#define KILN_IMPORT_DECOMPOSE_ATTENTION_H

#include "import/decompose/elementwise.h"

/* From and to [batch, sequence, heads * features]. */
kiln_value *kiln_split_heads(kiln_builder *builder, kiln_value *x, int64_t head_count);
kiln_value *kiln_join_heads(kiln_builder *builder, kiln_value *x);

/* `past` may be NULL. */
kiln_value *kiln_append_steps(kiln_builder *builder, kiln_value *past, kiln_value *fresh);

/* The keys and values may have fewer heads than the queries, which then share them in groups. */
typedef struct kiln_attention {
  kiln_value *query;
  kiln_value *key;
  kiln_value *value;
  kiln_value *bias;          /* Broadcasts to [batch, heads, queries, keys]; or NULL. */
  kiln_value *sinks;         /* Scores that only join the softmax's sum: [heads or 1]; or NULL. */
  double scale;              /* 0 means 1 / sqrt(features). */
  double softcap;            /* 0 means none. */
  bool zeroes_blind_queries; /* Those whose bias is all -inf, which would give NaN. */
} kiln_attention;

typedef struct kiln_attended {
  kiln_value *result;
  kiln_value *scores; /* These three are [batch, heads, queries, keys]. */
  kiln_value *biased_scores;
  kiln_value *weights;
} kiln_attended;

/* The i64 number of each query and of each key, on its axis of a bias. */
kiln_value *kiln_query_positions(kiln_builder *builder, const kiln_attention *attention);
kiln_value *kiln_key_positions(kiln_builder *builder, const kiln_attention *attention);

/* Adds `penalty` to the bias wherever `is_seen` is false. */
void kiln_mask_keys(kiln_builder *builder, kiln_attention *attention, kiln_value *is_seen,
                    double penalty);

/* Hides the keys more than `behind` before a query or `ahead` after it; a negative limit is none.
   The first query stands at the key `start`, an i64 scalar or one for each batch entry. */
void kiln_mask_band(kiln_builder *builder, kiln_attention *attention, kiln_value *start,
                    int64_t behind, int64_t ahead);

/* Hides each batch entry's keys from its length on. */
void kiln_mask_padding(kiln_builder *builder, kiln_attention *attention, kiln_value *lengths,
                       double penalty);

kiln_attended kiln_attend(kiln_builder *builder, const kiln_attention *attention);

/* Rotates pairs among the first features by angles given as [batch or 1, sequence, pairs]. A pair
   is two neighbours if `interleaved`, else one feature from each half. */
kiln_value *kiln_rotate_pairs(kiln_builder *builder, kiln_value *x, kiln_value *cosines,
                              kiln_value *sines, bool interleaved);

#endif
