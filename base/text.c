#include "base/text.h"

#include <stdio.h>
#include <string.h>

static void reserve(kiln_text *text, size_t more) {
  if (text->length + more < text->capacity) return;
  size_t capacity = 2 * text->length + more + 1;
  char *grown = kiln_arena_allocate(text->arena, capacity, 1);
  if (text->length > 0) memcpy(grown, text->bytes, text->length);
  text->bytes = grown;
  text->capacity = capacity;
}

void kiln_text_append(kiln_text *text, const void *bytes, size_t length) {
  if (length == 0) return;
  reserve(text, length);
  memcpy(text->bytes + text->length, bytes, length);
  text->length += length;
  text->bytes[text->length] = '\0';
}

static void print_list(kiln_text *text, const char *format, va_list arguments) {
  reserve(text, 0);
  size_t room = text->capacity - text->length;
  va_list first_try;
  va_copy(first_try, arguments);
  int length = vsnprintf(text->bytes + text->length, room, format, first_try);
  va_end(first_try);
  if (length < 0) kiln_raise_status(kiln_out_of_memory());
  if ((size_t)length >= room) {
    reserve(text, length);
    vsnprintf(text->bytes + text->length, (size_t)length + 1, format, arguments);
  }
  text->length += length;
}

void kiln_text_print(kiln_text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_list(text, format, arguments);
  va_end(arguments);
}

const char *kiln_format(kiln_arena *arena, const char *format, ...) {
  kiln_text text = {arena};
  va_list arguments;
  va_start(arguments, format);
  print_list(&text, format, arguments);
  va_end(arguments);
  return text.bytes;
}
