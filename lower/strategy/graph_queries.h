/* Questions about the graph that several phases of the lowering ask. */
#ifndef KILN_LOWER_STRATEGY_GRAPH_QUERIES_H
#define KILN_LOWER_STRATEGY_GRAPH_QUERIES_H

#include "graph/windows.h"

const kiln_value *kiln_under_reshapes(const kiln_value *value);

/* Whether the value has exactly one element. */
bool kiln_is_single(const kiln_value *value);

/* Whether the last axes that are not 1 have one size, so that vectors run alike along both. */
bool kiln_same_inner_size(const kiln_value *first, const kiln_value *second);

/* False for a reshape that only adds or drops axes of size 1. */
bool kiln_splits_or_merges_axes(const kiln_node *reshape);

/* Whether neighbours along the last axis are likely to be neighbours in memory. */
bool kiln_has_adjacent_columns(const kiln_value *value);

/* Whether a contraction sums products of u8 and i8 in i32. */
bool kiln_multiplies_bytes(const kiln_node *node);

/* A convolution in which each result reads one channel. */
bool kiln_is_depthwise(const kiln_node *node);

/* The most taps along one axis of a window that are unrolled. */
enum { KILN_MAX_UNROLLED_TAPS = 32 };

/* Whether result i reads just input i along an axis, if that is a spatial one. */
bool kiln_is_pointwise_along(const kiln_node *node, int spatial_axis);

/* Whether every window lies wholly inside the input. */
bool kiln_windows_stay_inside(const kiln_node *node);

/* Whether no other node of the function reads the value, and it is no output. */
bool kiln_is_only_user(const kiln_function *function, const kiln_node *user,
                       const kiln_value *value);

/* A collector is a carried value of which a loop only reads parts, and then overwrites one slice.
 */
bool kiln_is_collector(const kiln_function *body, int position);

/* How many of its operands' elements go into one result of a node. */
const kiln_size *kiln_depth_of(kiln_size_pool *pool, const kiln_node *node);

/* A guess at the length of a loop. Without hints, the guess for a difference of symbols can be 0 or
   1 while its real value is large, so this is then never small unless the size's bounds are. */
int64_t kiln_expected_extent(const kiln_size *size);

/* A size such as a slice's, between two unknown bounds, is guessed to be 0. All loops over it would
   then seem free, so it counts as an expected extent. */
int64_t kiln_nonzero_guess(const kiln_size *size);

#endif
