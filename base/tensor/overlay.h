/* Buffers that start with the same content, and share each page of it until they write to that.

   The content lies in a file in memory, which never changes once it has an *overlay*: a private
   mapping of a part of it. So overlays stay apart after a fork, as ordinary memory does. */
#ifndef KILN_BASE_TENSOR_OVERLAY_H
#define KILN_BASE_TENSOR_OVERLAY_H

#include "base/tensor/buffer.h"

typedef struct kiln_memory_file kiln_memory_file;

/* Each file takes one of the host's descriptors, until its last overlay is released. */
enum { KILN_MAX_MEMORY_FILES = 64 };

/* Each overlay takes one of the process's mappings, of which Linux allows 65,530 by default. */
enum { KILN_MAX_OVERLAYS = 16384 };

/* Zeros, which take no memory until they are written. NULL if the process can have no such file. */
kiln_memory_file *kiln_memory_file_create(size_t bytes);
bool kiln_memory_file_write(kiln_memory_file *file, size_t offset, const void *data, size_t bytes);
void kiln_memory_file_release(kiln_memory_file *file);

/* `offset` is a multiple of the page size. NULL past the limit, or if the system refuses. */
kiln_buffer *kiln_overlay_create(kiln_memory_file *file, size_t offset, size_t bytes);

/* A new overlay of the same part of the same file, without what was written to this one. */
kiln_buffer *kiln_overlay_again(const kiln_buffer *buffer);

#endif
