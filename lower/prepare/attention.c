/* Finds a softmax between two dots, and makes one attention node of them. */
#include <float.h>

#include "graph/copy.h"
#include "graph/position_masks.h"
#include "graph/primitives.h"
#include "lower/prepare/attention_operands.h"
#include "lower/prepare/prepare.h"
#include "lower/strategy/attention_nodes.h"
#include "lower/strategy/graph_queries.h"

enum { MAX_SCORE_STEPS = 8, FEWEST_KEYS = 32, FEWEST_FIXED_ROWS = 16, FEWEST_FEATURES = 16 };

/* The softmax */

static bool is_op(const kiln_value *value, kiln_op op) {
  return value->node->op == op;
}

static kiln_value *operand_of(const kiln_value *value, int position) {
  return kiln_operand(value->node, position);
}

static bool folds_rows_of(const kiln_value *fold, kiln_op combiner, const kiln_value *matrix) {
  if (!is_op(fold, KILN_OP_REDUCE) || operand_of(fold, 0) != matrix) return false;
  kiln_integers last_axis = {1, {kiln_rank(matrix) - 1}};
  const kiln_attributes *attributes = fold->node->attributes;
  return attributes->combiner == combiner && kiln_integers_equal(&attributes->axes, &last_axis);
}

static bool is_scalar_within(const kiln_value *value, double least, double most) {
  if (kiln_literal(value) == NULL || !kiln_is_single(value)) return false;
  double number = kiln_tensor_element(kiln_literal(value), 0).real;
  return least <= number && number <= most;
}

/* Looks through the select that makes 0 of a term whose share of `sum` would be denormal. */
static kiln_value *without_flush(kiln_value *terms, const kiln_value *sum) {
  if (!is_op(terms, KILN_OP_SELECT) || !is_scalar_within(operand_of(terms, 1), 0, 0)) return terms;
  const kiln_value *vanishes = operand_of(terms, 0);
  if (!is_op(vanishes, KILN_OP_LESS) || operand_of(vanishes, 0) != operand_of(terms, 2))
    return terms;
  const kiln_value *limit = operand_of(vanishes, 1);
  bool is_flush = is_op(limit, KILN_OP_MUL) && operand_of(limit, 0) == sum &&
                  is_scalar_within(operand_of(limit, 1), 0, FLT_MIN);
  return is_flush ? operand_of(terms, 2) : terms;
}

/* Looks through a select that makes 0 of NaN, as PyTorch's exporters write after a boolean mask. */
static const kiln_value *without_nan_guard(const kiln_value *weights) {
  if (!is_op(weights, KILN_OP_SELECT) || !is_scalar_within(operand_of(weights, 2), 0, 0)) {
    return weights;
  }
  const kiln_value *is_number = operand_of(weights, 0);
  const kiln_value *guarded = operand_of(weights, 1);
  bool is_guard = is_op(is_number, KILN_OP_EQUAL) && operand_of(is_number, 0) == guarded &&
                  operand_of(is_number, 1) == guarded;
  return is_guard ? guarded : weights;
}

/* What `weights` is the softmax of, along its last axis; or NULL. */
static kiln_value *softmax_operand(const kiln_value *weights) {
  if (!is_op(weights, KILN_OP_DIV) && !is_op(weights, KILN_OP_MUL)) return NULL;
  const kiln_value *sum = operand_of(weights, 1);
  if (is_op(weights, KILN_OP_MUL)) {
    if (!is_op(sum, KILN_OP_DIV) || !is_scalar_within(operand_of(sum, 0), 1, 1)) return NULL;
    sum = operand_of(sum, 1);
  }
  const kiln_value *terms = without_flush(operand_of(weights, 0), sum);
  if (!is_op(terms, KILN_OP_EXP) || !folds_rows_of(sum, KILN_OP_ADD, terms)) return NULL;
  const kiln_value *shifted = operand_of(terms, 0);
  if (!is_op(shifted, KILN_OP_SUB)) return NULL;
  kiln_value *scores = operand_of(shifted, 0);
  return folds_rows_of(operand_of(shifted, 1), KILN_OP_MAX, scores) ? scores : NULL;
}

/* The steps from the first dot to the softmax */

typedef struct score_chain {
  const kiln_node *product;
  const kiln_value *products; /* Its result, or a broadcast of that: see is_broadcast_of_keys. */
  /* From the last to the first, with the operand that each takes the scores as. */
  const kiln_node *steps[MAX_SCORE_STEPS];
  int positions[MAX_SCORE_STEPS];
  int count;
} score_chain;

/* Where the keys and a mask have sizes of different names, either may turn out to be 1. The keys
   can be broadcast in place of the products. */
static bool is_broadcast_of_keys(const kiln_node *node) {
  if (node->op != KILN_OP_BROADCAST || !is_op(kiln_operand(node, 0), KILN_OP_DOT)) return false;
  const kiln_value *products = kiln_operand(node, 0);
  int last = kiln_rank(products) - 1;
  for (int axis = 0; axis < last; axis++) {
    if (kiln_dimension(products, axis) != kiln_dimension(node->results, axis)) return false;
  }
  return true;
}

static bool find_chain(const kiln_value *scores, int depth, score_chain *chain) {
  const kiln_node *node = scores->node;
  if (scores->type.dtype != KILN_F32) return false;
  if (node->op == KILN_OP_DOT || is_broadcast_of_keys(node)) {
    chain->product = node->op == KILN_OP_DOT ? node : kiln_operand(node, 0)->node;
    chain->products = scores;
    chain->count = depth;
    return true;
  }
  if (depth == MAX_SCORE_STEPS || !kiln_op_has(node->op, KILN_ELEMENTWISE)) return false;
  for (int i = 0; i < node->operands.count; i++) {
    const kiln_value *operand = kiln_operand(node, i);
    chain->steps[depth] = node;
    chain->positions[depth] = i;
    if (kiln_shape_equal(&operand->type.shape, &scores->type.shape) &&
        find_chain(operand, depth + 1, chain)) {
      return true;
    }
  }
  return false;
}

/* Whether a step cannot bring a masked score back, nor make a large change of a small one. */
static bool only_scales_or_masks(const kiln_node *step, int position) {
  const double largest_factor = 1e6;
  switch (step->op) {
    case KILN_OP_ADD:
    case KILN_OP_SELECT:
      return true;
    case KILN_OP_SUB:
    case KILN_OP_MAX:
      return position == 0;
    case KILN_OP_MUL:
    case KILN_OP_DIV:
      return position == 0 &&
             is_scalar_within(kiln_operand(step, 1), 1 / largest_factor, largest_factor);
    default:
      return false;
  }
}

/* Matching */

static bool has_head_features(const kiln_value *value) {
  int64_t count;
  return value->type.dtype == KILN_F32 &&
         kiln_size_is_constant(kiln_dimension(value, kiln_rank(value) - 1), &count) &&
         count >= FEWEST_FEATURES && count <= KILN_MAX_HEAD_FEATURES;
}

/* The pipeline of dots and reductions is quicker on sizes that are known to be small, and where its
   vectors suit the layout and those of the template's form for few queries do not. */
static bool gains_by_template(const kiln_node *product, const kiln_value *values) {
  const kiln_value *keys = kiln_operand(product, 1);
  int last = kiln_rank(keys) - 1;
  kiln_bounds rows = kiln_dimension(product->results, last - 1)->bounds;
  if (kiln_dimension(keys, last)->bounds.high < FEWEST_KEYS) return false;
  if (rows.low >= FEWEST_FIXED_ROWS) return true;
  if (!kiln_has_adjacent_columns(values)) return false;
  return rows.high >= FEWEST_FIXED_ROWS || (rows.high == 1 && !kiln_has_adjacent_columns(keys));
}

/* Otherwise the softmax would be repeated for each head of the values. */
static bool has_scores_for_each_head(const kiln_node *product, const kiln_node *node) {
  for (int axis = 0; axis < kiln_rank(node->results) - 1; axis++) {
    if (kiln_dimension(product->results, axis) != kiln_dimension(node->results, axis)) return false;
  }
  return true;
}

/* Constant keys and values are better packed at load, as any weights are. */
static bool is_attention(const kiln_node *node, score_chain *out_chain) {
  if (node->op != KILN_OP_DOT || node->results[0].type.dtype != KILN_F32) return false;
  const kiln_value *scores = softmax_operand(without_nan_guard(kiln_operand(node, 0)));
  if (scores == NULL || !find_chain(scores, 0, out_chain)) return false;
  const kiln_node *product = out_chain->product;
  const kiln_value *keys = kiln_operand(product, 1);
  const kiln_value *values = kiln_operand(node, 1);
  if (!has_head_features(kiln_operand(product, 0)) || !has_head_features(values)) return false;
  if (keys->type.dtype != KILN_F32 || kiln_literal(keys) != NULL || kiln_literal(values) != NULL)
    return false;
  return has_scores_for_each_head(product, node) && gains_by_template(product, values);
}

/* Building */

/* Applies the last `count` steps to `scores`, and appends what else they read to `sources`. */
static kiln_value *apply_steps(kiln_builder *builder, const score_chain *chain,
                               const kiln_attention_operands *simple, int count, kiln_value *scores,
                               kiln_value_list *sources) {
  for (int i = count - 1; i >= 0; i--) {
    const kiln_node *step = chain->steps[i];
    kiln_value *operands[3];
    for (int j = 0; j < step->operands.count; j++) {
      operands[j] = scores;
      if (j == chain->positions[i]) continue;
      kiln_value *other = kiln_operand(step, j);
      if (kiln_is_position_mask(other)) {
        other = kiln_copy_position_mask(builder, other, sources);
      } else {
        KILN_APPEND(&kiln_builder_module(builder)->scratch, sources, other);
      }
      operands[j] = kiln_split_like_heads(builder, simple, other);
    }
    scores = kiln_build(builder, step->op, operands, step->operands.count, step->attributes);
  }
  return scores;
}

/* It reads nothing but what the scores read, so it adds no sources. */
static kiln_value *build_mask(kiln_builder *builder, const score_chain *chain,
                              const kiln_attention_operands *simple) {
  kiln_value *zero = kiln_number_like(builder, chain->product->results, 0);
  int count = 0;
  while (count < chain->count &&
         only_scales_or_masks(chain->steps[count], chain->positions[count])) {
    count++;
  }
  kiln_value *mask = apply_steps(builder, chain, simple, count, zero, &(kiln_value_list){0});
  return kiln_is_single(mask) ? zero : mask;
}

/* `spec` is that of the attention node, without the parts. */
static kiln_value *build_parts(kiln_builder *builder, kiln_node_spec spec, int few_queries) {
  kiln_type type = {KILN_F64, spec.result_types->shape};
  int last = type.shape.rank - 1;
  const kiln_size *rows = type.shape.sizes[last - 1];
  const kiln_size *parts =
      kiln_size_ceil_over(kiln_dimension(spec.operands[KILN_KEYS], last), KILN_KEYS_IN_PART);
  if (rows->bounds.high > few_queries) {
    /* It is 0 for many queries, and otherwise more than there can be parts. */
    const kiln_size *room = kiln_size_subtract(kiln_fixed_size(builder, few_queries + 1), rows);
    room = kiln_size_times(kiln_size_max(room, kiln_fixed_size(builder, 0)), KILN_MAX_DIMENSION);
    parts = kiln_size_min(parts, room);
  }
  int64_t width = type.shape.sizes[last]->bounds.high;
  type.shape.sizes[last] = kiln_size_times(parts, width + KILN_PART_EXTRAS);
  spec.op = KILN_OP_ATTENTION_PARTS;
  spec.result_types = &type;
  return kiln_build_node(builder, &spec)->results;
}

static kiln_attention_operands find_operands(kiln_builder *builder, const kiln_node *node,
                                             const score_chain *chain) {
  kiln_attention_operands found = kiln_simplify_attention(
      builder, (kiln_attention_operands){kiln_operand(chain->product, 0),
                                         kiln_operand(chain->product, 1), kiln_operand(node, 1)});
  kiln_shape shape = found.keys->type.shape;
  shape.sizes[shape.rank - 1] = kiln_dimension(chain->products, kiln_rank(chain->products) - 1);
  found.keys = kiln_broadcast(builder, found.keys, &shape);
  return found;
}

static kiln_type split_type(kiln_builder *builder, const kiln_attention_operands *simple,
                            const kiln_value *value) {
  return kiln_split_like_heads(builder, simple, (kiln_value *)value)->type;
}

static kiln_value *build_attention(kiln_builder *builder, const kiln_node *node,
                                   const score_chain *chain, int few_queries) {
  kiln_arena *scratch = &kiln_builder_module(builder)->scratch;
  kiln_provenance *provenance = &builder->provenance;
  provenance->origins =
      kiln_origins_join(&kiln_builder_module(builder)->arena,
                        kiln_operand(node, 0)->node->provenance.origins, provenance->origins);
  provenance->origins = kiln_origins_join(&kiln_builder_module(builder)->arena,
                                          chain->product->provenance.origins, provenance->origins);
  kiln_value_list operands = {0};
  kiln_attention_operands simple = find_operands(builder, node, chain);
  KILN_APPEND(scratch, &operands, simple.queries);
  KILN_APPEND(scratch, &operands, simple.keys);
  KILN_APPEND(scratch, &operands, simple.values);
  kiln_type scores_type = split_type(builder, &simple, chain->products);
  kiln_type result_type = split_type(builder, &simple, node->results);
  kiln_node_spec stand_in = {KILN_OP_STAND_IN, .result_types = &scores_type, .result_count = 1};
  kiln_value *products = kiln_build_node(builder, &stand_in)->results;
  kiln_value *scores = apply_steps(builder, chain, &simple, chain->count, products, &operands);
  KILN_APPEND(scratch, &operands, scores);
  kiln_value *mask = build_mask(builder, chain, &simple);
  KILN_APPEND(scratch, &operands, mask);
  const kiln_value *weights = kiln_operand(node, 0);
  kiln_attributes attributes = {.clears_nan_rows = without_nan_guard(weights) != weights};
  kiln_node_spec spec = {
      KILN_OP_ATTENTION, operands.items, operands.count, &attributes, .result_types = &result_type,
      .result_count = 1};
  if (kiln_query_count(node)->bounds.low <= few_queries) {
    kiln_value *parts = build_parts(builder, spec, few_queries);
    operands.count -= KILN_ATTENTION_EXPRESSIONS;
    KILN_APPEND(scratch, &operands, parts);
    KILN_APPEND(scratch, &operands, scores);
    KILN_APPEND(scratch, &operands, mask);
    spec.operands = operands.items;
    spec.operand_count = operands.count;
  }
  return kiln_reshape(builder, kiln_build_node(builder, &spec)->results,
                      &node->results->type.shape);
}

/* If the weights or some scores are wanted for themselves, they are stored anyway. */
static bool keeps_scores_to_itself(const kiln_function *function, const kiln_node *node,
                                   const score_chain *chain) {
  for (int i = 0; i < chain->count; i++) {
    const kiln_node *step = chain->steps[i];
    if (!kiln_is_only_user(function, step, kiln_operand(step, chain->positions[i]))) return false;
  }
  return kiln_is_only_user(function, node, kiln_operand(node, 0));
}

typedef struct fusing {
  kiln_node_list chosen;
  const kiln_target *target;
} fusing;

static kiln_value *copy_or_fuse(const void *context, kiln_builder *builder,
                                const kiln_node *original, kiln_node_spec same) {
  const fusing *state = context;
  const kiln_node_list *chosen = &state->chosen;
  kiln_node *copy = kiln_build_node(builder, &same);
  for (int i = 0; original->op == KILN_OP_DOT && i < chosen->count; i++) {
    score_chain chain;
    if (chosen->items[i] == original && is_attention(copy, &chain))
      return build_attention(builder, copy, &chain, kiln_few_queries(state->target));
  }
  return copy->results;
}

const kiln_function *kiln_fuse_attention(const kiln_function *body, const kiln_target *target) {
  kiln_node_list chosen = {0};
  for (int i = 0; i < body->nodes.count; i++) {
    kiln_node *node = body->nodes.items[i];
    score_chain chain;
    if (!is_attention(node, &chain) || !keeps_scores_to_itself(body, node, &chain)) continue;
    KILN_APPEND(&body->module->scratch, &chosen, node);
  }
  return chosen.count == 0 ? body
                           : kiln_copy_function(body, copy_or_fuse, &(fusing){chosen, target});
}
