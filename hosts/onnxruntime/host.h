/* ONNX Runtime as the provider sees it: a table of functions, a log and statuses. */
#ifndef KILN_HOSTS_ONNXRUNTIME_HOST_H
#define KILN_HOSTS_ONNXRUNTIME_HOST_H

#include <onnxruntime_c_api.h>

#include "kiln/kiln.h"

#define PROVIDER_NAME "KilnExecutionProvider"

/* The API of ONNX Runtime 1.24 is the first that tells a scalar from a tensor of unknown rank. */
enum { HOST_API_VERSION = 24 };

_Static_assert(ORT_API_VERSION >= HOST_API_VERSION,
               "needs the header of ONNX Runtime 1.24 or later");

#define RETURN_IF_ERROR(expression)        \
  do {                                     \
    OrtStatus *failure_ = (expression);    \
    if (failure_ != NULL) return failure_; \
  } while (0)

/* One process may hold several copies of ONNX Runtime, so none of this is global. */
typedef struct host {
  const OrtApi *api;
  long release; /* 26 for 1.26. */
  const OrtLogger *logger;
} host;

__attribute__((format(printf, 3, 4))) void host_log(const host *runtime, OrtLoggingLevel level,
                                                    const char *format, ...);

/* Consumes `status`. Success passes through. */
OrtStatus *host_status(const OrtApi *api, kiln_status *status);
OrtStatus *host_out_of_memory(const OrtApi *api);

#endif
