/* Reference-counted bytes: allocated, or mapped from a file. Any thread may retain and release. */
#ifndef KILN_BASE_TENSOR_BUFFER_H
#define KILN_BASE_TENSOR_BUFFER_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/arena.h"

/* A cache line, which is also the widest vector. */
enum { KILN_ALIGNMENT = 64 };

typedef enum kiln_buffer_kind {
  KILN_BUFFER_HEAP,
  KILN_BUFFER_PAGES,
  KILN_BUFFER_FILE,
  KILN_BUFFER_LENT,
  KILN_BUFFER_OVERLAY, /* See overlay.h. */
} kiln_buffer_kind;

typedef struct kiln_buffer {
  char *data;
  size_t bytes;
  kiln_buffer_kind kind;
  atomic_int references;
  /* Weights that were converted or copied at load. Like a file, they are not read once packed. */
  bool is_load_only;
  void (*destroy)(struct kiln_buffer *buffer); /* If set, it frees the data and the buffer. */
} kiln_buffer;

/* Aligned and uninitialised. A large buffer asks for huge pages. */
kiln_status *kiln_buffer_create(size_t bytes, kiln_buffer **out_buffer);

/* The whole of a regular file. A mapping is read-only and costs no memory of its own, but it shows
   later writes to the file, and faults where that is cut short. */
kiln_status *kiln_buffer_read_file(const char *path, kiln_buffer **out_buffer);
kiln_status *kiln_buffer_map_file(const char *path, kiln_buffer **out_buffer);

/* The next `bytes` of an open file, which errors call `path`. */
kiln_status *kiln_buffer_read_descriptor(int descriptor, size_t bytes, const char *path,
                                         kiln_buffer **out_buffer);

/* Turns a mapping into a copy at the same address, and leaves any other buffer as it is. No other
   thread may be using the buffer. */
kiln_status *kiln_buffer_detach(kiln_buffer *buffer);

/* A file that a host holds in its own memory, and may free once the model is loaded. */
kiln_status *kiln_buffer_borrow(const void *data, size_t bytes, kiln_buffer **out_buffer);

bool kiln_buffer_starts_with(const kiln_buffer *buffer, const char *start);

/* Both accept NULL. */
kiln_buffer *kiln_buffer_retain(kiln_buffer *buffer);
void kiln_buffer_release(kiln_buffer *buffer);

/* Hands a reference to the arena, as kiln_arena_defer does. */
void kiln_buffer_release_with(kiln_arena *arena, kiln_buffer *buffer);

/* Says that a range will not be read soon. A file's pages leave memory, and stay readable. */
void kiln_buffer_evict(const kiln_buffer *buffer, const void *start, size_t bytes);

/* Gives the memory of a load-only buffer back to the system, and with it the content. */
void kiln_buffer_discard(const kiln_buffer *buffer);

#endif
