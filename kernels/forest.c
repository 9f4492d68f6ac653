/* Decision forests. A step down a tree waits for two loads, and no predictor can guess its way, so
   a row goes down several trees at once and without branches. Threads take whole rows. */
#include "ops/forest.h"

#include <math.h>

#include "base/integer.h"
#include "kernels/families.h"

enum {
  GROUP_TREES = 8,
  BLOCK_ROWS = 256, /* They all pass through a group while its nodes are in cache. */
  TYPICAL_DEPTH = 8,
};

typedef struct forest {
  const kiln_call *call;
  const kiln_forest_node *nodes;
  const double *thresholds;
  const double *values;
  int32_t leaf_count;
  int32_t first_root;
  int32_t node_count;
  int64_t width; /* The values of one leaf. */
  kiln_op combiner;
} forest;

/* Takes each of `places` from a root to its leaf. */
static inline void descend(const forest *trees, const double *row, uint32_t places[GROUP_TREES]) {
  for (int32_t are_leaves = 0; are_leaves >= 0;) {
    are_leaves = -1;
#pragma GCC unroll 8
    for (int i = 0; i < GROUP_TREES; i++) {
      const kiln_forest_node *node = &trees->nodes[places[i]];
      places[i] = node->next[!(row[node->column] <= trees->thresholds[places[i]])];
      /* The sign survives only if every place is a leaf. */
      are_leaves &= (int32_t)places[i] - trees->leaf_count;
    }
  }
}

static inline double combine(kiln_op combiner, double total, double value) {
  if (combiner == KILN_OP_ADD) return total + value;
  bool is_better = combiner == KILN_OP_MIN ? value < total : value > total;
  return is_better ? value : total;
}

static inline void add_leaves(const forest *trees, const uint32_t *leaves, int count,
                              double *restrict totals) {
  for (int i = 0; i < count; i++) {
    double *targets = totals + trees->nodes[leaves[i]].first_target;
    const double *values = trees->values + leaves[i] * trees->width;
    for (int64_t j = 0; j < trees->width; j++) {
      targets[j] = combine(trees->combiner, targets[j], values[j]);
    }
  }
}

/* The usual case, whose sum stays in a register. */
static inline double sum_leaves(const forest *trees, const uint32_t *leaves, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++) {
    sum += trees->values[leaves[i]];
  }
  return sum;
}

static void run_group(const forest *trees, int32_t first_root, int64_t begin, int64_t end) {
  const kiln_tensor *rows = &trees->call->operands[0];
  const kiln_tensor *result = &trees->call->results[0];
  int count = (int)kiln_smaller(GROUP_TREES, trees->node_count - first_root);
  bool is_one_sum = result->extents[1] == 1 && trees->combiner == KILN_OP_ADD;
  for (int64_t row = begin; row < end; row++) {
    uint32_t places[GROUP_TREES];
    for (int i = 0; i < GROUP_TREES; i++) {
      places[i] = i < count ? first_root + i : 0;
    }
    descend(trees, (const double *)rows->data + row * rows->extents[1], places);
    double *totals = (double *)result->data + row * result->extents[1];
    if (is_one_sum) {
      *totals += sum_leaves(trees, places, count);
    } else {
      add_leaves(trees, places, count, totals);
    }
  }
}

static void run_rows(void *context, int worker, int64_t begin, int64_t end) {
  const forest *trees = context;
  const kiln_tensor *result = &trees->call->results[0];
  double extreme = trees->combiner == KILN_OP_MIN ? INFINITY : -INFINITY;
  for (int64_t i = begin * result->extents[1]; i < end * result->extents[1]; i++) {
    ((double *)result->data)[i] = trees->combiner == KILN_OP_ADD ? 0 : extreme;
  }
  for (int64_t first = begin; first < end; first += BLOCK_ROWS) {
    for (int32_t root = trees->first_root; root < trees->node_count; root += GROUP_TREES) {
      run_group(trees, root, first, kiln_smaller(first + BLOCK_ROWS, end));
    }
  }
}

kiln_status *kiln_run_decision_forest(const kiln_call *call) {
  const kiln_attributes *attributes = call->operation.attributes;
  const kiln_tensor *values = &call->operands[2];
  int32_t node_count = (int32_t)attributes->nodes->extents[0];
  forest trees = {call,
                  attributes->nodes->data,
                  call->operands[1].data,
                  values->data,
                  .leaf_count = (int32_t)values->extents[0],
                  .first_root = node_count - (int32_t)attributes->groups,
                  .node_count = node_count,
                  .width = values->extents[1],
                  .combiner = attributes->combiner};
  kiln_share_work(call, call->operands[0].extents[0], attributes->groups * TYPICAL_DEPTH, run_rows,
                  &trees);
  return NULL;
}
