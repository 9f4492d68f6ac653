/* The two ways in which the attention template takes some queries through keys. Both use an
   online softmax: they take the keys in chunks, and rescale their totals when the peak rises. */
#ifndef KILN_LOWER_TEMPLATES_ATTENTION_COMMON_H
#define KILN_LOWER_TEMPLATES_ATTENTION_COMMON_H

#include "lower/emit/emitter.h"

/* A mask this far below a query's peak gives a weight of 0, whatever the product is. The peak
   starts at the lowest finite number. So -inf hides a key at once, but a finite mask only once
   another key has a real score, and a row that is masked throughout gives what the softmax does. */
#define KILN_MASKED_DISTANCE 1e29

/* Buffers on the stack, with room for each query of a tile. */
typedef struct kiln_attention_stack {
  kiln_instruction *peaks;  /* f32, the greatest score so far. */
  kiln_instruction *totals; /* f64 [width + 1], of the weighted values and then of the weights. */
} kiln_attention_stack;

kiln_instruction *kiln_emit_weights(kiln_emitter *emitter, kiln_instruction *scores,
                                    kiln_instruction *peaks);

/* Adds a chunk's f32 sum to the totals at `slot`. `decay`, in f64, brings what the earlier chunks
   gave to the scale of the new peak. */
void kiln_add_to_totals(kiln_emitter *emitter, const kiln_attention_stack *stack,
                        const kiln_size *slot, kiln_instruction *decay, kiln_instruction *sum);

/* What a total is multiplied by, given the sum of its weights. With no keys, the result is 0. */
kiln_instruction *kiln_emit_normalizer(kiln_emitter *emitter, kiln_instruction *sum);

/* The result that a total gives. */
kiln_instruction *kiln_emit_normalized(kiln_emitter *emitter, kiln_instruction *total,
                                       kiln_instruction *normalizer);

/* For many queries: up to `lanes` of one head, from the result's index `first` on. */
void kiln_emit_attention_tile(kiln_emitter *emitter, const kiln_attention_stack *stack,
                              const kiln_index *first, int lanes);

/* For few: all queries of `head_count` neighbouring heads, which must share their keys, through one
   part of the keys. */
void kiln_emit_attention_rows(kiln_emitter *emitter, const kiln_attention_stack *stack,
                              const kiln_index *first, const kiln_size *head_count,
                              const kiln_size *part);

/* Gives the results of one head's few queries, from what their parts have given. */
void kiln_emit_attention_merge(kiln_emitter *emitter, const kiln_index *first);

#endif
