/* The C++ that oneDNN asks for: its threadpool interface, and a stop for its exceptions. */
#ifndef KILN_KERNELS_ONEDNN_ADAPTER_H
#define KILN_KERNELS_ONEDNN_ADAPTER_H

#include <oneapi/dnnl/dnnl.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "base/threads/pool.h"

typedef dnnl_status_t kiln_onednn_body(void *context, dnnl_stream_t stream);

/* Calls `body` with a stream that runs on `threads`, which primitives that it creates are also
   made for. An exception becomes a status, so the body must hold no lock. */
dnnl_status_t kiln_onednn_enter(dnnl_engine_t engine, kiln_threads threads, kiln_onednn_body *body,
                                void *context);

#ifdef __cplusplus
}
#endif

#endif
