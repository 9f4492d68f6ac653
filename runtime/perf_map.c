#include "runtime/perf_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

void kiln_perf_map_add(const kiln_loop_kernel *kernel, kiln_kernel_entry *code, size_t bytes) {
  char path[NAME_MAX];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return;
  /* The hash tells kernels of one template apart, and is the same in every run. */
  const char *text = kiln_loop_kernel_text(kernel);
  dprintf(file, "%" PRIxPTR " %zx kiln_%s_%08" PRIx32 "\n", (uintptr_t)code, bytes,
          kiln_loop_kernel_name(kernel), XXH32(text, strlen(text), 0));
  close(file);
}
