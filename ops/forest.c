#include "ops/forest.h"

static bool lies_below(int64_t number, int64_t limit) {
  return number >= 0 && number < limit;
}

static bool is_valid_node(const kiln_forest_node *node, int64_t position, kiln_forest_sizes sizes) {
  if (!lies_below(node->column, sizes.columns)) return false;
  if (position >= sizes.leaves) {
    return lies_below(node->next[0], position) && lies_below(node->next[1], position);
  }
  return node->next[0] == position && node->next[1] == position &&
         lies_below(node->first_target, sizes.targets - sizes.width + 1);
}

bool kiln_is_forest(const kiln_tensor *nodes, kiln_forest_sizes sizes) {
  enum { MAX_NODES = 1 << 30 };
  bool is_table = nodes != NULL && nodes->dtype == KILN_I32 && nodes->rank == 2 &&
                  nodes->extents[0] == sizes.nodes && nodes->extents[1] == KILN_FOREST_FIELDS &&
                  kiln_tensor_is_dense(nodes);
  if (!is_table || sizes.nodes > MAX_NODES || sizes.leaves < 1 || sizes.width < 1) return false;
  if (!lies_below(sizes.trees, sizes.nodes - sizes.leaves + 1)) return false;
  for (int64_t i = 0; i < sizes.nodes; i++) {
    if (!is_valid_node((const kiln_forest_node *)nodes->data + i, i, sizes)) return false;
  }
  return true;
}
