#include "base/system/cpu.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/integer.h"
#include "base/system/cgroup.h"

enum { LINE_BYTES = 64 };

int64_t kiln_read_system_number(const char *path, int field) {
  FILE *file = fopen(path, "re");
  if (file == NULL) return 0;
  char line[LINE_BYTES];
  char *cursor = fgets(line, sizeof line, file);
  fclose(file);
  int64_t number = 0;
  for (int i = 0; cursor != NULL && i <= field; i++) {
    number = strtoll(cursor, &cursor, 0);
  }
  return number;
}

int kiln_cpu_count(void) {
  cpu_set_t allowed;
  int64_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return (int)kiln_smaller(count, kiln_cgroup_cores("/proc/self"));
}

int64_t kiln_cpu_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
