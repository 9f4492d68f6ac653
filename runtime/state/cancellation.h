/* Tells a run or a wait when to give up. */
#ifndef KILN_RUNTIME_STATE_CANCELLATION_H
#define KILN_RUNTIME_STATE_CANCELLATION_H

#include <stdatomic.h>

#include "base/status.h"

enum { KILN_POLL_NANOSECONDS = 20 * 1000 * 1000 };

/* Zeroed, it never cancels. */
typedef struct kiln_watch {
  const kiln_run_options *options; /* NULL unless they have a timeout or an interrupt. */
  int64_t deadline;
  int64_t next_poll;
  uint64_t host_float_mode;
  /* For a replica: whether another has failed, and whether another asks the host. */
  const atomic_bool *is_abandoned;
  bool ignores_interrupt;
} kiln_watch;

kiln_watch kiln_watch_start(const kiln_run_options *options);

/* Cheap enough to call between any two steps. It may call the host, so hold no lock. */
kiln_status *kiln_watch_poll(kiln_watch *watch);

#endif
