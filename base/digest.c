#include "base/digest.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

void kiln_digest_bytes(kiln_digest *digest, const void *data, size_t bytes) {
  XXH128_hash_t parts[] = {{digest->low, digest->high}, XXH3_128bits(data, bytes)};
  XXH128_hash_t whole = XXH3_128bits(parts, sizeof parts);
  *digest = (kiln_digest){whole.low64, whole.high64};
}

void kiln_digest_text(kiln_digest *digest, const char *text) {
  kiln_digest_bytes(digest, text, strlen(text));
}

void kiln_digest_number(kiln_digest *digest, int64_t number) {
  kiln_digest_bytes(digest, &number, sizeof number);
}
