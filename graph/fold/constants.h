/* Folding of nodes whose operands are all constants. */
#ifndef KILN_GRAPH_FOLD_CONSTANTS_H
#define KILN_GRAPH_FOLD_CONSTANTS_H

#include "graph/builder.h"

/* Results up to this size fold whatever the size of their operands. */
enum { KILN_SMALL_CONSTANT_BYTES = 8 * 1024 };

/* Whether the node computes data from its operands and attributes alone. Arithmetic on 16-bit
   floats does not count, since a constant of its type could not hold the unrounded result. */
bool kiln_is_evaluable(const kiln_node *node);

/* Whether the node unpacks blocks, or casts a constant of a weight's shape to a wider type. */
bool kiln_widens_matrix(const kiln_node *node);

/* A constant that shares the buffer of the node's operand; or NULL. */
kiln_value *kiln_fold_view(kiln_builder *builder, const kiln_node *node);

/* The memory that folding the node would fill, or -1 if it must not be folded. */
int64_t kiln_folding_bytes(const kiln_node *node);

/* Likewise, with `small_bytes` in place of KILN_SMALL_CONSTANT_BYTES as the size of results. */
int64_t kiln_folding_bytes_within(const kiln_node *node, int64_t small_bytes);

/* A constant for each result, given that the node may be folded. Empty if evaluation fails. */
kiln_value_list kiln_fold_constants(kiln_builder *builder, const kiln_node *node);

/* The value as a constant, whatever its size, if its node's operands are constants. */
kiln_value *kiln_fold_now(kiln_builder *builder, kiln_value *value);

/* Whether the value is a constant, with no element outside a range and none NaN. */
bool kiln_lies_within(const kiln_value *value, double least, double most);

/* Whether the call succeeded. A failure only means that the node stays, to fail if it is run. */
bool kiln_succeeded(kiln_status *status);

#endif
