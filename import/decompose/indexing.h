/* Slices, padding, and the forms of gather and scatter that source formats have. */
#ifndef KILN_IMPORT_DECOMPOSE_INDEXING_H
#define KILN_IMPORT_DECOMPOSE_INDEXING_H

#include "import/common/shapes.h"

/* The bounds of slices, as sizes. Those known only at run time are clamped far outside any axis. */
kiln_shape kiln_slice_bounds(kiln_builder *builder, kiln_value *bounds);

/* Python's value[start:end:step] on one axis. Bounds may count from the end, and are clamped. */
kiln_value *kiln_slice_range(kiln_builder *builder, kiln_value *value, int axis,
                             const kiln_size *start, const kiln_size *end, int64_t step);

typedef enum kiln_pad_mode {
  KILN_PAD_CONSTANT,
  KILN_PAD_REFLECT, /* c b | a b c */
  KILN_PAD_EDGE,    /* a a | a b c */
  KILN_PAD_WRAP,    /* b c | a b c */
  KILN_PAD_MIRROR,  /* b a | a b c */
} kiln_pad_mode;

/* Brings i64 positions on either side of an axis into it, by any mode but the constant one. */
kiln_value *kiln_fold_positions(kiln_builder *builder, kiln_value *positions, const kiln_size *size,
                                kiln_pad_mode mode);

/* Negative amounts crop, which happens first. `filler` serves the constant mode; NULL means 0. */
kiln_value *kiln_pad_by(kiln_builder *builder, kiln_value *value, const kiln_shape *before,
                        const kiln_shape *after, kiln_pad_mode mode, kiln_value *filler);

/* Indices for kiln_gather and kiln_scatter at axis 0. */
typedef struct kiln_indices {
  int count;
  kiln_value *items[KILN_MAX_RANK];
} kiln_indices;

/* `indices` replaces the coordinate on `axis`, and each other coordinate is the element's own. */
kiln_indices kiln_element_indices(kiln_builder *builder, kiln_value *indices, int axis);

/* The last axis of `tuples`, which is static, lists coordinates after `batch_rank` shared axes. */
kiln_indices kiln_tuple_indices(kiln_builder *builder, kiln_value *tuples, int batch_rank);

/* An index that may count from the end, as an i64 that does not. */
kiln_value *kiln_index_from_start(kiln_builder *builder, kiln_value *index, const kiln_size *size);

/* The nearest index that lies inside an axis of this size. */
kiln_value *kiln_clamp_index(kiln_builder *builder, kiln_value *index, const kiln_size *size);

/* Column minus row, as an i64 matrix of the last two sizes of `shape`. */
kiln_value *kiln_diagonal_numbers(kiln_builder *builder, const kiln_shape *shape);

/* Whether each position along a new `axis` of size `depth` equals the element of `indices`. */
kiln_value *kiln_one_hot_mask(kiln_builder *builder, kiln_value *indices, const kiln_size *depth,
                              int axis);

/* The coordinates of the nonzero elements, as i64[rank, count]. */
kiln_value *kiln_nonzero(kiln_builder *builder, kiln_value *value);

/* These two take the result of a first_equal. The first gives the positions of the distinct rows.
   The second gives, for each row, where its first equal stands in `firsts`, a list of those. */
kiln_value *kiln_first_occurrences(kiln_builder *builder, kiln_value *first_equals);
kiln_value *kiln_group_numbers(kiln_builder *builder, kiln_value *first_equals, kiln_value *firsts);

/* The `count` greatest or least along an axis, in order. Gives the values and i64 positions. */
kiln_node *kiln_top_k(kiln_builder *builder, kiln_value *value, int axis, const kiln_size *count,
                      bool greatest);

/* A running `combiner`. If `exclusive`, each element is left out of its own result. */
kiln_value *kiln_accumulate(kiln_builder *builder, kiln_op combiner, kiln_value *value, int axis,
                            bool exclusive, bool reverse);

/* Reverses the first `lengths[b]` steps of each batch entry b. */
kiln_value *kiln_reverse_sequences(kiln_builder *builder, kiln_value *value, kiln_value *lengths,
                                   int batch_axis, int time_axis);

#endif
