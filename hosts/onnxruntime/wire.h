/* Writes protobuf's wire format. */
#ifndef KILN_HOSTS_ONNXRUNTIME_WIRE_H
#define KILN_HOSTS_ONNXRUNTIME_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A zeroed one is empty and ready. Its owner frees `bytes`. */
typedef struct wire {
  uint8_t *bytes;
  size_t count;
  size_t capacity;
  bool has_failed; /* It ran out of memory, and has ignored every call since. */
} wire;

void wire_integer(wire *out, int field, int64_t value);
void wire_real(wire *out, int field, float value);
void wire_bytes(wire *out, int field, const void *bytes, size_t count);
void wire_text(wire *out, int field, const char *text);

/* What is written between these two is the field's message. */
size_t wire_begin(wire *out, int field);
void wire_end(wire *out, size_t start);

#endif
