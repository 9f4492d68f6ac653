/* What Kiln asks of the processor and of the system's scheduler. */
#ifndef KILN_BASE_SYSTEM_CPU_H
#define KILN_BASE_SYSTEM_CPU_H

#include <stdbool.h>
#include <stdint.h>

/* The number at `field` on the first line of a file such as those in /sys, or 0. */
int64_t kiln_read_system_number(const char *path, int field);

/* The smaller of the affinity mask and the cgroups' quotas. */
int kiln_cpu_count(void);

/* A monotonic clock. */
int64_t kiln_cpu_nanoseconds(void);

/* One turn of a spin loop. */
void kiln_cpu_pause(void);

/* The calling thread's rounding, trapping and denormal settings. */
uint64_t kiln_cpu_float_mode(void);
void kiln_cpu_set_float_mode(uint64_t mode);

/* The mode that models run in: round to nearest, with no traps. */
uint64_t kiln_cpu_standard_float_mode(bool flush_denormals);

#endif
