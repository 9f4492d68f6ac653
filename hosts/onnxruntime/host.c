#include "hosts/onnxruntime/host.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void host_log(const host *runtime, OrtLoggingLevel level, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *message;
  int length = vasprintf(&message, format, arguments);
  va_end(arguments);
  if (length < 0) return;
  const OrtApi *api = runtime->api;
  api->ReleaseStatus(api->Logger_LogMessage(runtime->logger, level, message, "kiln", 0, "Kiln"));
  free(message);
}

OrtStatus *host_status(const OrtApi *api, kiln_status *status) {
  if (status == NULL) return NULL;
  OrtErrorCode code =
      kiln_status_code(status) == KILN_INVALID_ARGUMENT ? ORT_INVALID_ARGUMENT : ORT_FAIL;
  OrtStatus *converted = api->CreateStatus(code, kiln_status_message(status));
  kiln_status_destroy(status);
  return converted;
}

OrtStatus *host_out_of_memory(const OrtApi *api) {
  return api->CreateStatus(ORT_FAIL, "Kiln is out of memory");
}
