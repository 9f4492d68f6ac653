#include "graph/passes/simplify.h"

bool kiln_is_number(const kiln_value *value, double number) {
  const kiln_tensor *literal = kiln_literal(value);
  if (literal == NULL || kiln_tensor_count(literal) == 0) return false;
  uint64_t bits = 0;
  kiln_scalar_store(literal->dtype, kiln_scalar_of(literal->dtype, number), &bits);
  return memcmp(literal->data, &bits, kiln_dtype_bytes(literal->dtype)) == 0 &&
         kiln_tensor_is_uniform(literal);
}

static kiln_value *simplify_node(kiln_rewriter *rewriter, kiln_node *node) {
  kiln_value *simpler = kiln_simplify_movement(rewriter, node);
  if (simpler == NULL) simpler = kiln_simplify_broadcasts(rewriter, node);
  if (simpler == NULL) simpler = kiln_simplify_scatters(rewriter, node);
  return simpler != NULL ? simpler : kiln_simplify_arithmetic(rewriter, node);
}

bool kiln_simplify(kiln_optimizer *optimizer) {
  return kiln_rewrite(optimizer, (kiln_rewrite_plan){simplify_node, simplify_node});
}
