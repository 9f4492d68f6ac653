/* The rules of algebraic simplification, by family. Each keeps NaN, infinities and signed zeros
   unless --fast_math is set.

   A commutative op has a constant, or else an operand that broadcasts, on its right. The rules, the
   later passes and the lowering look for one only there. */
#ifndef KILN_GRAPH_PASSES_SIMPLIFY_H
#define KILN_GRAPH_PASSES_SIMPLIFY_H

#include "graph/passes/rewrite.h"

kiln_rewrite_rule kiln_simplify_movement;
kiln_rewrite_rule kiln_simplify_broadcasts;
kiln_rewrite_rule kiln_simplify_scatters;
kiln_rewrite_rule kiln_simplify_arithmetic;

/* The one rule that the layout pass needs too. */
kiln_rewrite_rule kiln_cancel_transposes;

/* Whether every element of `value` is a constant with the bits of `number`, in its own type. */
bool kiln_is_number(const kiln_value *value, double number);

/* Whether a reshape only puts axes of size 1 in front, as broadcasting does. */
bool kiln_adds_leading_axes(const kiln_node *reshape);

#endif
