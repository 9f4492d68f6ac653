/* Where the layout pass has left a transpose in front of a pool_boxes, the kernel takes the planes
   instead. It knows the number of boxes, and so whether transposing the whole image pays. */
#include "graph/passes/passes.h"
#include "graph/passes/rewrite.h"

static kiln_value *read_planes(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_POOL_BOXES || node->attributes->axis == 1) return NULL;
  const kiln_node *transpose = kiln_produced_by(kiln_operand(node, 0), KILN_OP_TRANSPOSE);
  const kiln_integers channels_to_end = {4, {0, 2, 3, 1}};
  if (transpose == NULL || !kiln_integers_equal(&transpose->attributes->axes, &channels_to_end)) {
    return NULL;
  }
  kiln_attributes attributes = *node->attributes;
  attributes.axis = 1;
  kiln_value *operands[] = {kiln_operand(transpose, 0), kiln_operand(node, 1),
                            kiln_operand(node, 2), kiln_operand(node, 3)};
  return kiln_build(rewriter->builder, node->op, operands, KILN_COUNT_OF(operands), &attributes);
}

bool kiln_pool_boxes_on_planes(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){read_planes});
}
