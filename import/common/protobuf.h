/* Reads protobuf messages into an arena, through protobuf-c.

   protobuf-c copies every `bytes` field and recurses without a limit. So here a `bytes` field is
   never copied, but refers to the source; and schemas declare recursive fields as `bytes`, which
   their readers unpack under a depth count. */
#ifndef KILN_IMPORT_COMMON_PROTOBUF_H
#define KILN_IMPORT_COMMON_PROTOBUF_H

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/tensor/buffer.h"

typedef struct kiln_bytes {
  const uint8_t *data;
  size_t bytes;
} kiln_bytes;

static inline kiln_bytes kiln_span_of(const kiln_buffer *file) {
  return (kiln_bytes){(const uint8_t *)file->data, file->bytes};
}

/* Both take from the front of `source`, and raise if it is too short. */
kiln_bytes kiln_span_take(kiln_bytes *source, uint64_t count);
uint64_t kiln_span_take_varint(kiln_bytes *source);

/* Raises if the message is damaged. Fields that the schema does not list are skipped. */
void *kiln_protobuf_unpack(kiln_arena *arena, const ProtobufCMessageDescriptor *descriptor,
                           kiln_bytes source);

/* The value of a message's last field of this number and wire type, without any length before it.
   Its data is NULL if there is none. Raises unless the whole message is a sequence of fields. */
kiln_bytes kiln_protobuf_find(kiln_bytes message, int number, ProtobufCWireType wire_type);

/* The part of the source that a `bytes` field covers. Its data is NULL if the field is absent. */
kiln_bytes kiln_protobuf_span(ProtobufCBinaryData field);

#endif
