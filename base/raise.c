#include "base/raise.h"

#include <setjmp.h>

static _Thread_local jmp_buf *innermost_attempt;
static _Thread_local kiln_status *raised;

kiln_status *kiln_attempt(void (*body)(void *context), void *context) {
  jmp_buf *enclosing = innermost_attempt;
  jmp_buf attempt;
  innermost_attempt = &attempt;
  if (setjmp(attempt) == 0) body(context);
  innermost_attempt = enclosing;
  kiln_status *status = raised;
  raised = NULL;
  return status;
}

void kiln_raise_status(kiln_status *status) {
  raised = status;
  longjmp(*innermost_attempt, 1);
}

void kiln_raise(kiln_code code, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  kiln_status *status = kiln_error_from_list(code, format, arguments);
  va_end(arguments);
  kiln_raise_status(status);
}
