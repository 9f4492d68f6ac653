/* Whose threads serve a parallel loop: a group's, or those that a host lends. pool.c does it. */
#ifndef KILN_BASE_THREADS_GROUPS_H
#define KILN_BASE_THREADS_GROUPS_H

#include "base/system/topology.h"
#include "base/threads/pool.h"
#include "kiln/kiln.h"

enum { KILN_MAX_GROUPS = 64 };

typedef struct kiln_groups {
  int count;
  kiln_threads threads; /* Of each. In all, at most KILN_MAX_THREADS. */
  /* If not NULL, each group's workers keep near each other. A host's threads are never moved. */
  const kiln_topology *topology;
} kiln_groups;

typedef void kiln_group_work(void *context, int group);

/* Calls `work` for each group, on one of its threads, and the others serve that call's parallel
   loops. Like ranges, the calls may come one after another. The calling thread takes the first
   group, unless the threads are borrowed. */
void kiln_run_groups(kiln_groups groups, kiln_group_work *work, void *context);

typedef struct kiln_lender {
  kiln_parallel_loop *loop;
  void *context;
  uint64_t float_mode;        /* The host's. */
  _Atomic int64_t loop_count; /* Of the parallel loops that have wanted its threads. */
} kiln_lender;

/* Calls `work`, in which only the lender's threads are used. Each parallel loop then costs one call
   of the lender's, and so does kiln_run_groups with all the loops inside it. */
void kiln_borrow_threads(kiln_lender *lender, void (*work)(void *context), void *context);

#endif
