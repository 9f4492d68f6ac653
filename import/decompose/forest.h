/* Decision trees with any kind of test, as one decision_forest. That only asks whether an integer
   is at most another. So floats become integer keys in the same order, and the other tests become
   that test on a negated feature, or two such tests. */
#ifndef KILN_IMPORT_DECOMPOSE_FOREST_H
#define KILN_IMPORT_DECOMPOSE_FOREST_H

#include "import/decompose/elementwise.h"

typedef enum kiln_tree_test {
  KILN_TREE_AT_MOST,
  KILN_TREE_BELOW,
  KILN_TREE_AT_LEAST,
  KILN_TREE_ABOVE,
  KILN_TREE_EQUAL,
  KILN_TREE_UNEQUAL,
  KILN_TREE_MEMBER,
  KILN_TREE_LEAF,
} kiln_tree_test;

typedef struct kiln_vote {
  int64_t target;
  double weight;
} kiln_vote;

typedef struct kiln_tree_node {
  kiln_tree_test test;
  int64_t feature;
  const double *operands; /* One, or a set's members. */
  int operand_count;
  bool is_true_if_missing; /* NaN otherwise fails every test but "unequal". */
  int64_t if_true;         /* Positions among the nodes, which the caller has checked. */
  int64_t if_false;
  KILN_LIST(kiln_vote) votes; /* A leaf's. */
} kiln_tree_node;

typedef struct kiln_trees {
  kiln_tree_node *nodes;
  int node_count;
  KILN_LIST(int64_t) roots;
  int64_t target_count;
  kiln_op combiner; /* Add, min or max. */
} kiln_trees;

/* From numbers [rows, features] to f64[rows, targets]. A target that gets no vote is 0. */
kiln_value *kiln_evaluate_trees(kiln_builder *builder, kiln_value *rows, const kiln_trees *trees);

#endif
