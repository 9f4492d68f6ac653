#include "lower/strategy/contraction_plan.h"

#include <limits.h>

#include "lower/strategy/graph_queries.h"

const kiln_tensor *kiln_constant_weights(const kiln_node *node) {
  const kiln_value *right = kiln_operand(node, 1);
  if (right->node->op == KILN_OP_CAST && right->type.dtype == KILN_F32) {
    const kiln_value *narrow = kiln_operand(right->node, 0);
    if (kiln_dtype_bits(narrow->type.dtype) < kiln_dtype_bits(KILN_F32)) right = narrow;
  }
  return kiln_literal(right);
}

static kiln_product product_of_elements(const kiln_node *node) {
  const kiln_value *right = kiln_operand(node, 1);
  const kiln_size *depth = kiln_dimension(right, kiln_rank(right) - 2);
  if (!kiln_size_is_multiple(depth, KILN_BYTES_PER_LANE)) return KILN_PRODUCT_ELEMENTS;
  if (kiln_multiplies_bytes(node)) return KILN_PRODUCT_BYTES;
  bool has_words = node->attributes->dtype == KILN_I32 &&
                   kiln_operand(node, 0)->type.dtype == KILN_I16 &&
                   (right->type.dtype == KILN_I8 || right->type.dtype == KILN_I16);
  return has_words ? KILN_PRODUCT_WORDS : KILN_PRODUCT_ELEMENTS;
}

/* The codes of a dot's weights in blocks, if they can stay packed: they, their scales and their
   zero points are constants, and each block is whole words. Else NULL. */
static const kiln_tensor *packed_codes(const kiln_node *node) {
  const kiln_node *blocks = kiln_operand(node, 1)->node;
  if (node->op != KILN_OP_DOT || node->attributes->dtype != KILN_F32) return NULL;
  if (blocks->op != KILN_OP_DEQUANTIZE_BLOCKS) return NULL;
  for (int i = 0; i < blocks->operands.count; i++) {
    if (kiln_literal(kiln_operand(blocks, i)) == NULL) return NULL;
  }
  const kiln_tensor *codes = kiln_literal(kiln_operand(blocks, 0));
  bool has_words = kiln_tensor_count(codes) > 0 && codes->extents[2] % sizeof(int32_t) == 0;
  return has_words && kiln_tensor_is_dense(codes) ? codes : NULL;
}

/* Codes of 4 or 8 bits can be multiplied as integers, if the left operand is bytes in the same
   blocks. */
static kiln_product product_of_blocks(const kiln_node *dot, const kiln_tensor *codes) {
  const kiln_node *left = kiln_under_reshapes(kiln_operand(dot, 0))->node;
  if (left->op != KILN_OP_DEQUANTIZE_ROWS) return KILN_PRODUCT_FLOAT_BLOCKS;
  int64_t bits = kiln_operand(dot, 1)->node->attributes->bits;
  int64_t length = codes->extents[2] * CHAR_BIT / bits;
  bool has_same_blocks = kiln_size_is(kiln_dimension(left->results, 1), codes->extents[1]) &&
                         kiln_size_is(kiln_dimension(left->results, 2), length);
  bool suits_microkernel = bits >= CHAR_BIT / 2 && length % KILN_BYTE_BLOCK_GRAIN == 0;
  return has_same_blocks && suits_microkernel ? KILN_PRODUCT_BYTE_BLOCKS
                                              : KILN_PRODUCT_FLOAT_BLOCKS;
}

static kiln_tiling choose_tiling(const kiln_node *node, const kiln_contraction_plan *plan,
                                 kiln_product product, const kiln_target *target) {
  kiln_tiling_request request = {plan->choices, plan->weights, plan->is_pruned,
                                 .is_winograd = plan->winograd.outputs > 0, plan->is_by_tile_rows};
  return kiln_choose_tiling(node, &request, product, target);
}

kiln_contraction_plan kiln_plan_contraction(const kiln_node *node, const kiln_target *target,
                                            kiln_choices choices) {
  const kiln_tensor *codes = packed_codes(node);
  kiln_contraction_plan plan = {choices, codes != NULL ? codes : kiln_constant_weights(node)};
  kiln_product product = codes != NULL ? product_of_blocks(node, codes) : product_of_elements(node);
  plan.is_pruned = kiln_is_pruned(node, plan.weights, product, target);
  plan.tiling = choose_tiling(node, &plan, product, target);
  /* Bytes that the tiling has widened to words cannot skip their zeros. */
  if (plan.tiling.product != product) plan.is_pruned = false;
  return plan;
}

void kiln_plan_transformed_dot(const kiln_node *dot, kiln_contraction_plan *plan,
                               const kiln_target *target) {
  plan->tiling = choose_tiling(dot, plan, product_of_elements(dot), target);
}

void kiln_keep_plan(kiln_map *plans, const kiln_node *node, const kiln_contraction_plan *plan) {
  *kiln_map_slot(plans, &node->id, sizeof node->id) =
      kiln_arena_copy(plans->arena, plan, 1, sizeof *plan);
}

const kiln_contraction_plan *kiln_plan_of(kiln_map *plans, const kiln_node *node) {
  return *kiln_map_slot(plans, &node->id, sizeof node->id);
}
