/* Folding of small integer tensors whose elements are symbolic sizes. */
#ifndef KILN_GRAPH_FOLD_SIZES_H
#define KILN_GRAPH_FOLD_SIZES_H

#include "graph/builder.h"

/* Shapes and lists of paddings are far shorter. */
enum { KILN_MAX_KNOWN_ELEMENTS = 64 };

/* An element of a `sizes` tensor, or of a constant of integers or bools; else NULL. */
const kiln_size *kiln_known_element(const kiln_builder *builder, const kiln_value *value,
                                    int64_t position);

/* The number of elements, or -1 if it is symbolic or above KILN_MAX_KNOWN_ELEMENTS. */
int kiln_small_count(const kiln_value *value);

/* The position in `narrow` of the element that broadcasts to `position` in `wide`. */
int64_t kiln_broadcast_position(const kiln_value *narrow, const kiln_value *wide, int64_t position);

/* The quotient rounded towards zero, as integer division has it; or NULL. */
const kiln_size *kiln_size_truncating_divide(const kiln_size *dividend, const kiln_size *divisor);

/* An element of a float tensor, cast to an integer, if sizes alone decide it and no step on the
   way can round; else NULL. */
const kiln_size *kiln_truncated_element(const kiln_builder *builder, const kiln_value *value,
                                        int64_t position);

/* A constant or `sizes` tensor equal to the node's result, or NULL. */
kiln_value *kiln_fold_sizes(kiln_builder *builder, const kiln_node *node);

#endif
