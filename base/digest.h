/* A 128-bit hash of a sequence of things. It guards against accidents, not against forgery. */
#ifndef KILN_BASE_DIGEST_H
#define KILN_BASE_DIGEST_H

#include <stddef.h>
#include <stdint.h>

/* A zeroed one stands for the empty sequence. */
typedef struct kiln_digest {
  uint64_t low;
  uint64_t high;
} kiln_digest;

/* Each appends one thing, so "ab" and then "c" differ from "a" and then "bc". */
void kiln_digest_bytes(kiln_digest *digest, const void *data, size_t bytes);
void kiln_digest_text(kiln_digest *digest, const char *text);
void kiln_digest_number(kiln_digest *digest, int64_t number);

#endif
