/* The kernels behind kiln_run_primitive, by file, and what they share. None is called for a result
   that is allocated and empty. */
#ifndef KILN_KERNELS_FAMILIES_H
#define KILN_KERNELS_FAMILIES_H

#include "kernels/kernels.h"
#include "kernels/span.h"

typedef kiln_status *kiln_primitive(const kiln_call *call);
typedef size_t kiln_scratch_rule(const kiln_call *call);

/* elementwise.c */
kiln_primitive kiln_run_elementwise, kiln_run_iota, kiln_run_sizes, kiln_run_random_key,
    kiln_run_run_number, kiln_run_assert;
/* movement.c */
kiln_primitive kiln_run_reshape, kiln_run_transpose, kiln_run_broadcast, kiln_run_slice,
    kiln_run_pad, kiln_run_concat, kiln_run_replace_tail;
/* indexing.c */
kiln_primitive kiln_run_gather, kiln_run_nonzero;
kiln_scratch_rule kiln_gather_scratch;
/* scatter.c */
kiln_primitive kiln_run_scatter;
kiln_scratch_rule kiln_scatter_scratch;
/* reduction.c */
kiln_primitive kiln_run_reduce, kiln_run_scan, kiln_run_reduce_window;
/* sort.c */
kiln_primitive kiln_run_arg_reduce, kiln_run_top_k;
kiln_scratch_rule kiln_ranking_scratch;
/* counting_sort.c */
kiln_primitive kiln_run_counting_sort;
kiln_scratch_rule kiln_counting_sort_scratch;
/* first_equal.c */
kiln_primitive kiln_run_first_equal;
kiln_scratch_rule kiln_first_equal_scratch;
/* determinant.c */
kiln_primitive kiln_run_determinant;
kiln_scratch_rule kiln_determinant_scratch;
/* forest.c */
kiln_primitive kiln_run_decision_forest;
kiln_scratch_rule kiln_forest_scratch;
/* suppression.c */
kiln_primitive kiln_run_non_max_suppression;
/* fourier.c */
kiln_primitive kiln_run_fourier_transform;
kiln_scratch_rule kiln_fourier_scratch;
/* box_pooling.c */
kiln_primitive kiln_run_pool_boxes;
kiln_scratch_rule kiln_box_pooling_scratch;
/* row_pooling.c */
kiln_primitive kiln_run_pool_rows;
kiln_scratch_rule kiln_row_pooling_scratch;
/* texts.c */
kiln_primitive kiln_run_decimal, kiln_run_hash_text;
/* custom.c */
kiln_primitive kiln_run_custom;
/* contraction.c */
kiln_primitive kiln_run_dot, kiln_run_convolution;
/* blocks.c */
kiln_primitive kiln_run_dequantize_blocks;
kiln_primitive kiln_run_dequantize_rows;

/* The values of a call's `offsets`, one for each axis. */
kiln_status *kiln_call_offsets(const kiln_call *call, int64_t *out_offsets);

/* kiln_parallel_for over tasks that each touch about `task_cost` elements. */
void kiln_share_work(const kiln_call *call, int64_t task_count, int64_t task_cost,
                     kiln_task_range *run, void *context);

/* kiln_tensor_copy, on the call's threads. */
void kiln_share_copy(const kiln_call *call, const kiln_tensor *source,
                     const kiln_tensor *destination);

/* memcpy, without a call for a block of one common element. */
static inline void kiln_copy_block(void *to, const void *from, size_t bytes) {
  if (bytes == sizeof(uint32_t)) {
    memcpy(to, from, sizeof(uint32_t));
  } else if (bytes == sizeof(uint64_t)) {
    memcpy(to, from, sizeof(uint64_t));
  } else if (bytes == sizeof(uint8_t)) {
    memcpy(to, from, sizeof(uint8_t));
  } else {
    memcpy(to, from, bytes);
  }
}

/* Casts between tensors of one shape. */
void kiln_cast_tensor(const kiln_call *call, const kiln_tensor *source,
                      const kiln_tensor *destination);

/* The product of the extents from `begin` up to `end`. */
int64_t kiln_extent_product(const kiln_tensor *tensor, int begin, int end);

/* A view with the ascending `axes` moved last, so that walking it runs along them. */
kiln_tensor kiln_with_axes_last(const kiln_tensor *tensor, const kiln_integers *axes);

#endif
