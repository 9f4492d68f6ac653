/* A clone that is made without Git LFS has a short text, a pointer, in place of each large file. */
#ifndef KILN_BASE_FILES_LFS_H
#define KILN_BASE_FILES_LFS_H

#include "base/tensor/buffer.h"

/* Raises if the file is such a pointer. The message calls it `name`. */
void kiln_refuse_lfs_pointer(const kiln_buffer *file, const char *name);

#endif
