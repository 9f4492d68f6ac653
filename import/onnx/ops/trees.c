/* ai.onnx.ml's tree ensembles. Their attributes are columns of tables: of nodes, and of votes. */
#include <inttypes.h>
#include <math.h>

#include "import/decompose/forest.h"
#include "import/onnx/ops/classical.h"

/* Columns */

typedef struct table {
  kiln_arena *arena;
  const onnx_node *node;
  int row_count;
} table;

static int64_t length_of(const onnx_attribute *attribute) {
  if (attribute == NULL) return 0;
  return attribute->tensor != NULL ? kiln_tensor_count(attribute->tensor) : attribute->count;
}

/* Newer opsets may give a column of floats as a tensor, under a longer name. */
static const onnx_attribute *find_column(const table *rows, const char *name) {
  const onnx_attribute *list = onnx_find_attribute(rows->node, name);
  const onnx_attribute *tensor =
      onnx_find_attribute(rows->node, kiln_format(rows->arena, "%s_as_tensor", name));
  return length_of(tensor) > 0 ? tensor : list;
}

static table table_with(kiln_builder *builder, const onnx_node *node, const char *column) {
  table rows = {kiln_scratch(builder), node};
  int64_t length = length_of(find_column(&rows, column));
  if (length > INT32_MAX) kiln_raise(KILN_UNSUPPORTED, "the attribute \"%s\" is too long", column);
  rows.row_count = (int)length;
  return rows;
}

static void expect_column(bool holds, const table *rows, const char *name, const char *kind) {
  if (holds) return;
  kiln_raise(KILN_INVALID_MODEL, "the attribute \"%s\" must be %d %s", name, rows->row_count, kind);
}

static const int64_t *integer_column(const table *rows, const char *name) {
  const onnx_attribute *column = onnx_find_attribute(rows->node, name);
  bool fits = length_of(column) == rows->row_count;
  expect_column(fits && (rows->row_count == 0 || column->integers != NULL), rows, name, "integers");
  return column == NULL ? NULL : column->integers;
}

static const int64_t *flag_column(const table *rows, const char *name) {
  if (length_of(onnx_find_attribute(rows->node, name)) > 0) return integer_column(rows, name);
  return KILN_NEW_ARRAY(rows->arena, int64_t, rows->row_count);
}

static double *real_column(const table *rows, const char *name) {
  const onnx_attribute *column = find_column(rows, name);
  expect_column(length_of(column) == rows->row_count, rows, name, "numbers");
  double *numbers = KILN_NEW_ARRAY(rows->arena, double, rows->row_count + 1);
  if (rows->row_count == 0) return numbers;
  const kiln_tensor *tensor = column->tensor;
  bool has_numbers =
      tensor == NULL ? column->reals != NULL : kiln_dtype_is(tensor->dtype, KILN_KIND_NUMBER);
  expect_column(has_numbers, rows, name, "numbers");
  for (int i = 0; i < rows->row_count; i++) {
    if (tensor == NULL) {
      numbers[i] = column->reals[i];
      continue;
    }
    kiln_scalar element = kiln_tensor_element(tensor, i);
    bool is_float = kiln_dtype_is(tensor->dtype, KILN_KIND_FLOAT);
    numbers[i] = is_float ? element.real : (double)element.integer;
  }
  return numbers;
}

/* The older ops, whose nodes go by a tree's number and their own */

static kiln_tree_test test_named(const char *name) {
  static const char *const names[] = {[KILN_TREE_AT_MOST] = "BRANCH_LEQ",
                                      [KILN_TREE_BELOW] = "BRANCH_LT",
                                      [KILN_TREE_AT_LEAST] = "BRANCH_GTE",
                                      [KILN_TREE_ABOVE] = "BRANCH_GT",
                                      [KILN_TREE_EQUAL] = "BRANCH_EQ",
                                      [KILN_TREE_UNEQUAL] = "BRANCH_NEQ",
                                      [KILN_TREE_LEAF] = "LEAF"};
  for (int i = 0; i < KILN_COUNT_OF(names); i++) {
    if (names[i] != NULL && strcmp(names[i], name) == 0) return (kiln_tree_test)i;
  }
  kiln_raise(KILN_UNSUPPORTED, "a node has the unknown mode \"%s\"", name);
}

typedef struct numbered_trees {
  kiln_trees trees;
  kiln_map nodes;
} numbered_trees;

static kiln_tree_node **place_of(numbered_trees *forest, int64_t tree, int64_t number) {
  return (kiln_tree_node **)kiln_map_slot(&forest->nodes, (int64_t[]){tree, number},
                                          2 * sizeof(int64_t));
}

static kiln_tree_node *find_node(numbered_trees *forest, int64_t tree, int64_t number) {
  kiln_tree_node *found = *place_of(forest, tree, number);
  if (found != NULL) return found;
  kiln_raise(KILN_INVALID_MODEL, "tree %" PRId64 " has no node %" PRId64, tree, number);
}

/* A tree's first node is its root. */
static void number_nodes(const table *rows, const int64_t *tree_numbers, numbered_trees *forest) {
  const int64_t *numbers = integer_column(rows, "nodes_nodeids");
  kiln_map seen_trees = {rows->arena};
  for (int i = 0; i < rows->row_count; i++) {
    kiln_tree_node **place = place_of(forest, tree_numbers[i], numbers[i]);
    if (*place != NULL) kiln_raise(KILN_INVALID_MODEL, "two nodes of a tree have one number");
    *place = &forest->trees.nodes[i];
    void **seen = kiln_map_slot(&seen_trees, &tree_numbers[i], sizeof *tree_numbers);
    if (*seen == NULL) KILN_APPEND(rows->arena, &forest->trees.roots, i);
    *seen = *place;
  }
}

static void read_numbered_nodes(const table *rows, numbered_trees *forest) {
  const int64_t *trees = integer_column(rows, "nodes_treeids");
  const int64_t *features = integer_column(rows, "nodes_featureids");
  const int64_t *if_true = integer_column(rows, "nodes_truenodeids");
  const int64_t *if_false = integer_column(rows, "nodes_falsenodeids");
  const int64_t *missing = flag_column(rows, "nodes_missing_value_tracks_true");
  const double *operands = real_column(rows, "nodes_values");
  const onnx_attribute *modes = onnx_find_attribute(rows->node, "nodes_modes");
  expect_column(modes != NULL && modes->texts != NULL && modes->count == rows->row_count, rows,
                "nodes_modes", "strings");
  find_column(rows, "nodes_hitrates"); /* Accepts this hint about speed, under either name. */
  number_nodes(rows, trees, forest);
  kiln_tree_node *nodes = forest->trees.nodes;
  for (int i = 0; i < rows->row_count; i++) {
    nodes[i] = (kiln_tree_node){test_named(modes->texts[i]), features[i], &operands[i], 1,
                                missing[i] != 0};
    if (nodes[i].test == KILN_TREE_LEAF) continue;
    nodes[i].if_true = find_node(forest, trees[i], if_true[i]) - nodes;
    nodes[i].if_false = find_node(forest, trees[i], if_false[i]) - nodes;
  }
}

/* The columns of votes start with `prefix`, which is "target" or "class". */
static kiln_trees read_numbered_trees(kiln_builder *builder, const onnx_node *node,
                                      const char *prefix) {
  table rows = table_with(builder, node, "nodes_nodeids");
  kiln_arena *arena = rows.arena;
  numbered_trees forest = {{KILN_NEW_ARRAY(arena, kiln_tree_node, rows.row_count), rows.row_count,
                            .combiner = KILN_OP_ADD},
                           {arena}};
  read_numbered_nodes(&rows, &forest);
  const char *targets_name = kiln_format(arena, "%s_ids", prefix);
  table votes = table_with(builder, node, targets_name);
  const int64_t *targets = integer_column(&votes, targets_name);
  const int64_t *trees = integer_column(&votes, kiln_format(arena, "%s_treeids", prefix));
  const int64_t *numbers = integer_column(&votes, kiln_format(arena, "%s_nodeids", prefix));
  const double *weights = real_column(&votes, kiln_format(arena, "%s_weights", prefix));
  for (int i = 0; i < votes.row_count; i++) {
    kiln_tree_node *leaf = find_node(&forest, trees[i], numbers[i]);
    KILN_APPEND(arena, &leaf->votes, (kiln_vote){targets[i], weights[i]});
  }
  return forest.trees;
}

/* In the order of their numbers in TreeEnsemble. */
typedef enum aggregate { AVERAGE, SUM, MIN, MAX } aggregate;

static kiln_value *aggregate_trees(kiln_builder *builder, const onnx_node *node, kiln_trees trees,
                                   aggregate kind) {
  trees.combiner = kind == MIN ? KILN_OP_MIN : KILN_OP_ADD;
  if (kind == MAX) trees.combiner = KILN_OP_MAX;
  kiln_value *totals = kiln_evaluate_trees(builder, onnx_feature_rows(builder, node), &trees);
  return kind == AVERAGE ? kiln_with_number(builder, KILN_OP_DIV, totals, trees.roots.count)
                         : totals;
}

/* NULL if there are none. */
static kiln_value *base_values(kiln_builder *builder, const onnx_node *node) {
  const onnx_attribute *bases = find_column(&(table){kiln_scratch(builder), node}, "base_values");
  if (length_of(bases) == 0) return NULL;
  return kiln_cast(builder, kiln_flatten(builder, onnx_attribute_value(builder, bases)), KILN_F64);
}

static kiln_value *with_bases(kiln_builder *builder, kiln_value *totals, kiln_value *bases) {
  if (bases != NULL) {
    kiln_require(builder, kiln_dimension(bases, 0), KILN_EQUALS, kiln_dimension(totals, 1),
                 "counts of base values and of scores");
  }
  return kiln_cast(builder, kiln_add_optional(builder, totals, bases), KILN_F32);
}

/* Whether the leaves of a tree all vote once for the same targets, and each target has such a tree.
 */
static bool has_regular_votes(kiln_arena *arena, const kiln_trees *trees) {
  kiln_map voted = {arena};
  const kiln_tree_node *model = NULL; /* The first leaf of the current tree. */
  for (int i = 0, next_tree = 0; i < trees->node_count; i++) {
    if (next_tree < trees->roots.count && i == trees->roots.items[next_tree]) {
      next_tree++;
      model = NULL;
    }
    const kiln_tree_node *leaf = &trees->nodes[i];
    if (leaf->test != KILN_TREE_LEAF) continue;
    if (model == NULL) model = leaf;
    if (leaf->votes.count != model->votes.count) return false;
    for (int j = 0; j < leaf->votes.count; j++) {
      int64_t target = leaf->votes.items[j].target;
      void **last_voter = kiln_map_slot(&voted, &target, sizeof target);
      if (*last_voter == leaf || target != model->votes.items[j].target) return false;
      *last_voter = (void *)leaf;
    }
  }
  return (int64_t)voted.count == trees->target_count;
}

static kiln_value *numbered_scores(kiln_builder *builder, const onnx_node *node, kiln_trees trees,
                                   aggregate kind, kiln_value *bases) {
  if (onnx_is_shared(node) && !has_regular_votes(kiln_scratch(builder), &trees)) {
    onnx_leave_to_host(node, "missing or repeated votes");
  }
  return with_bases(builder, aggregate_trees(builder, node, trees, kind), bases);
}

static kiln_value *tree_regressor(kiln_builder *builder, onnx_node *node) {
  static const aggregate kinds[] = {SUM, AVERAGE, MIN, MAX};
  static const char *const names[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};
  kiln_trees trees = read_numbered_trees(builder, node, "target");
  trees.target_count = onnx_count(node, "n_targets");
  aggregate kind = kinds[onnx_choice(node, "aggregate_function", names)];
  kiln_value *scores = numbered_scores(builder, node, trees, kind, base_values(builder, node));
  return onnx_regressor_scores(builder, node, scores);
}

/* Classifiers */

typedef struct vote_summary {
  bool has_votes[2]; /* For the first class, and for any other. */
  bool has_negative_weight;
} vote_summary;

static vote_summary summarize_votes(const kiln_trees *trees) {
  vote_summary summary = {0};
  for (int i = 0; i < trees->node_count; i++) {
    for (int j = 0; j < trees->nodes[i].votes.count; j++) {
      const kiln_vote *vote = &trees->nodes[i].votes.items[j];
      summary.has_votes[vote->target != 0] = true;
      summary.has_negative_weight |= vote->weight < 0;
    }
  }
  return summary;
}

static void move_votes_to_first_class(const kiln_trees *trees) {
  for (int i = 0; i < trees->node_count; i++) {
    for (int j = 0; j < trees->nodes[i].votes.count; j++) {
      trees->nodes[i].votes.items[j].target--;
    }
  }
}

/* Converters give two classes one score, which is the second's though the votes name the first.
   It is a margin under LOGISTIC or if any weight is negative, and otherwise a probability. */
static kiln_value *binary_classifier(kiln_builder *builder, onnx_node *node, kiln_trees trees,
                                     vote_summary votes, kiln_value *labels) {
  kiln_value *bases = base_values(builder, node);
  if (bases != NULL && kiln_size_is(kiln_dimension(bases, 0), 2)) {
    onnx_leave_to_host(node, "two base values for one score");
    bases = kiln_part(builder, bases, 0, votes.has_votes[1], 2);
  }
  if (votes.has_votes[1]) move_votes_to_first_class(&trees);
  trees.target_count = 1;
  kiln_value *score = numbered_scores(builder, node, trees, SUM, bases);
  bool is_margin = votes.has_negative_weight || onnx_post_transform(node) == ONNX_LOGISTIC;
  if (is_margin && !votes.has_negative_weight) {
    onnx_leave_to_host(node, "LOGISTIC without a negative weight");
  }
  onnx_set_output(node, 1, onnx_binary_scores(builder, node, score, is_margin));
  kiln_value *middle = kiln_number_like(builder, score, is_margin ? 0 : 0.5);
  return onnx_binary_label(builder, labels, kiln_less(builder, middle, score));
}

static kiln_value *tree_classifier(kiln_builder *builder, onnx_node *node) {
  kiln_value *labels = onnx_class_labels(builder, node, "classlabels_int64s");
  kiln_trees trees = read_numbered_trees(builder, node, "class");
  kiln_size_is_constant(kiln_dimension(labels, 0), &trees.target_count);
  vote_summary votes = summarize_votes(&trees);
  if (trees.target_count == 1) onnx_leave_to_host(node, "a single class");
  if (trees.target_count == 2) {
    if (votes.has_votes[1]) onnx_leave_to_host(node, "votes for the second of two classes");
    if (!votes.has_votes[0] || !votes.has_votes[1])
      return binary_classifier(builder, node, trees, votes, labels);
  }
  kiln_value *scores = numbered_scores(builder, node, trees, SUM, base_values(builder, node));
  onnx_set_output(node, 1, onnx_transform_scores(builder, scores, onnx_post_transform(node)));
  return onnx_best_label(builder, labels, scores);
}

/* TreeEnsemble, whose nodes and leaves go by their positions in two tables */

/* The sets follow each other in one column, with NaN after each. */
static void read_sets(kiln_builder *builder, const onnx_node *node, const kiln_trees *trees) {
  table members = table_with(builder, node, "membership_values");
  const double *values = real_column(&members, "membership_values");
  int next = 0;
  for (int i = 0; i < trees->node_count; i++) {
    if (trees->nodes[i].test != KILN_TREE_MEMBER) continue;
    if (next >= members.row_count) kiln_raise(KILN_INVALID_MODEL, "a node has no set of members");
    int first = next;
    while (next < members.row_count && !isnan(values[next])) {
      next++;
    }
    trees->nodes[i].operands = &values[first];
    trees->nodes[i].operand_count = next++ - first;
  }
}

/* The leaves are put after the nodes. */
static int64_t branch_position(int64_t position, bool is_leaf, int node_count, int leaf_count) {
  if (position < 0 || position >= (is_leaf ? leaf_count : node_count)) {
    kiln_raise(KILN_INVALID_MODEL, "a branch or a root leads to no node");
  }
  return is_leaf ? node_count + position : position;
}

static void read_branches(const table *rows, int leaf_count, kiln_tree_node *nodes) {
  const double *modes = real_column(rows, "nodes_modes");
  const double *operands = real_column(rows, "nodes_splits");
  const int64_t *features = integer_column(rows, "nodes_featureids");
  const int64_t *missing = flag_column(rows, "nodes_missing_value_tracks_true");
  const int64_t *if_true = integer_column(rows, "nodes_truenodeids");
  const int64_t *if_false = integer_column(rows, "nodes_falsenodeids");
  const int64_t *is_true_leaf = integer_column(rows, "nodes_trueleafs");
  const int64_t *is_false_leaf = integer_column(rows, "nodes_falseleafs");
  onnx_ignore(rows->node, "nodes_hitrates");
  for (int i = 0; i < rows->row_count; i++) {
    expect_column(modes[i] >= 0 && modes[i] <= KILN_TREE_MEMBER, rows, "nodes_modes",
                  "known modes");
    nodes[i] = (kiln_tree_node){
        (kiln_tree_test)modes[i],
        features[i],
        &operands[i],
        1,
        missing[i] != 0,
        branch_position(if_true[i], is_true_leaf[i] != 0, rows->row_count, leaf_count),
        branch_position(if_false[i], is_false_leaf[i] != 0, rows->row_count, leaf_count)};
  }
}

static kiln_trees read_positioned_trees(kiln_builder *builder, const onnx_node *node) {
  table rows = table_with(builder, node, "nodes_featureids");
  table leaves = table_with(builder, node, "leaf_targetids");
  table roots = table_with(builder, node, "tree_roots");
  int count = rows.row_count + leaves.row_count;
  kiln_trees trees = {KILN_NEW_ARRAY(rows.arena, kiln_tree_node, count), count,
                      .target_count = onnx_count(node, "n_targets")};
  read_branches(&rows, leaves.row_count, trees.nodes);
  const int64_t *targets = integer_column(&leaves, "leaf_targetids");
  const double *weights = real_column(&leaves, "leaf_weights");
  for (int i = 0; i < leaves.row_count; i++) {
    kiln_tree_node *leaf = &trees.nodes[rows.row_count + i];
    leaf->test = KILN_TREE_LEAF;
    KILN_APPEND(rows.arena, &leaf->votes, (kiln_vote){targets[i], weights[i]});
  }
  const int64_t *positions = integer_column(&roots, "tree_roots");
  for (int i = 0; i < roots.row_count; i++) {
    KILN_APPEND(rows.arena, &trees.roots, branch_position(positions[i], false, rows.row_count, 0));
  }
  read_sets(builder, node, &trees);
  return trees;
}

static int64_t numbered_choice(const onnx_node *node, const char *name, int64_t fallback,
                               int64_t last) {
  int64_t number = onnx_integer(node, name, fallback);
  if (number >= 0 && number <= last) return number;
  kiln_raise(KILN_UNSUPPORTED, "the attribute \"%s\" has the unknown value %" PRId64, name, number);
}

static kiln_value *tree_ensemble(kiln_builder *builder, onnx_node *node) {
  kiln_trees trees = read_positioned_trees(builder, node);
  aggregate kind = (aggregate)numbered_choice(node, "aggregate_function", SUM, MAX);
  onnx_transform transform =
      (onnx_transform)numbered_choice(node, "post_transform", ONNX_NO_TRANSFORM, ONNX_PROBIT);
  if (trees.target_count == 1 && transform != ONNX_NO_TRANSFORM) {
    onnx_leave_to_host(node, "a transform of a single score");
  }
  kiln_value *scores = aggregate_trees(builder, node, trees, kind);
  return kiln_narrow(builder, onnx_transform_scores(builder, scores, transform),
                     onnx_input(node, 0)->type.dtype);
}

const onnx_op onnx_trees_ops[] = {
    {"TreeEnsemble", tree_ensemble},
    {"TreeEnsembleClassifier", tree_classifier},
    {"TreeEnsembleRegressor", tree_regressor},
    {NULL},
};
