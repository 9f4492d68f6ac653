/* An attention node stands for dot(softmax(f(dot(queries, keys))), values), with an elementwise f,
   such as a scale and a mask.

   Its first operands are what it reads: the queries [.., rows, depth], the keys [.., depth, count],
   the values [.., count, width], and any others that f takes. Its last two are expressions over
   those, which nothing else uses. The template evaluates them in its own loops. */
#ifndef KILN_LOWER_STRATEGY_ATTENTION_NODES_H
#define KILN_LOWER_STRATEGY_ATTENTION_NODES_H

#include "graph/graph.h"

enum { KILN_QUERIES, KILN_KEYS, KILN_VALUES };
enum { KILN_ATTENTION_EXPRESSIONS = 2 };

/* The depth and the width are constants, and at most this. A tile's rows of both are on the stack.
 */
enum { KILN_MAX_HEAD_FEATURES = 256 };

/* The depth, for KILN_QUERIES; or the width, for KILN_VALUES. */
static inline int64_t kiln_feature_count(const kiln_node *attention, int position) {
  const kiln_value *operand = kiln_operand(attention, position);
  return kiln_dimension(operand, kiln_rank(operand) - 1)->bounds.high;
}

static inline const kiln_size *kiln_key_count(const kiln_node *attention) {
  const kiln_value *keys = kiln_operand(attention, KILN_KEYS);
  return kiln_dimension(keys, kiln_rank(keys) - 1);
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
