#include "runtime/jit/perf_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

kiln_perf_name kiln_perf_name_of(const kiln_loop_kernel *kernel) {
  const char *text = kiln_loop_kernel_text(kernel);
  kiln_perf_name name;
  snprintf(name.text, sizeof name.text, "kiln_%s_%08" PRIx32, kiln_loop_kernel_name(kernel),
           XXH32(text, strlen(text), 0));
  return name;
}

void kiln_perf_map_add(const kiln_loop_kernel *kernel, kiln_kernel_entry *code, size_t bytes) {
  char path[NAME_MAX];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return;
  dprintf(file, "%" PRIxPTR " %zx %s\n", (uintptr_t)code, bytes, kiln_perf_name_of(kernel).text);
  close(file);
}
