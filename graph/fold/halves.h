/* Nodes on 16-bit floats, restated in f32. A `narrow` marks a result that is not yet rounded, and
   its readers take the f32 behind it. passes/halves.c restates the whole graph; importers restate
   what they have to fold before that. */
#ifndef KILN_GRAPH_FOLD_HALVES_H
#define KILN_GRAPH_FOLD_HALVES_H

#include "graph/builder.h"

/* Whether the node does arithmetic on 16-bit floats, as opposed to moving or converting them. */
bool kiln_computes_halves(const kiln_node *node);

/* Whether the result jumps as an operand changes, so that rounding the operand can change it by far
   more than a rounding. Such a node must see the number that its operand's type holds. */
bool kiln_is_discontinuous(const kiln_node *node);

/* Whether the node computes on 16-bit floats, or takes a result that it need not round. */
bool kiln_runs_in_f32(const kiln_node *node);

/* The f32 behind a `narrow`; any other value itself. */
kiln_value *kiln_unrounded(kiln_value *value);

/* The same op, with f32 in place of each 16-bit float. A cast keeps the type that it converts to.
 */
kiln_node *kiln_build_in_f32(kiln_builder *builder, const kiln_node *node);

#endif
