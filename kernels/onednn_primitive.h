/* oneDNN's primitives, made and run. Call these under kiln_dnnl->enter. They give
   dnnl_unimplemented for a problem that oneDNN has no quick kernel for. */
#ifndef KILN_KERNELS_ONEDNN_PRIMITIVE_H
#define KILN_KERNELS_ONEDNN_PRIMITIVE_H

#include "kernels/onednn_problem.h"

/* The layout of the weights that oneDNN likes best for a problem. */
dnnl_status_t kiln_onednn_choose_packing(dnnl_engine_t engine, const kiln_operation *operation,
                                         const kiln_onednn_problem *problem,
                                         dnnl_memory_desc_t *out_packing);

/* From one packing to another. */
dnnl_status_t kiln_onednn_create_repacking(dnnl_engine_t engine, const_dnnl_memory_desc_t from,
                                           const_dnnl_memory_desc_t to,
                                           dnnl_primitive_t *out_reorder);

/* From the weights to their packing, or back if it `unpacks`. */
dnnl_status_t kiln_onednn_create_reorder(dnnl_engine_t engine, const kiln_onednn_layout *weights,
                                         const_dnnl_memory_desc_t packing, bool unpacks,
                                         dnnl_primitive_t *out_reorder);

/* If `packing` is NULL, the weights are read as they are. */
dnnl_status_t kiln_onednn_create_contraction(dnnl_engine_t engine, const kiln_operation *operation,
                                             const kiln_onednn_problem *problem,
                                             const_dnnl_memory_desc_t packing,
                                             dnnl_primitive_t *out_primitive,
                                             size_t *out_scratch_bytes);

typedef struct kiln_onednn_argument {
  int role;
  void *data;
} kiln_onednn_argument;

enum { KILN_ONEDNN_MOST_ARGUMENTS = 4 };

/* oneDNN's wrappers of a primitive's arguments, which take several allocations each. Zeroed, there
   are none yet. A call that finds them taken makes its own. */
typedef struct kiln_onednn_wrappers {
  atomic_bool is_taken;
  dnnl_exec_arg_t items[KILN_ONEDNN_MOST_ARGUMENTS];
} kiln_onednn_wrappers;

void kiln_onednn_release_wrappers(kiln_onednn_wrappers *wrappers);

/* `kept` serves this primitive alone, and may be NULL. */
dnnl_status_t kiln_onednn_execute(dnnl_engine_t engine, dnnl_stream_t stream,
                                  dnnl_primitive_t primitive, const kiln_onednn_argument *arguments,
                                  int count, kiln_onednn_wrappers *kept);

#endif
