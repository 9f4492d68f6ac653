/* A host's thread pool, to lend to runs. */
#ifndef KILN_TESTS_SUPPORT_HOST_POOL_H
#define KILN_TESTS_SUPPORT_HOST_POOL_H

#include <stdatomic.h>

#include "kiln/kiln.h"

typedef enum host_manner {
  HOST_AT_ONCE, /* Each task on a new thread, and none on the caller. */
  HOST_IN_TURN, /* All on the caller, the last first. */
  HOST_FAILING, /* None at all. */
  HOST_MANNER_COUNT,
} host_manner;

typedef struct host_pool {
  host_manner manner;
  int loop_count;
  size_t task_count; /* Of the last loop. */
  atomic_bool has_lost_float_mode;
} host_pool;

kiln_run_options lent_by(host_pool *pool);

#endif
