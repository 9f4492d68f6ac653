/* A *position mask* is a matrix that a few cheap ops make from a row and a column, as a causal mask
   is made from the positions of queries and keys. It costs less to compute than to store. */
#ifndef KILN_GRAPH_POSITION_MASKS_H
#define KILN_GRAPH_POSITION_MASKS_H

#include "graph/builder.h"

/* The matrices are the last two axes. */
bool kiln_is_position_mask(const kiln_value *value);

/* Builds a position mask again, and appends the rows and columns that it reads to `sources`. */
kiln_value *kiln_copy_position_mask(kiln_builder *builder, kiln_value *mask,
                                    kiln_value_list *sources);

#endif
