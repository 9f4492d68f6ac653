/* Strings that are built in an arena. */
#ifndef KILN_BASE_TEXT_H
#define KILN_BASE_TEXT_H

#include "base/arena.h"

/* Start one as `kiln_text text = {arena}`. It may hold any bytes, and a NUL follows them. */
typedef struct kiln_text {
  kiln_arena *arena;
  char *bytes;
  size_t length;
  size_t capacity;
} kiln_text;

KILN_PRINTF(2) void kiln_text_print(kiln_text *text, const char *format, ...);
void kiln_text_append(kiln_text *text, const void *bytes, size_t length);

static inline const char *kiln_text_string(const kiln_text *text) {
  return text->bytes == NULL ? "" : text->bytes;
}

KILN_PRINTF(2) const char *kiln_format(kiln_arena *arena, const char *format, ...);

#endif
