/* An attention node stands for dot(softmax(f(dot(queries, keys))), values), with an elementwise f,
   such as a scale and a mask. A row of the softmax is NaN throughout if all of its keys are masked
   by -inf, or if a score is NaN or +inf. With `clears_nan_rows`, such a row gives zeros.

   Its first operands are what it reads: the queries [.., rows, depth], the keys [.., depth, count],
   the values [.., count, width], and any others that f takes. Its last two are expressions over
   those, which nothing else uses. The template evaluates them in its own loops.

   Few queries, as in decoding, are too little work to divide among threads, so their keys are
   divided. An attention_parts node, with the same operands, takes the queries through each *part*
   of the keys. It gives f64 [.., rows, parts * (width + 2)]: for each part the totals of the
   weighted values, the total of the weights, and the greatest score. The attention node takes that
   as its operand before the expressions, and only merges it. With many queries there are no parts.
 */
#ifndef KILN_LOWER_STRATEGY_ATTENTION_NODES_H
#define KILN_LOWER_STRATEGY_ATTENTION_NODES_H

#include "base/system/target.h"
#include "graph/graph.h"

enum { KILN_QUERIES, KILN_KEYS, KILN_VALUES };
enum { KILN_ATTENTION_EXPRESSIONS = 2 };

/* The depth and the width are constants, and at most this. A tile's rows of both are on the stack.
 */
enum { KILN_MAX_HEAD_FEATURES = 256 };

/* It does not depend on the number of threads, so neither do results. */
enum { KILN_KEYS_IN_PART = 256 };

/* What a part's record holds after the `width` totals of the values. */
enum { KILN_PART_WEIGHT, KILN_PART_PEAK, KILN_PART_EXTRAS };

/* Up to this many queries count as few. */
static inline int kiln_few_queries(const kiln_target *target) {
  return kiln_float_lanes(target);
}

/* The depth, for KILN_QUERIES; or the width, for KILN_VALUES. */
static inline int64_t kiln_feature_count(const kiln_node *attention, int position) {
  const kiln_value *operand = kiln_operand(attention, position);
  return kiln_dimension(operand, kiln_rank(operand) - 1)->bounds.high;
}

static inline const kiln_size *kiln_key_count(const kiln_node *attention) {
  const kiln_value *keys = kiln_operand(attention, KILN_KEYS);
  return kiln_dimension(keys, kiln_rank(keys) - 1);
}

static inline const kiln_size *kiln_query_count(const kiln_node *attention) {
  return kiln_dimension(attention->results, kiln_rank(attention->results) - 2);
}

static inline int64_t kiln_part_record_length(const kiln_node *attention) {
  return kiln_feature_count(attention, KILN_VALUES) + KILN_PART_EXTRAS;
}

/* `parts` is the result of an attention_parts node. */
static inline const kiln_size *kiln_part_count(const kiln_value *parts) {
  return kiln_size_floor_over(kiln_dimension(parts, kiln_rank(parts) - 1),
                              kiln_part_record_length(parts->node));
}

/* Only for an attention node whose queries may be few. */
static inline const kiln_value *kiln_attention_parts(const kiln_node *attention) {
  return kiln_operand(attention, attention->operands.count - KILN_ATTENTION_EXPRESSIONS - 1);
}

/* f of a stand_in for the product of a query and a key. */
static inline const kiln_value *kiln_attention_scores(const kiln_node *attention) {
  return kiln_operand(attention, attention->operands.count - 2);
}

/* What the last steps of f, which only scale and mask, make of a product of 0. It is a constant if
   nothing is masked. */
static inline const kiln_value *kiln_attention_mask(const kiln_node *attention) {
  return kiln_operand(attention, attention->operands.count - 1);
}

#endif
