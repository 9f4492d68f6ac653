/* Measures how fast this machine can compute and read memory, to judge kernels against. */
#ifndef KILN_HOSTS_CLI_MEASURE_PEAK_RATES_H
#define KILN_HOSTS_CLI_MEASURE_PEAK_RATES_H

#include <stddef.h>

/* In f32 multiply-adds, each of which counts as two. */
double measure_flops_per_second(size_t threads);

/* Of data that is too large for the caches. */
double measure_bytes_per_second(size_t threads);

#endif
