/* Errors that unwind, for code that builds IR.

   Importers, passes and the lowering keep all that they own in arenas, so an error can leave them
   in one jump, and they need not check each node that they build. Such code runs under
   kiln_attempt, holds no lock, and hands other resources to kiln_arena_defer. Code that runs
   models returns statuses instead. */
#ifndef KILN_BASE_RAISE_H
#define KILN_BASE_RAISE_H

#include "base/status.h"

/* Calls `body` and returns what it raised, or NULL. Attempts nest. */
kiln_status *kiln_attempt(void (*body)(void *context), void *context);

_Noreturn KILN_PRINTF(2) void kiln_raise(kiln_code code, const char *format, ...);
_Noreturn void kiln_raise_status(kiln_status *status);

static inline void kiln_raise_if_error(kiln_status *status) {
  if (status != NULL) kiln_raise_status(status);
}

#endif
