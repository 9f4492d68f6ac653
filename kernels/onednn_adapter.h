/* libkiln_onednn.so, which alone links oneDNN, so that only a model that needs it loads it. It has
   the C++ that oneDNN asks for: its threadpool interface, and a stop for its exceptions. */
#ifndef KILN_KERNELS_ONEDNN_ADAPTER_H
#define KILN_KERNELS_ONEDNN_ADAPTER_H

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "base/status.h"
#include "base/threads/pool.h"

/* oneDNN's functions that Kiln calls, without their prefix. */
#define KILN_ONEDNN_FUNCTIONS(X)                 \
  X(convolution_forward_primitive_desc_create)   \
  X(deconvolution_forward_primitive_desc_create) \
  X(engine_create)                               \
  X(engine_destroy)                              \
  X(get_primitive_cache_capacity)                \
  X(matmul_primitive_desc_create)                \
  X(memory_create)                               \
  X(memory_desc_clone)                           \
  X(memory_desc_create_with_strides)             \
  X(memory_desc_create_with_tag)                 \
  X(memory_desc_destroy)                         \
  X(memory_desc_get_size)                        \
  X(memory_destroy)                              \
  X(memory_set_data_handle)                      \
  X(primitive_attr_create)                       \
  X(primitive_attr_destroy)                      \
  X(primitive_attr_set_fpmath_mode)              \
  X(primitive_attr_set_scratchpad_mode)          \
  X(primitive_create)                            \
  X(primitive_desc_destroy)                      \
  X(primitive_desc_query)                        \
  X(primitive_desc_query_md)                     \
  X(primitive_destroy)                           \
  X(primitive_execute)                           \
  X(primitive_get_primitive_desc)                \
  X(reorder_primitive_desc_create)               \
  X(set_primitive_cache_capacity)                \
  X(status2str)

typedef dnnl_status_t kiln_onednn_body(void *context, dnnl_stream_t stream);

/* Kiln's pool, which the adapter does not link. */
typedef struct kiln_onednn_pool {
  kiln_threads threads;
  __typeof__(kiln_parallel_for) *parallel_for;
} kiln_onednn_pool;

typedef struct kiln_onednn_table {
  /* Calls `body` with a stream that runs on the pool, which primitives that it creates are also
     made for. An exception becomes a status, so the body must hold no lock. */
  dnnl_status_t (*enter)(dnnl_engine_t engine, kiln_onednn_pool pool, kiln_onednn_body *body,
                         void *context);
#define KILN_ONEDNN_MEMBER(name) __typeof__(&dnnl_##name) name;
  KILN_ONEDNN_FUNCTIONS(KILN_ONEDNN_MEMBER)
} kiln_onednn_table;

/* The adapter's only export. */
KILN_API extern const kiln_onednn_table kiln_onednn_functions;

#ifdef __cplusplus
}
#endif

#endif
