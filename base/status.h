/* Errors as values. The public half of this interface is in kiln.h. */
#ifndef KILN_BASE_STATUS_H
#define KILN_BASE_STATUS_H

#include <stdarg.h>

#include "kiln/kiln.h"

#define KILN_PRINTF(format_index) __attribute__((format(printf, format_index, format_index + 1)))
#define KILN_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define KILN_RETURN_IF_ERROR(expression)   \
  do {                                     \
    kiln_status *failure_ = (expression);  \
    if (failure_ != NULL) return failure_; \
  } while (0)

/* None of these returns NULL: without memory for the message, the error is "out of memory". */
KILN_PRINTF(2) kiln_status *kiln_error(kiln_code code, const char *format, ...);
kiln_status *kiln_error_from_list(kiln_code code, const char *format, va_list arguments);
kiln_status *kiln_out_of_memory(void);

/* Consumes `status` and returns it as "context: message". Success passes through. */
KILN_PRINTF(2) kiln_status *kiln_error_in(kiln_status *status, const char *format, ...);

#endif
