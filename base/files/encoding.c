#include "base/files/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#define UTF8_MARK "\xEF\xBB\xBF"
#define LITTLE_ENDIAN_MARK "\xFF\xFE"
#define BIG_ENDIAN_MARK "\xFE\xFF"

bool kiln_is_utf16(const kiln_buffer *file) {
  return kiln_buffer_starts_with(file, LITTLE_ENDIAN_MARK) ||
         kiln_buffer_starts_with(file, BIG_ENDIAN_MARK);
}

/* iconv takes the byte order from the mark, and drops the mark. */
static kiln_text decode_utf16(kiln_arena *arena, const kiln_buffer *file) {
  size_t room = file->bytes / 2 * 3; /* Two bytes of UTF-16 become at most three of UTF-8. */
  kiln_text text = {arena, KILN_NEW_ARRAY(arena, char, room + 1), .capacity = room + 1};
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if ((intptr_t)converter == -1) {
    kiln_raise(KILN_UNSUPPORTED, "this system's iconv cannot read UTF-16 (%s); use UTF-8",
               strerror(errno));
  }
  char *source = file->data;
  char *end = text.bytes;
  size_t unread = file->bytes;
  iconv(converter, &source, &unread, &end, &room);
  iconv_close(converter);
  if (unread > 0) {
    kiln_raise(KILN_INVALID_ARGUMENT, "the UTF-16 text is cut short or damaged at byte %zu",
               file->bytes - unread);
  }
  text.length = end - text.bytes;
  return text;
}

kiln_text kiln_decode_text(kiln_arena *arena, const kiln_buffer *file) {
  if (kiln_is_utf16(file)) return decode_utf16(arena, file);
  size_t skipped = kiln_buffer_starts_with(file, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
  kiln_text text = {arena};
  kiln_text_append(&text, file->data + skipped, file->bytes - skipped);
  return text;
}
