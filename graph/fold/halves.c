#include "graph/fold/halves.h"

#include "graph/primitives.h"

bool kiln_computes_halves(const kiln_node *node) {
  kiln_op op = node->op;
  if (op == KILN_OP_CAST || op == KILN_OP_BITCAST || op == KILN_OP_SELECT) return false;
  bool computes = kiln_op_has(op, KILN_ELEMENTWISE) || kiln_op_has(op, KILN_CONTRACTION) ||
                  node->attributes->combiner != KILN_NO_OP;
  if (!computes) return false;
  return kiln_dtype_is_half(node->results[0].type.dtype) ||
         kiln_dtype_is_half(kiln_operand(node, 0)->type.dtype);
}

bool kiln_is_discontinuous(const kiln_node *node) {
  switch (node->op) {
    case KILN_OP_EQUAL: /* `x == x` only looks for NaN, which rounding neither makes nor removes. */
      return kiln_operand(node, 0) != kiln_operand(node, 1);
    case KILN_OP_CAST:
      return !kiln_dtype_is(node->attributes->dtype, KILN_KIND_FLOAT);
    case KILN_OP_LESS:
    case KILN_OP_LESS_EQUAL:
    case KILN_OP_FLOOR:
    case KILN_OP_CEIL:
    case KILN_OP_ROUND:
    case KILN_OP_REM:
    case KILN_OP_BITCAST:
    case KILN_OP_ARG_REDUCE:
    case KILN_OP_TOP_K:
    case KILN_OP_FIRST_EQUAL:
      return true;
    default:
      return false;
  }
}

/* Control flow, state and the host's ops hold tensors of the declared type. */
static bool needs_rounded_operands(const kiln_node *node) {
  return kiln_op_has(node->op, KILN_DECLARED) || kiln_op_has(node->op, KILN_STATEFUL) ||
         node->op == KILN_OP_SWITCH || node->op == KILN_OP_BITCAST;
}

bool kiln_runs_in_f32(const kiln_node *node) {
  if (node->op == KILN_OP_NARROW || needs_rounded_operands(node)) return false;
  for (int i = 0; i < node->operands.count; i++) {
    if (kiln_operand(node, i)->node->op == KILN_OP_NARROW) return true;
  }
  return kiln_computes_halves(node);
}

kiln_value *kiln_unrounded(kiln_value *value) {
  return value->node->op == KILN_OP_NARROW ? kiln_operand(value->node, 0) : value;
}

kiln_node *kiln_build_in_f32(kiln_builder *builder, const kiln_node *node) {
  kiln_value_list operands = {0};
  for (int i = 0; i < node->operands.count; i++) {
    kiln_value *given = kiln_operand(node, i);
    kiln_value *operand = kiln_unrounded(given);
    if (kiln_is_discontinuous(node)) operand = kiln_cast(builder, operand, given->type.dtype);
    KILN_APPEND(&kiln_builder_module(builder)->scratch, &operands,
                kiln_cast(builder, operand, kiln_dtype_computed(operand->type.dtype)));
  }
  kiln_attributes attributes = *node->attributes;
  if (node->op != KILN_OP_CAST) attributes.dtype = kiln_dtype_computed(attributes.dtype);
  kiln_node_spec spec = {node->op, operands.items, operands.count, &attributes};
  return kiln_build_node(builder, &spec);
}
