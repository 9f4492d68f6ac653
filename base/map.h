/* A hash table from byte strings to pointers, in an arena. It cannot be iterated, so no result can
   depend on its order. */
#ifndef KILN_BASE_MAP_H
#define KILN_BASE_MAP_H

#include <string.h>

#include "base/arena.h"

/* Start one as `kiln_map map = {arena}`. */
typedef struct kiln_map {
  kiln_arena *arena;
  struct kiln_map_entry **buckets;
  size_t bucket_count;
  size_t count;
} kiln_map;

/* The value under `key`, or NULL. */
void *kiln_map_find(const kiln_map *map, const void *key, size_t key_bytes);

/* Where the value under `key` is kept, holding NULL if the key is new. The key is copied, and the
   place never moves. */
void **kiln_map_slot(kiln_map *map, const void *key, size_t key_bytes);

static inline void *kiln_map_find_name(const kiln_map *map, const char *name) {
  return kiln_map_find(map, name, strlen(name));
}

static inline void **kiln_map_name_slot(kiln_map *map, const char *name) {
  return kiln_map_slot(map, name, strlen(name));
}

#endif
