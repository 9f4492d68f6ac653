/* Takes reshapes out from between transposes, so that the layout pass can cancel those. A model
   that goes back and forth between images and tokens splits an axis after one transpose, and merges
   axes before the next. Either reshape can change places with its transpose. */
#include "graph/passes/rewrite.h"
#include "graph/permutation.h"

/* For each axis of `coarse`, the first of the axes of `fine` that make it up; then their count.
   Empty unless that is all that the two differ in. */
static kiln_integers find_groups(const kiln_shape *coarse, const kiln_shape *fine) {
  kiln_integers starts = {1, {0}};
  if (coarse->rank >= fine->rank) return (kiln_integers){0};
  for (int axis = 0; axis < coarse->rank; axis++) {
    const kiln_size *size = coarse->sizes[axis];
    int start = (int)starts.items[axis];
    int end = axis == coarse->rank - 1 ? fine->rank : start + 1;
    while (end <= fine->rank && kiln_shape_product(size->pool, fine, start, end) != size) {
      end++;
    }
    if (end > fine->rank || end == start) return (kiln_integers){0};
    kiln_integers_append(&starts, end);
  }
  return starts;
}

/* The permutation of the fine axes that moves whole groups as `axes` moves the coarse ones. */
static kiln_integers refine(const kiln_integers *axes, const kiln_integers *starts) {
  kiln_integers fine = {0};
  for (int i = 0; i < axes->count; i++) {
    for (int64_t axis = starts->items[axes->items[i]]; axis < starts->items[axes->items[i] + 1];
         axis++) {
      kiln_integers_append(&fine, axis);
    }
  }
  return fine;
}

static kiln_value *split_first(kiln_builder *builder, const kiln_node *transpose,
                               const kiln_shape *fine) {
  kiln_integers starts = find_groups(&transpose->results[0].type.shape, fine);
  if (starts.count == 0) return NULL;
  kiln_integers undone = kiln_permutation_inverse(&transpose->attributes->axes);
  kiln_integers back = refine(&undone, &starts);
  kiln_shape untransposed = kiln_permute_shape(fine, &back);
  kiln_integers axes = kiln_permutation_inverse(&back);
  return kiln_transpose(builder, kiln_reshape(builder, kiln_operand(transpose, 0), &untransposed),
                        &axes);
}

static kiln_value *merge_last(kiln_builder *builder, const kiln_node *reshape,
                              const kiln_node *transpose) {
  kiln_value *fine = kiln_operand(reshape, 0);
  kiln_integers starts = find_groups(&reshape->results[0].type.shape, &fine->type.shape);
  if (starts.count == 0) return NULL;
  kiln_integers axes = refine(&transpose->attributes->axes, &starts);
  return kiln_reshape(builder, kiln_transpose(builder, fine, &axes),
                      &transpose->results[0].type.shape);
}

static kiln_value *exchange(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_RESHAPE && node->op != KILN_OP_TRANSPOSE) return NULL;
  const kiln_value *operand = kiln_operand(node, 0);
  if (kiln_rank(operand) < 2 || kiln_use_count(rewriter, operand) > 1) return NULL;
  if (node->op == KILN_OP_RESHAPE && operand->node->op == KILN_OP_TRANSPOSE) {
    return split_first(rewriter->builder, operand->node, &node->results[0].type.shape);
  }
  if (node->op == KILN_OP_TRANSPOSE && operand->node->op == KILN_OP_RESHAPE) {
    return merge_last(rewriter->builder, operand->node, node);
  }
  return NULL;
}

bool kiln_free_reshaped_transposes(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){exchange});
}
