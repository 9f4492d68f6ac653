#include "import/decompose/forest.h"

#include <math.h>

#include "base/integer.h"
#include "import/common/shapes.h"
#include "ops/forest.h"

enum { NOT_PLACED = -1, BEING_PLACED = -2, MAX_LEAF_VALUES = 1 << 28 };

typedef struct forest_builder {
  kiln_arena *arena;
  const kiln_trees *trees;
  kiln_dtype key_dtype; /* i32 for features that f32 holds, else i64. */
  int32_t *places;      /* By node of the trees: the forest's node that stands for it. */
  KILN_LIST(kiln_forest_node) nodes;
  KILN_LIST(int64_t) thresholds;
  /* A column is a feature's key times a sign. */
  kiln_map columns;
  KILN_LIST(int64_t) features;
  KILN_LIST(int64_t) signs;
} forest_builder;

static void expect_valid(bool holds, const char *expectation) {
  if (!holds) kiln_raise(KILN_INVALID_MODEL, "the trees must have %s", expectation);
}

static int32_t add_node(forest_builder *forest, kiln_forest_node node, int64_t threshold) {
  KILN_APPEND(forest->arena, &forest->nodes, node);
  KILN_APPEND(forest->arena, &forest->thresholds, threshold);
  return forest->nodes.count - 1;
}

/* Leaves */

/* The lowest and the highest target that a leaf votes for. */
static kiln_bounds targets_of(const kiln_trees *trees, const kiln_tree_node *leaf) {
  kiln_bounds span = {trees->target_count - 1, 0};
  for (int i = 0; i < leaf->votes.count; i++) {
    int64_t target = leaf->votes.items[i].target;
    expect_valid(target >= 0 && target < trees->target_count, "votes for targets that exist");
    span = (kiln_bounds){kiln_smaller(span.low, target), kiln_larger(span.high, target)};
  }
  return span;
}

static void add_leaf(forest_builder *forest, int position, const kiln_tensor *values) {
  const kiln_trees *trees = forest->trees;
  const kiln_tree_node *leaf = &trees->nodes[position];
  int64_t width = values->extents[1];
  int32_t place = forest->nodes.count;
  int64_t first = kiln_smaller(targets_of(trees, leaf).low, trees->target_count - width);
  forest->places[position] =
      add_node(forest, (kiln_forest_node){0, {place, place}, (int32_t)first}, 0);
  double *row = (double *)values->data + place * width;
  for (int64_t i = 0; i < width; i++) {
    row[i] = kiln_op_identity(trees->combiner, KILN_F64).real;
  }
  for (int i = 0; i < leaf->votes.count; i++) {
    kiln_vote vote = leaf->votes.items[i];
    double *value = &row[vote.target - first];
    if (trees->combiner == KILN_OP_ADD) *value += vote.weight;
    if (trees->combiner == KILN_OP_MIN) *value = fmin(*value, vote.weight);
    if (trees->combiner == KILN_OP_MAX) *value = fmax(*value, vote.weight);
  }
}

/* A boosted tree votes for one class of many, so a leaf holds only as many values as the widest. */
static const kiln_tensor *add_leaves(forest_builder *forest) {
  const kiln_trees *trees = forest->trees;
  int64_t extents[] = {0, 1};
  for (int i = 0; i < trees->node_count; i++) {
    if (trees->nodes[i].test != KILN_TREE_LEAF) continue;
    kiln_bounds span = targets_of(trees, &trees->nodes[i]);
    extents[0]++;
    extents[1] = kiln_larger(extents[1], span.high - span.low + 1);
  }
  if (extents[0] * extents[1] > MAX_LEAF_VALUES) {
    kiln_raise(KILN_UNSUPPORTED, "the trees' leaves hold over %d values", MAX_LEAF_VALUES);
  }
  const kiln_tensor *values = kiln_tensor_within(forest->arena, KILN_F64, 2, extents);
  for (int i = 0; i < trees->node_count; i++) {
    forest->places[i] = NOT_PLACED;
    if (trees->nodes[i].test == KILN_TREE_LEAF) add_leaf(forest, i, values);
  }
  return values;
}

/* Keys. A number's key is its sign and the bits of its magnitude. In a column of either sign, NaN
   has the greatest key of all. */

static int64_t greatest_key(const forest_builder *forest) {
  return forest->key_dtype == KILN_I32 ? INT32_MAX : INT64_MAX;
}

/* The key of the greatest feature that is at most `bound`, which is no NaN. */
static int64_t key_at_most(const forest_builder *forest, double bound) {
  int64_t key;
  double magnitude = fabs(bound);
  if (forest->key_dtype == KILN_I64) {
    memcpy(&key, &magnitude, sizeof key);
    return bound < 0 ? -key : key;
  }
  float nearest = (float)magnitude;
  int32_t bits;
  memcpy(&bits, &nearest, sizeof bits);
  return bound < 0 ? -(bits + (nearest < magnitude)) : bits - (nearest > magnitude);
}

static kiln_value *keys_of(kiln_builder *builder, const forest_builder *forest,
                           kiln_value *features, kiln_value *signs) {
  kiln_dtype dtype = forest->key_dtype;
  kiln_value *x = kiln_cast(builder, features, dtype == KILN_I32 ? KILN_F32 : KILN_F64);
  kiln_value *bits = kiln_bitcast(builder, x, dtype);
  kiln_value *greatest =
      kiln_scalar_constant(builder, dtype, (kiln_scalar){.integer = greatest_key(forest)});
  kiln_value *magnitudes = kiln_and(builder, bits, greatest);
  kiln_value *is_negative =
      kiln_with_number(builder, KILN_OP_LESS, kiln_xor(builder, bits, signs), 0);
  kiln_value *keys = kiln_select(builder, is_negative, kiln_neg(builder, magnitudes), magnitudes);
  return kiln_select(builder, kiln_is_nan(builder, x), greatest, keys);
}

/* Tests */

static int32_t column_of(forest_builder *forest, int64_t feature, int64_t sign) {
  expect_valid(feature >= 0, "no negative feature");
  void **slot = kiln_map_slot(&forest->columns, (int64_t[]){feature, sign}, 2 * sizeof(int64_t));
  if (*slot == NULL) {
    *slot = kiln_arena_copy(forest->arena, &forest->features.count, 1, sizeof(int));
    KILN_APPEND(forest->arena, &forest->features, feature);
    KILN_APPEND(forest->arena, &forest->signs, sign);
  }
  return *(const int *)*slot;
}

typedef struct ways {
  int32_t if_true;
  int32_t if_false;
  bool is_true_if_missing;
} ways;

static ways opposite(ways given) {
  return (ways){given.if_false, given.if_true, !given.is_true_if_missing};
}

/* The test sign * feature <= bound, which no number passes if the bound is NaN. If NaN must pass
   it, it is the opposite of -sign * key <= -threshold - 1. */
static int32_t add_at_most(forest_builder *forest, int64_t feature, int64_t sign, double bound,
                           ways next) {
  int64_t threshold = isnan(bound) ? -greatest_key(forest) : key_at_most(forest, bound);
  if (next.is_true_if_missing) {
    next = opposite(next);
    sign = -sign;
    threshold = -threshold - 1;
  }
  kiln_forest_node node = {column_of(forest, feature, sign), {next.if_true, next.if_false}};
  return add_node(forest, node, threshold);
}

static int32_t add_equal(forest_builder *forest, int64_t feature, double operand, ways next) {
  next.if_true = add_at_most(forest, feature, -1, -operand, next);
  return add_at_most(forest, feature, 1, operand, next);
}

static int32_t add_member(forest_builder *forest, const kiln_tree_node *node, ways next) {
  for (int i = 0; i < node->operand_count; i++) {
    next.if_false = add_equal(forest, node->feature, node->operands[i], next);
  }
  return next.if_false;
}

static int32_t add_test(forest_builder *forest, const kiln_tree_node *node) {
  ways next = {forest->places[node->if_true], forest->places[node->if_false],
               node->is_true_if_missing || node->test == KILN_TREE_UNEQUAL};
  double operand = node->operands[0];
  /* No number is above or below NaN either, so these are not the opposites that they are otherwise.
   */
  bool is_strict = node->test == KILN_TREE_ABOVE || node->test == KILN_TREE_BELOW;
  if (is_strict && isnan(operand)) return add_at_most(forest, node->feature, 1, operand, next);
  switch (node->test) {
    case KILN_TREE_AT_MOST:
      return add_at_most(forest, node->feature, 1, operand, next);
    case KILN_TREE_ABOVE:
      return add_at_most(forest, node->feature, 1, operand, opposite(next));
    case KILN_TREE_AT_LEAST:
      return add_at_most(forest, node->feature, -1, -operand, next);
    case KILN_TREE_BELOW:
      return add_at_most(forest, node->feature, -1, -operand, opposite(next));
    case KILN_TREE_UNEQUAL:
      return add_member(forest, node, opposite(next));
    default:
      return add_member(forest, node, next);
  }
}

/* Whether a node still needs a place, which its caller then gives it. */
static bool begin_placing(const forest_builder *forest, int64_t position) {
  expect_valid(forest->places[position] != BEING_PLACED, "no cycle");
  if (forest->places[position] != NOT_PLACED) return false;
  forest->places[position] = BEING_PLACED;
  return true;
}

/* Places each node after those that it leads to. A tree may be too deep for recursion. */
static void add_tree(forest_builder *forest, int64_t root) {
  KILN_LIST(int64_t) path = {0};
  if (begin_placing(forest, root)) KILN_APPEND(forest->arena, &path, root);
  while (path.count > 0) {
    int64_t position = path.items[path.count - 1];
    const kiln_tree_node *node = &forest->trees->nodes[position];
    if (begin_placing(forest, node->if_true)) {
      KILN_APPEND(forest->arena, &path, node->if_true);
    } else if (begin_placing(forest, node->if_false)) {
      KILN_APPEND(forest->arena, &path, node->if_false);
    } else {
      forest->places[position] = add_test(forest, node);
      path.count--;
    }
  }
}

static void add_trees(forest_builder *forest) {
  const kiln_trees *trees = forest->trees;
  for (int i = 0; i < trees->roots.count; i++) {
    add_tree(forest, trees->roots.items[i]);
  }
  for (int i = 0; i < trees->roots.count; i++) {
    int32_t root = forest->places[trees->roots.items[i]];
    add_node(forest, forest->nodes.items[root], forest->thresholds.items[root]);
  }
}

/* The graph */

static kiln_value *vector_of(kiln_builder *builder, kiln_dtype dtype, int64_t *items,
                             int64_t count) {
  kiln_tensor tensor;
  kiln_raise_if_error(kiln_tensor_describe(KILN_I64, 1, &count, &tensor));
  tensor.data = items;
  return kiln_cast(builder, kiln_constant(builder, &tensor), dtype);
}

static kiln_value *make_columns(kiln_builder *builder, kiln_value *rows, forest_builder *forest) {
  if (forest->features.count == 0) column_of(forest, 0, 1);
  kiln_value *features =
      vector_of(builder, KILN_I64, forest->features.items, forest->features.count);
  return keys_of(builder, forest, kiln_gather(builder, rows, &features, 1, 1),
                 vector_of(builder, forest->key_dtype, forest->signs.items, forest->signs.count));
}

kiln_value *kiln_evaluate_trees(kiln_builder *builder, kiln_value *rows, const kiln_trees *trees) {
  kiln_arena *arena = kiln_scratch(builder);
  expect_valid(trees->roots.count > 0, "a root");
  kiln_dtype key_dtype = kiln_dtype_computed(rows->type.dtype) == KILN_F32 ? KILN_I32 : KILN_I64;
  forest_builder forest = {arena, trees, key_dtype,
                           KILN_NEW_ARRAY(arena, int32_t, trees->node_count), .columns = {arena}};
  const kiln_tensor *values = add_leaves(&forest);
  add_trees(&forest);

  kiln_tensor nodes;
  kiln_raise_if_error(kiln_tensor_describe(
      KILN_I32, 2, (int64_t[]){forest.nodes.count, KILN_FOREST_FIELDS}, &nodes));
  nodes.data = forest.nodes.items;
  kiln_value *operands[] = {
      make_columns(builder, rows, &forest),
      vector_of(builder, key_dtype, forest.thresholds.items, forest.thresholds.count),
      kiln_constant(builder, values)};
  kiln_attributes attributes = {.combiner = trees->combiner,
                                .groups = trees->roots.count,
                                .shape = {1, {kiln_fixed_size(builder, trees->target_count)}},
                                .nodes = &nodes};
  kiln_value *totals =
      kiln_build(builder, KILN_OP_DECISION_FOREST, operands, KILN_COUNT_OF(operands), &attributes);
  if (trees->combiner == KILN_OP_ADD) return totals;
  double identity = kiln_op_identity(trees->combiner, KILN_F64).real;
  kiln_value *has_no_vote = kiln_with_number(builder, KILN_OP_EQUAL, totals, identity);
  return kiln_select(builder, has_no_vote, kiln_number_like(builder, totals, 0), totals);
}
