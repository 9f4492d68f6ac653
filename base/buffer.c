#include "base/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/integer.h"

enum { HUGE_PAGE_BYTES = 2 * 1024 * 1024 };

static char *align_up(const char *address, size_t alignment) {
  return (char *)address + (alignment - (uintptr_t)address % alignment) % alignment;
}

/* Huge pages need an aligned range, so map more than is needed and trim both ends. */
static char *map_huge_pages(size_t bytes) {
  size_t kept = kiln_round_up((int64_t)bytes, getpagesize());
  size_t mapped = kept + HUGE_PAGE_BYTES;
  char *start = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  char *aligned = align_up(start, HUGE_PAGE_BYTES);
  if (aligned > start) munmap(start, aligned - start);
  munmap(aligned + kept, start + mapped - (aligned + kept));
  madvise(aligned, kept, MADV_HUGEPAGE);
  return aligned;
}

static void free_data(char *data, size_t bytes, kiln_buffer_kind kind) {
  if (kind == KILN_BUFFER_HEAP) {
    free(data);
  } else if (kind != KILN_BUFFER_LENT) {
    munmap(data, bytes);
  }
}

static kiln_status *adopt(char *data, size_t bytes, kiln_buffer_kind kind,
                          kiln_buffer **out_buffer) {
  kiln_buffer *buffer = malloc(sizeof *buffer);
  if (buffer == NULL) {
    free_data(data, bytes, kind);
    return kiln_out_of_memory();
  }
  *buffer = (kiln_buffer){.data = data, .bytes = bytes, .kind = kind, .references = 1};
  *out_buffer = buffer;
  return NULL;
}

kiln_status *kiln_buffer_create(size_t bytes, kiln_buffer **out_buffer) {
  kiln_buffer_kind kind = bytes < HUGE_PAGE_BYTES ? KILN_BUFFER_HEAP : KILN_BUFFER_PAGES;
  char *data = NULL;
  if (kind == KILN_BUFFER_HEAP) {
    size_t rounded = kiln_round_up(kiln_larger((int64_t)bytes, 1), KILN_ALIGNMENT);
    data = aligned_alloc(KILN_ALIGNMENT, rounded);
  } else if (bytes < PTRDIFF_MAX / 2) {
    data = map_huge_pages(bytes);
  }
  if (data == NULL) return kiln_error(KILN_OUT_OF_MEMORY, "cannot allocate %zu bytes", bytes);
  return adopt(data, bytes, kind, out_buffer);
}

static kiln_status *unreadable(const char *path, const char *reason) {
  return kiln_error(KILN_IO_ERROR, "cannot read %s: %s", path, reason);
}

static kiln_status *map_descriptor(int descriptor, const char *path, kiln_buffer **out_buffer) {
  struct stat file;
  if (fstat(descriptor, &file) != 0) return unreadable(path, strerror(errno));
  if (S_ISDIR(file.st_mode)) return unreadable(path, "it is a folder");
  if (!S_ISREG(file.st_mode)) return unreadable(path, "not a regular file");
  if (file.st_size == 0) return kiln_buffer_create(0, out_buffer);
  char *data = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) {
    return kiln_error(errno == ENOMEM ? KILN_OUT_OF_MEMORY : KILN_IO_ERROR, "cannot map %s: %s",
                      path, strerror(errno));
  }
  return adopt(data, file.st_size, KILN_BUFFER_FILE, out_buffer);
}

kiln_status *kiln_buffer_map_file(const char *path, kiln_buffer **out_buffer) {
  /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return unreadable(path, strerror(errno));
  kiln_status *status = map_descriptor(descriptor, path, out_buffer);
  close(descriptor);
  if (status != NULL || !kiln_buffer_starts_with(*out_buffer, KILN_LFS_MAGIC)) return status;
  kiln_buffer_release(*out_buffer);
  *out_buffer = NULL;
  return kiln_error(KILN_UNSUPPORTED, "%s is " KILN_LFS_DESCRIPTION, path);
}

bool kiln_buffer_starts_with(const kiln_buffer *buffer, const char *start) {
  return buffer->bytes >= strlen(start) && memcmp(buffer->data, start, strlen(start)) == 0;
}

kiln_status *kiln_buffer_borrow(const void *data, size_t bytes, kiln_buffer **out_buffer) {
  return adopt((char *)data, bytes, KILN_BUFFER_LENT, out_buffer);
}

kiln_buffer *kiln_buffer_retain(kiln_buffer *buffer) {
  if (buffer != NULL) atomic_fetch_add(&buffer->references, 1);
  return buffer;
}

void kiln_buffer_release(kiln_buffer *buffer) {
  if (buffer == NULL || atomic_fetch_sub(&buffer->references, 1) > 1) return;
  free_data(buffer->data, buffer->bytes, buffer->kind);
  free(buffer);
}

static void release_buffer(void *buffer) {
  kiln_buffer_release(buffer);
}

void kiln_buffer_release_with(kiln_arena *arena, kiln_buffer *buffer) {
  kiln_arena_defer(arena, release_buffer, buffer);
}

void kiln_buffer_evict(const kiln_buffer *buffer, const void *start, size_t bytes) {
  if (buffer == NULL || buffer->kind != KILN_BUFFER_FILE) return;
  size_t into_page = (uintptr_t)start % getpagesize();
  madvise((char *)start - into_page, into_page + bytes, MADV_DONTNEED);
}

void kiln_buffer_discard(const kiln_buffer *buffer) {
  if (buffer == NULL || !buffer->is_staged) return;
  char *start = align_up(buffer->data, getpagesize());
  int64_t pages = (buffer->data + buffer->bytes - start) / getpagesize();
  if (pages > 0) madvise(start, pages * getpagesize(), MADV_DONTNEED);
}
