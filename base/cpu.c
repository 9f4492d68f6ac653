#include "base/cpu.h"

#include <immintrin.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/integer.h"

enum { LINE_BYTES = 64 };

int64_t kiln_read_system_number(const char *path, int field) {
  FILE *file = fopen(path, "re");
  if (file == NULL) return 0;
  char line[LINE_BYTES];
  char *cursor = fgets(line, sizeof line, file);
  fclose(file);
  int64_t number = 0;
  for (int i = 0; cursor != NULL && i <= field; i++) {
    number = strtoll(cursor, &cursor, 10);
  }
  return number;
}

static int64_t limit_by_quota(int64_t count, int64_t quota, int64_t period) {
  if (quota <= 0 || period <= 0) return count;
  return kiln_smaller(count, kiln_ceil_divide(quota, period));
}

int kiln_cpu_count(void) {
  cpu_set_t allowed;
  int64_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  count = limit_by_quota(count, kiln_read_system_number("/sys/fs/cgroup/cpu.max", 0),
                         kiln_read_system_number("/sys/fs/cgroup/cpu.max", 1));
  count = limit_by_quota(count, kiln_read_system_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", 0),
                         kiln_read_system_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", 0));
  return (int)count;
}

int64_t kiln_cpu_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void kiln_cpu_pause(void) {
  _mm_pause();
}

uint64_t kiln_cpu_float_mode(void) {
  return _mm_getcsr();
}

void kiln_cpu_set_float_mode(uint64_t mode) {
  _mm_setcsr((unsigned)mode);
}

uint64_t kiln_cpu_standard_float_mode(bool flush_denormals) {
  uint64_t mode = _MM_MASK_MASK | _MM_ROUND_NEAREST;
  return flush_denormals ? mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON : mode;
}
