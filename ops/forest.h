/* The rows of a decision_forest's `nodes`. */
#ifndef KILN_OPS_FOREST_H
#define KILN_OPS_FOREST_H

#include "base/tensor/tensor.h"

/* The leaves come first, and lead to themselves. Any other node leads to earlier ones, and may
   share them with others. The last nodes are the roots, one for each tree. */
typedef struct kiln_forest_node {
  int32_t column;
  int32_t next[2];      /* The first if the column is at most the threshold. */
  int32_t first_target; /* Of a leaf: the column of the result that its first value goes to. */
} kiln_forest_node;

enum { KILN_FOREST_FIELDS = sizeof(kiln_forest_node) / sizeof(int32_t) };

typedef struct kiln_forest_sizes {
  int64_t columns;
  int64_t nodes;
  int64_t leaves;
  int64_t trees;
  int64_t width; /* The values of one leaf. */
  int64_t targets;
} kiln_forest_sizes;

/* Whether `nodes`, which may be NULL, are as above. The kernel relies on it, and checks nothing. */
bool kiln_is_forest(const kiln_tensor *nodes, kiln_forest_sizes sizes);

#endif
