#include "base/arena.h"

#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* Under AddressSanitizer each allocation is a block of its own, so that overruns are seen. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 32 * 1024 };
#endif

enum { FIRST_LIST_CAPACITY = 4 };

struct kiln_arena_block {
  struct kiln_arena_block *next;
  alignas(max_align_t) char bytes[];
};

struct kiln_arena_cleanup {
  struct kiln_arena_cleanup *next;
  void (*cleanup)(void *resource);
  void *resource;
};

static char *add_block(kiln_arena *arena, size_t bytes) {
  struct kiln_arena_block *block = calloc(1, sizeof *block + bytes);
  if (block == NULL) kiln_raise_status(kiln_out_of_memory());
  block->next = arena->blocks;
  arena->blocks = block;
  arena->bytes += bytes;
  return block->bytes;
}

void *kiln_arena_allocate(kiln_arena *arena, size_t count, size_t item_bytes) {
  size_t bytes;
  if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > PTRDIFF_MAX / 2) {
    kiln_raise_status(kiln_out_of_memory());
  }
  if (bytes >= BLOCK_BYTES / 4) return add_block(arena, bytes);

  bytes = (bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
  if (bytes >= arena->unused_bytes) {
    arena->unused = add_block(arena, BLOCK_BYTES);
    arena->unused_bytes = BLOCK_BYTES;
  }
  char *memory = arena->unused;
  arena->unused += bytes;
  arena->unused_bytes -= bytes;
  return memory;
}

void *kiln_arena_copy(kiln_arena *arena, const void *items, size_t count, size_t item_bytes) {
  void *copy = kiln_arena_allocate(arena, count, item_bytes);
  if (count > 0) memcpy(copy, items, count * item_bytes);
  return copy;
}

void kiln_arena_defer(kiln_arena *arena, void (*cleanup)(void *resource), void *resource) {
  struct kiln_arena_cleanup *entry = malloc(sizeof *entry);
  if (entry == NULL) {
    cleanup(resource);
    kiln_raise_status(kiln_out_of_memory());
  }
  *entry = (struct kiln_arena_cleanup){arena->cleanups, cleanup, resource};
  arena->cleanups = entry;
}

static void release_child(void *child) {
  kiln_arena_release(child);
}

kiln_arena *kiln_arena_within(kiln_arena *parent) {
  kiln_arena *child = KILN_NEW(parent, kiln_arena);
  kiln_arena_defer(parent, release_child, child);
  return child;
}

void kiln_arena_release(kiln_arena *arena) {
  while (arena->cleanups != NULL) {
    struct kiln_arena_cleanup *entry = arena->cleanups;
    arena->cleanups = entry->next;
    entry->cleanup(entry->resource);
    free(entry);
  }
  while (arena->blocks != NULL) {
    struct kiln_arena_block *block = arena->blocks;
    arena->blocks = block->next;
    free(block);
  }
  *arena = (kiln_arena){0};
}

void *kiln_list_reserve(kiln_arena *arena, void *items, int count, int *capacity,
                        size_t item_bytes) {
  if (count < *capacity) return items;
  if (count > INT_MAX / 2) kiln_raise_status(kiln_out_of_memory());
  int grown_capacity = count < FIRST_LIST_CAPACITY ? FIRST_LIST_CAPACITY : 2 * count;
  void *grown = kiln_arena_allocate(arena, grown_capacity, item_bytes);
  if (count > 0) memcpy(grown, items, count * item_bytes);
  *capacity = grown_capacity;
  return grown;
}

static void destroy_status(void *status) {
  kiln_status_destroy(status);
}

void kiln_status_destroy_with(kiln_arena *arena, kiln_status *status) {
  kiln_arena_defer(arena, destroy_status, status);
}
