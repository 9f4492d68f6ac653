/* The limits that Linux's control groups put on a process, in versions 1 and 2. */
#ifndef KILN_BASE_SYSTEM_CGROUP_H
#define KILN_BASE_SYSTEM_CGROUP_H

#include <stdint.h>

/* The tightest CPU quota of the process's cgroup and its ancestors, in cores and rounded up; or
   INT64_MAX. `process_folder` is laid out as /proc/self. What cannot be read sets no limit. */
int64_t kiln_cgroup_cores(const char *process_folder);

#endif
