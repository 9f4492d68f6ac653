/* Memory that is freed all at once, and lists that grow in it. A failed allocation raises. */
#ifndef KILN_BASE_ARENA_H
#define KILN_BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>

#include "base/raise.h"

/* A zeroed arena is empty and ready. One thread uses it at a time. */
typedef struct kiln_arena {
  struct kiln_arena_block *blocks;
  struct kiln_arena_cleanup *cleanups;
  char *unused;
  size_t unused_bytes;
  size_t bytes; /* Of all its blocks. */
} kiln_arena;

/* Zeroed memory that never moves. */
void *kiln_arena_allocate(kiln_arena *arena, size_t count, size_t item_bytes);
void *kiln_arena_copy(kiln_arena *arena, const void *items, size_t count, size_t item_bytes);

/* Calls `cleanup` when the arena is released, latest first; or at once, if this call raises. */
void kiln_arena_defer(kiln_arena *arena, void (*cleanup)(void *resource), void *resource);

/* Hands a status to the arena, as kiln_arena_defer does. */
void kiln_status_destroy_with(kiln_arena *arena, kiln_status *status);

/* An arena that is released with `parent`, if not before. */
kiln_arena *kiln_arena_within(kiln_arena *parent);

/* Frees everything. The arena can be used again. */
void kiln_arena_release(kiln_arena *arena);

#define KILN_NEW(arena, type) ((type *)kiln_arena_allocate(arena, 1, sizeof(type)))
#define KILN_NEW_ARRAY(arena, type, count) ((type *)kiln_arena_allocate(arena, count, sizeof(type)))

/* A zeroed list is empty and ready. */
#define KILN_LIST(type) \
  struct {              \
    type *items;        \
    int count;          \
    int capacity;       \
  }

#define KILN_APPEND(arena, list, ...)                                                            \
  do {                                                                                           \
    __typeof__(*(list)->items) item_ = __VA_ARGS__;                                              \
    (list)->items =                                                                              \
        kiln_list_reserve(arena, (list)->items, (list)->count, &(list)->capacity, sizeof item_); \
    (list)->items[(list)->count++] = item_;                                                      \
  } while (0)

void *kiln_list_reserve(kiln_arena *arena, void *items, int count, int *capacity,
                        size_t item_bytes);

#endif
