#include "base/files/encoding.h"

#include <limits.h>
#include <string.h>

#define UTF8_MARK "\xEF\xBB\xBF"
#define LITTLE_ENDIAN_MARK "\xFF\xFE"
#define BIG_ENDIAN_MARK "\xFE\xFF"

bool kiln_is_utf16(const kiln_buffer *file) {
  return kiln_buffer_starts_with(file, LITTLE_ENDIAN_MARK) ||
         kiln_buffer_starts_with(file, BIG_ENDIAN_MARK);
}

static _Noreturn void refuse_utf16(size_t position) {
  kiln_raise(KILN_INVALID_ARGUMENT, "the UTF-16 text is cut short or damaged at byte %zu",
             position);
}

static uint32_t take_unit(const kiln_buffer *file, size_t *position) {
  if (file->bytes - *position < sizeof(uint16_t)) refuse_utf16(*position);
  const uint8_t *bytes = (const uint8_t *)file->data + *position;
  *position += sizeof(uint16_t);
  bool is_big_endian = kiln_buffer_starts_with(file, BIG_ENDIAN_MARK);
  return is_big_endian ? bytes[0] << CHAR_BIT | bytes[1] : bytes[1] << CHAR_BIT | bytes[0];
}

/* One beyond 16 bits is a pair of surrogates, each with ten of its bits. */
static uint32_t take_character(const kiln_buffer *file, size_t *position) {
  enum { HIGH_SURROGATES = 0xD800, LOW_SURROGATES = 0xDC00, RANGE = 0x400, FIRST_PAIRED = 0x10000 };
  uint32_t first = take_unit(file, position);
  if (first - HIGH_SURROGATES >= RANGE) return first;
  uint32_t second = take_unit(file, position);
  if (second - LOW_SURROGATES >= RANGE) refuse_utf16(*position);
  return FIRST_PAIRED + (first - HIGH_SURROGATES) * RANGE + (second - LOW_SURROGATES);
}

static void append_utf8(kiln_text *text, uint32_t character) {
  enum { TAIL_MARK = 0x80, TAIL_RANGE = 0x40, LONGEST = 4 };
  static const uint32_t ENDS[LONGEST] = {0x80, 0x800, 0x10000, 0x110000};
  static const uint8_t HEAD_MARKS[LONGEST] = {0, 0xC0, 0xE0, 0xF0};
  int last = 0;
  while (character >= ENDS[last]) {
    last++;
  }
  uint8_t bytes[LONGEST];
  for (int i = last; i > 0; i--) {
    bytes[i] = TAIL_MARK | character % TAIL_RANGE;
    character /= TAIL_RANGE;
  }
  bytes[0] = HEAD_MARKS[last] | character;
  kiln_text_append(text, bytes, last + 1);
}

/* iconv would need conversion modules, which small containers leave out. */
static kiln_text decode_utf16(kiln_arena *arena, const kiln_buffer *file) {
  kiln_text text = {arena};
  for (size_t position = strlen(BIG_ENDIAN_MARK); position < file->bytes;) {
    append_utf8(&text, take_character(file, &position));
  }
  return text;
}

kiln_text kiln_decode_text(kiln_arena *arena, const kiln_buffer *file) {
  if (kiln_is_utf16(file)) return decode_utf16(arena, file);
  size_t skipped = kiln_buffer_starts_with(file, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
  kiln_text text = {arena};
  kiln_text_append(&text, file->data + skipped, file->bytes - skipped);
  return text;
}
