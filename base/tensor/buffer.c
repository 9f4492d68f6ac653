#include "base/tensor/buffer.h"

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

typedef kiln_status *file_loader(int descriptor, size_t bytes, const char *path,
                                 kiln_buffer **out_buffer);

static kiln_status *map_content(int descriptor, size_t bytes, const char *path,
                                kiln_buffer **out_buffer) {
  if (bytes == 0) return kiln_buffer_create(0, out_buffer);
  char *data = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) {
    return kiln_error(errno == ENOMEM ? KILN_OUT_OF_MEMORY : KILN_IO_ERROR, "cannot map %s: %s",
                      path, strerror(errno));
  }
  return adopt(data, bytes, KILN_BUFFER_FILE, out_buffer);
}

static kiln_status *read_exactly(int descriptor, const char *path, const kiln_buffer *buffer) {
  for (size_t done = 0; done < buffer->bytes;) {
    ssize_t count = read(descriptor, buffer->data + done, buffer->bytes - done);
    if (count == 0) return unreadable(path, "it was cut short while it was being read");
    if (count < 0 && errno != EINTR) return unreadable(path, strerror(errno));
    if (count > 0) done += count;
  }
  return NULL;
}

kiln_status *kiln_buffer_read_descriptor(int descriptor, size_t bytes, const char *path,
                                         kiln_buffer **out_buffer) {
  kiln_buffer *buffer = NULL;
  KILN_RETURN_IF_ERROR(kiln_buffer_create(bytes, &buffer));
  kiln_status *status = read_exactly(descriptor, path, buffer);
  if (status != NULL) kiln_buffer_release(buffer);
  *out_buffer = status == NULL ? buffer : NULL;
  return status;
}

static kiln_status *load_descriptor(int descriptor, const char *path, file_loader *load,
                                    kiln_buffer **out_buffer) {
  struct stat file;
  if (fstat(descriptor, &file) != 0) return unreadable(path, strerror(errno));
  if (S_ISDIR(file.st_mode)) return unreadable(path, "it is a folder");
  if (!S_ISREG(file.st_mode)) return unreadable(path, "not a regular file");
  return load(descriptor, file.st_size, path, out_buffer);
}

static kiln_status *load_file(const char *path, file_loader *load, kiln_buffer **out_buffer) {
  /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return unreadable(path, strerror(errno));
  kiln_status *status = load_descriptor(descriptor, path, load, out_buffer);
  close(descriptor);
  return status;
}

kiln_status *kiln_buffer_read_file(const char *path, kiln_buffer **out_buffer) {
  return load_file(path, kiln_buffer_read_descriptor, out_buffer);
}

kiln_status *kiln_buffer_map_file(const char *path, kiln_buffer **out_buffer) {
  return load_file(path, map_content, out_buffer);
}

/* Writing to each page of the mapping would not do, since cutting a file short also takes away the
   private copies of its pages. So other memory is moved to the mapping's address. */
kiln_status *kiln_buffer_detach(kiln_buffer *buffer) {
  if (buffer->kind != KILN_BUFFER_FILE) return NULL;
  size_t bytes = buffer->bytes;
  char *copy = map_huge_pages(bytes);
  if (copy == NULL) return kiln_error(KILN_OUT_OF_MEMORY, "cannot allocate %zu bytes", bytes);
  for (size_t done = 0; done < bytes; done += HUGE_PAGE_BYTES) {
    size_t piece = kiln_smaller(HUGE_PAGE_BYTES, (int64_t)(bytes - done));
    memcpy(copy + done, buffer->data + done, piece);
    kiln_buffer_evict(buffer, buffer->data + done, piece);
  }
  if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, buffer->data) == MAP_FAILED) {
    munmap(copy, bytes);
    return kiln_out_of_memory();
  }
  buffer->kind = KILN_BUFFER_PAGES;
  return NULL;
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
  if (buffer->destroy != NULL) {
    buffer->destroy(buffer);
    return;
  }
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
  if (buffer == NULL || !buffer->is_load_only) return;
  char *start = align_up(buffer->data, getpagesize());
  int64_t pages = (buffer->data + buffer->bytes - start) / getpagesize();
  if (pages > 0) madvise(start, pages * getpagesize(), MADV_DONTNEED);
}
