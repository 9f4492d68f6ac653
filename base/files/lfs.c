#include "base/files/lfs.h"

void kiln_refuse_lfs_pointer(const kiln_buffer *file, const char *name) {
  if (!kiln_buffer_starts_with(file, "version https://git-lfs")) return;
  kiln_raise(KILN_UNSUPPORTED,
             "%s is a Git LFS pointer; run `git lfs pull` to download the file itself", name);
}
