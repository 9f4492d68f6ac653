/* A contraction with numbers for its sizes, in oneDNN's terms. */
#ifndef KILN_KERNELS_ONEDNN_PROBLEM_H
#define KILN_KERNELS_ONEDNN_PROBLEM_H

#include <oneapi/dnnl/dnnl.h>

#include "kernels/kernels.h"

/* A tensor of f32 or integers, with its axes in oneDNN's order. */
typedef struct kiln_onednn_layout {
  int64_t element_type; /* A dnnl_data_type_t. */
  int64_t rank;
  dnnl_dims_t extents;
  dnnl_dims_t strides;
} kiln_onednn_layout;

/* All that tells one of a contraction's primitives from another. It has no padding, so memcmp
 * compares. */
typedef struct kiln_onednn_problem {
  kiln_onednn_layout input;
  kiln_onednn_layout weights;
  kiln_onednn_layout result;
  dnnl_dims_t padding_before;
  dnnl_dims_t padding_after;
  int64_t thread_count;
} kiln_onednn_problem;

/* False for a call that oneDNN should not get: an empty tensor, or windows that crop the input or
   lie wholly in the padding. `has_constant` says that the second operand is a constant. */
bool kiln_onednn_problem_of(const kiln_call *call, bool has_constant,
                            kiln_onednn_problem *out_problem);

/* A problem like those that a contraction with a constant second operand will meet, though its
   sizes may be symbolic. */
bool kiln_onednn_typical_problem(const kiln_contraction_spec *spec, kiln_threads threads,
                                 kiln_onednn_problem *out_problem);

/* Any view of the contraction's second operand. */
kiln_onednn_layout kiln_onednn_weights_layout(const kiln_operation *operation,
                                              const kiln_tensor *weights);

#endif
