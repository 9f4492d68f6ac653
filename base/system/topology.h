/* Which processors are near each other, and how large their caches are. */
#ifndef KILN_BASE_SYSTEM_TOPOLOGY_H
#define KILN_BASE_SYSTEM_TOPOLOGY_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#define KILN_PROCESSOR_FOLDER "/sys/devices/system/cpu"

/* Processors with the same node and cache form a domain. */
typedef struct kiln_processor {
  int node;  /* Its NUMA node. */
  int cache; /* The lowest number of a processor that shares its last-level cache. */
  int number;
} kiln_processor;

typedef struct kiln_topology {
  int count;
  kiln_processor processors[CPU_SETSIZE]; /* By node, then by cache. */
} kiln_topology;

/* `folder` is laid out as KILN_PROCESSOR_FOLDER. What it does not say counts as shared. */
void kiln_topology_read(const char *folder, kiln_topology *out_topology);

/* This machine's, read once. */
const kiln_topology *kiln_topology_of_host(void);

/* The size of processor 0's data cache at `level`, or 0 if the folder does not say. Asking about
   one fixed processor gives the same answer whichever the caller runs on. */
int64_t kiln_data_cache_bytes(const char *folder, int level);

bool kiln_topology_is_uniform(const kiln_topology *topology);

/* Cuts the allowed processors into `count` even parts of neighbours. A part's place is the allowed
   processors of the domains that it reaches into, among which the scheduler stays free to choose.
 */
cpu_set_t kiln_topology_place(const kiln_topology *topology, const cpu_set_t *allowed, int part,
                              int count);

#endif
