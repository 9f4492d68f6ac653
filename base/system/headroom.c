#include "base/system/headroom.h"

#include <sys/mman.h>

/* A process's first kernel takes about 3 MB in either library. */
enum { HEADROOM_BYTES = 32 << 20 };

kiln_status *kiln_check_headroom(void) {
  return kiln_check_headroom_beyond(0);
}

kiln_status *kiln_check_headroom_beyond(size_t bytes) {
  bytes += HEADROOM_BYTES;
  void *room = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return kiln_out_of_memory();
  munmap(room, bytes);
  return NULL;
}
