#include "hosts/onnxruntime/wire.h"

#include <stdlib.h>
#include <string.h>

enum { VARINT = 0, LENGTH_DELIMITED = 2, FIXED_32 = 5, KIND_BITS = 3 };
enum { DIGIT_BITS = 7, CONTINUES = 1 << DIGIT_BITS };

/* A message's length is padded to this many digits, so that it can be filled in afterwards. */
enum { LENGTH_DIGITS = 5 };

static void append(wire *out, const void *bytes, size_t count) {
  if (out->has_failed || count == 0) return;
  if (count > out->capacity - out->count) {
    size_t capacity = 2 * (out->count + count);
    uint8_t *grown = realloc(out->bytes, capacity);
    out->has_failed = grown == NULL;
    if (out->has_failed) return;
    out->bytes = grown;
    out->capacity = capacity;
  }
  memcpy(out->bytes + out->count, bytes, count);
  out->count += count;
}

static void append_varint(wire *out, uint64_t value) {
  for (; value >= CONTINUES; value >>= DIGIT_BITS) {
    append(out, &(uint8_t){value | CONTINUES}, 1);
  }
  append(out, &(uint8_t){value}, 1);
}

static void append_tag(wire *out, int field, int kind) {
  append_varint(out, field << KIND_BITS | kind);
}

void wire_integer(wire *out, int field, int64_t value) {
  append_tag(out, field, VARINT);
  append_varint(out, value);
}

void wire_real(wire *out, int field, float value) {
  append_tag(out, field, FIXED_32);
  append(out, &value, sizeof value);
}

void wire_bytes(wire *out, int field, const void *bytes, size_t count) {
  append_tag(out, field, LENGTH_DELIMITED);
  append_varint(out, count);
  append(out, bytes, count);
}

void wire_text(wire *out, int field, const char *text) {
  wire_bytes(out, field, text, strlen(text));
}

size_t wire_begin(wire *out, int field) {
  append_tag(out, field, LENGTH_DELIMITED);
  append(out, (uint8_t[LENGTH_DIGITS]){0}, LENGTH_DIGITS);
  return out->count;
}

void wire_end(wire *out, size_t start) {
  if (out->has_failed) return;
  size_t length = out->count - start;
  uint8_t *digits = out->bytes + start - LENGTH_DIGITS;
  for (int i = 0; i < LENGTH_DIGITS; i++, length >>= DIGIT_BITS) {
    digits[i] = length % CONTINUES | (i + 1 < LENGTH_DIGITS ? CONTINUES : 0);
  }
}
