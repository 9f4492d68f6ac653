/* Before protobuf-c sees a message, it is thinned: unknown fields are dropped, and the content of
   each `bytes` field is replaced by a kiln_bytes. That also serves files over 2 GB. */
#include "import/common/protobuf.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

enum {
  VARINT_DIGIT_BITS = 7,
  VARINT_CONTINUES = 0x80,
  WIRE_TYPE_BITS = 3,
  LENGTH_BYTES = 5, /* Lengths are padded to this, so that they can be filled in afterwards. */
};

kiln_bytes kiln_span_take(kiln_bytes *source, uint64_t count) {
  if (count > source->bytes) {
    kiln_raise(KILN_INVALID_MODEL,
               "the data is cut short or damaged: a field needs %" PRIu64 " bytes, but %zu remain",
               count, source->bytes);
  }
  kiln_bytes taken = {source->data, count};
  source->data += count;
  source->bytes -= count;
  return taken;
}

uint64_t kiln_span_take_varint(kiln_bytes *source) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += VARINT_DIGIT_BITS) {
    uint8_t digit = kiln_span_take(source, 1).data[0];
    value |= (uint64_t)(digit & ~VARINT_CONTINUES) << shift;
    if ((digit & VARINT_CONTINUES) == 0) return value;
  }
  kiln_raise(KILN_INVALID_MODEL, "the data is damaged: a number is longer than 64 bits");
}

/* A field's key holds its number, and then its wire type. */
static uint64_t take_key(kiln_bytes *source) {
  uint64_t key = kiln_span_take_varint(source);
  if (key == 0) {
    kiln_raise(KILN_INVALID_MODEL,
               "the data is damaged: it has zeros in place of a field, as an unfinished download "
               "leaves");
  }
  if (key > UINT32_MAX || key >> WIRE_TYPE_BITS == 0) {
    kiln_raise(KILN_INVALID_MODEL, "the data is damaged: a field has no valid number");
  }
  return key;
}

static int wire_type_of(uint64_t key) {
  return (int)(key % (1 << WIRE_TYPE_BITS));
}

/* Steps over a field's value, and returns it without any length before it. */
static kiln_bytes take_value(kiln_bytes *source, int wire_type) {
  const uint8_t *start = source->data;
  switch (wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
      kiln_span_take_varint(source);
      return (kiln_bytes){start, source->data - start};
    case PROTOBUF_C_WIRE_TYPE_32BIT:
      return kiln_span_take(source, sizeof(uint32_t));
    case PROTOBUF_C_WIRE_TYPE_64BIT:
      return kiln_span_take(source, sizeof(uint64_t));
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
      return kiln_span_take(source, kiln_span_take_varint(source));
    default:
      kiln_raise(KILN_INVALID_MODEL, "the data is damaged: a field has wire type %d", wire_type);
  }
}

kiln_bytes kiln_protobuf_find(kiln_bytes message, int number, ProtobufCWireType wire_type) {
  uint64_t wanted = (uint64_t)number << WIRE_TYPE_BITS | wire_type;
  kiln_bytes found = {0};
  while (message.bytes > 0) {
    uint64_t key = take_key(&message);
    kiln_bytes value = take_value(&message, wire_type_of(key));
    if (key == wanted) found = value;
  }
  return found;
}

static void thin_message(kiln_text *thinned, const ProtobufCMessageDescriptor *descriptor,
                         kiln_bytes source);

static void thin_content(kiln_text *thinned, const ProtobufCFieldDescriptor *field,
                         kiln_bytes content) {
  static const char placeholder[LENGTH_BYTES] = {0};
  size_t length_position = thinned->length;
  kiln_text_append(thinned, placeholder, LENGTH_BYTES);
  if (field->type == PROTOBUF_C_TYPE_BYTES) {
    kiln_text_append(thinned, &content, sizeof content);
  } else {
    thin_message(thinned, field->descriptor, content);
  }
  size_t length = thinned->length - length_position - LENGTH_BYTES;
  for (int i = 0; i < LENGTH_BYTES; i++) {
    uint8_t digit = (length >> (i * VARINT_DIGIT_BITS)) & (VARINT_CONTINUES - 1);
    if (i < LENGTH_BYTES - 1) digit |= VARINT_CONTINUES;
    thinned->bytes[length_position + i] = (char)digit;
  }
}

/* Recurses as deep as the schema nests. */
static void thin_message(kiln_text *thinned, const ProtobufCMessageDescriptor *descriptor,
                         kiln_bytes source) {
  while (source.bytes > 0) {
    const uint8_t *start = source.data;
    uint64_t key = take_key(&source);
    size_t key_bytes = source.data - start;
    int wire_type = wire_type_of(key);
    kiln_bytes content = take_value(&source, wire_type);
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(descriptor, key >> WIRE_TYPE_BITS);
    if (field == NULL) continue;
    bool nests = field->type == PROTOBUF_C_TYPE_BYTES || field->type == PROTOBUF_C_TYPE_MESSAGE;
    if (nests && wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
      kiln_text_append(thinned, start, key_bytes);
      thin_content(thinned, field, content);
    } else {
      kiln_text_append(thinned, start, source.data - start);
    }
  }
}

/* protobuf-c takes all of its memory from the allocator, so a raise through it leaks nothing. */
static void *allocate(void *arena, size_t bytes) {
  return kiln_arena_allocate(arena, 1, bytes);
}

static void leave_to_arena(void *arena, void *memory) {}

void *kiln_protobuf_unpack(kiln_arena *arena, const ProtobufCMessageDescriptor *descriptor,
                           kiln_bytes source) {
  kiln_text thinned = {arena};
  thin_message(&thinned, descriptor, source);
  ProtobufCAllocator allocator = {allocate, leave_to_arena, arena};
  void *message = protobuf_c_message_unpack(descriptor, &allocator, thinned.length,
                                            (const uint8_t *)thinned.bytes);
  if (message == NULL) {
    kiln_raise(KILN_INVALID_MODEL, "the data is damaged: it is not a valid %s message",
               descriptor->short_name);
  }
  return message;
}

kiln_bytes kiln_protobuf_span(ProtobufCBinaryData field) {
  kiln_bytes span = {0};
  if (field.len == sizeof span) memcpy(&span, field.data, sizeof span);
  return span;
}
