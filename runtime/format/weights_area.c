#include "runtime/format/weights_area.h"

#include "base/digest.h"

typedef struct stored_constant {
  kiln_piece content;
  size_t offset;
} stored_constant;

kiln_piece kiln_padding_after(size_t bytes) {
  static const char zeros[KILN_ALIGNMENT] = {0};
  return (kiln_piece){zeros, (KILN_ALIGNMENT - bytes % KILN_ALIGNMENT) % KILN_ALIGNMENT};
}

static bool holds(const stored_constant *stored, const void *data, size_t bytes) {
  if (stored == NULL || stored->content.bytes != bytes) return false;
  return stored->content.data == data || memcmp(stored->content.data, data, bytes) == 0;
}

size_t kiln_add_weights(kiln_weights_area *area, const void *data, size_t bytes) {
  kiln_arena *arena = area->offsets.arena;
  kiln_digest digest = {0};
  kiln_digest_bytes(&digest, data, bytes);
  void **known = kiln_map_slot(&area->offsets, &digest, sizeof digest);
  if (!holds(*known, data, bytes)) {
    stored_constant stored = {{data, bytes}, area->bytes};
    *known = kiln_arena_copy(arena, &stored, 1, sizeof stored);
    kiln_piece padding = kiln_padding_after(bytes);
    KILN_APPEND(arena, &area->pieces, stored.content);
    KILN_APPEND(arena, &area->pieces, padding);
    area->bytes += bytes + padding.bytes;
  }
  return ((const stored_constant *)*known)->offset;
}
