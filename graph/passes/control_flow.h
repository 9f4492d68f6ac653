/* What the passes on `if` and `while` share. They change nodes in place, so that no user of a value
   needs rewiring; simplification removes the reshapes that this leaves. */
#ifndef KILN_GRAPH_PASSES_CONTROL_FLOW_H
#define KILN_GRAPH_PASSES_CONTROL_FLOW_H

#include "graph/passes/rewrite.h"

/* Appends the node, or what stands for it, to the builder's function. Returns whether that is a
   change. */
typedef bool kiln_region_rule(kiln_builder *builder, kiln_node *node, void *context);

/* Offers the rule each node with regions, innermost first. A function with a switch is left as it
   is, since there every operand of such a node decides whether it runs. */
bool kiln_rewrite_control_flow(kiln_module *module, kiln_region_rule *rule, void *context);

/* The operands follow a condition, and a loop's region gives the next one first. */
static inline kiln_value *kiln_argument(const kiln_node *node, int position) {
  return kiln_operand(node, 1 + position);
}

/* Appends a reshape of `source`, which takes over `value` from its producer. */
void kiln_redefine(kiln_builder *builder, kiln_value *value, kiln_value *source);

/* The symbols that a node's region may bind for itself, as a set of ints. */
kiln_map kiln_inner_symbols(const kiln_node *node, const kiln_function *region);

#endif
