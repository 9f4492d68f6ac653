#include "base/status.h"

#include <stdio.h>
#include <stdlib.h>

struct kiln_status {
  kiln_code code;
  char *message;
};

static kiln_status out_of_memory = {KILN_OUT_OF_MEMORY, "out of memory"};

kiln_status *kiln_out_of_memory(void) {
  return &out_of_memory;
}

kiln_status *kiln_error_from_list(kiln_code code, const char *format, va_list arguments) {
  kiln_status *status = malloc(sizeof *status);
  if (status == NULL || vasprintf(&status->message, format, arguments) < 0) {
    free(status);
    return &out_of_memory;
  }
  status->code = code;
  return status;
}

kiln_status *kiln_error(kiln_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  kiln_status *status = kiln_error_from_list(code, format, arguments);
  va_end(arguments);
  return status;
}

kiln_status *kiln_error_in(kiln_status *status, const char *format, ...) {
  if (status == NULL) return NULL;
  va_list arguments;
  va_start(arguments, format);
  kiln_status *context = kiln_error_from_list(status->code, format, arguments);
  va_end(arguments);
  kiln_status *joined = kiln_error(status->code, "%s: %s", context->message, status->message);
  kiln_status_destroy(context);
  kiln_status_destroy(status);
  return joined;
}

kiln_code kiln_status_code(const kiln_status *status) {
  return status == NULL ? KILN_OK : status->code;
}

const char *kiln_status_message(const kiln_status *status) {
  return status == NULL ? "" : status->message;
}

void kiln_status_destroy(kiln_status *status) {
  if (status == NULL || status == &out_of_memory) return;
  free(status->message);
  free(status);
}
