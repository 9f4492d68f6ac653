#include "base/map.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FIRST_BUCKET_COUNT = 16 };

typedef struct kiln_map_entry {
  struct kiln_map_entry *next;
  uint64_t hash;
  void *value;
  size_t key_bytes;
  char key[];
} map_entry;

static map_entry *find_entry(const kiln_map *map, uint64_t hash, const void *key,
                             size_t key_bytes) {
  if (map->count == 0) return NULL;
  for (map_entry *entry = map->buckets[hash % map->bucket_count]; entry; entry = entry->next) {
    if (entry->hash != hash || entry->key_bytes != key_bytes) continue;
    if (memcmp(entry->key, key, key_bytes) == 0) return entry;
  }
  return NULL;
}

static void link_entry(kiln_map *map, map_entry *entry) {
  map_entry **bucket = &map->buckets[entry->hash % map->bucket_count];
  entry->next = *bucket;
  *bucket = entry;
}

static void grow(kiln_map *map) {
  kiln_map old = *map;
  size_t bucket_count = old.bucket_count == 0 ? FIRST_BUCKET_COUNT : 4 * old.bucket_count;
  map->buckets = KILN_NEW_ARRAY(map->arena, map_entry *, bucket_count);
  map->bucket_count = bucket_count;
  for (size_t i = 0; i < old.bucket_count; i++) {
    while (old.buckets[i] != NULL) {
      map_entry *entry = old.buckets[i];
      old.buckets[i] = entry->next;
      link_entry(map, entry);
    }
  }
}

void *kiln_map_find(const kiln_map *map, const void *key, size_t key_bytes) {
  map_entry *entry = find_entry(map, XXH3_64bits(key, key_bytes), key, key_bytes);
  return entry == NULL ? NULL : entry->value;
}

void **kiln_map_slot(kiln_map *map, const void *key, size_t key_bytes) {
  uint64_t hash = XXH3_64bits(key, key_bytes);
  map_entry *entry = find_entry(map, hash, key, key_bytes);
  if (entry != NULL) return &entry->value;

  if (map->count == map->bucket_count) grow(map);
  entry = kiln_arena_allocate(map->arena, 1, sizeof *entry + key_bytes);
  entry->hash = hash;
  entry->key_bytes = key_bytes;
  memcpy(entry->key, key, key_bytes);
  link_entry(map, entry);
  map->count++;
  return &entry->value;
}
