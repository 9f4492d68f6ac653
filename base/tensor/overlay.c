#include "base/tensor/overlay.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

struct kiln_memory_file {
  int descriptor;
  atomic_int references;
};

typedef struct overlay {
  kiln_buffer buffer;
  kiln_memory_file *file;
  size_t offset;
} overlay;

static atomic_int file_count;
static atomic_int overlay_count;

/* A file over the limit would end the process, by a signal. */
static bool may_have_file_of(size_t bytes) {
  struct rlimit limit;
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

kiln_memory_file *kiln_memory_file_create(size_t bytes) {
  kiln_memory_file *file = may_have_file_of(bytes) ? malloc(sizeof *file) : NULL;
  if (file == NULL) return NULL;
  bool is_allowed = atomic_fetch_add(&file_count, 1) < KILN_MAX_MEMORY_FILES;
  *file = (kiln_memory_file){is_allowed ? memfd_create("kiln", MFD_CLOEXEC) : -1, 1};
  if (file->descriptor >= 0 && ftruncate(file->descriptor, (off_t)bytes) == 0) return file;
  kiln_memory_file_release(file);
  return NULL;
}

bool kiln_memory_file_write(kiln_memory_file *file, size_t offset, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    ssize_t count =
        pwrite(file->descriptor, (const char *)data + done, bytes - done, (off_t)(offset + done));
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

void kiln_memory_file_release(kiln_memory_file *file) {
  if (atomic_fetch_sub(&file->references, 1) > 1) return;
  if (file->descriptor >= 0) close(file->descriptor);
  atomic_fetch_sub(&file_count, 1);
  free(file);
}

static void destroy_overlay(kiln_buffer *buffer) {
  munmap(buffer->data, buffer->bytes);
  overlay_count--;
  kiln_memory_file_release(((overlay *)buffer)->file);
  free(buffer);
}

kiln_buffer *kiln_overlay_create(kiln_memory_file *file, size_t offset, size_t bytes) {
  overlay *created = overlay_count < KILN_MAX_OVERLAYS ? malloc(sizeof *created) : NULL;
  if (created == NULL) return NULL;
  char *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                    file->descriptor, (off_t)offset);
  if (data == MAP_FAILED) {
    free(created);
    return NULL;
  }
  overlay_count++;
  atomic_fetch_add(&file->references, 1);
  *created =
      (overlay){{data, bytes, KILN_BUFFER_OVERLAY, .references = 1, .destroy = destroy_overlay},
                file,
                offset};
  return &created->buffer;
}

kiln_buffer *kiln_overlay_again(const kiln_buffer *buffer) {
  const overlay *first = (const overlay *)buffer;
  return kiln_overlay_create(first->file, first->offset, buffer->bytes);
}
