#include "hosts/cli/arrays/strings.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/support/support.h"

/* `room` must be enough. Returns false if the text is not valid. */
static bool convert(iconv_t converter, const char *text, size_t bytes, char *converted,
                    size_t room) {
  return iconv(converter, (char **)&text, &bytes, &converted, &room) != (size_t)-1;
}

static bool is_one_string(const char *text, size_t bytes) {
  for (size_t i = strlen(text); i < bytes; i++) {
    if (text[i] != '\0') return false;
  }
  return true;
}

/* One allocation holds the pointers and then the texts. UTF-8 is never longer than UTF-32. */
char *read_strings(const char *elements, size_t width, bool is_utf32, kiln_array *array) {
  size_t count = count_elements(array);
  char **texts = (char **)allocate(count, sizeof *texts + width + 1);
  free((void *)array->data);
  array->data = (const void *)texts;
  iconv_t converter = iconv_open("UTF-8", "UTF-32LE");
  bool is_valid = true;
  for (size_t i = 0; is_valid && i < count; i++) {
    texts[i] = (char *)(texts + count) + i * (width + 1);
    if (is_utf32) {
      is_valid = convert(converter, elements + i * width, width, texts[i], width);
    } else {
      memcpy(texts[i], elements + i * width, width);
    }
    is_valid &= is_one_string(texts[i], width);
  }
  iconv_close(converter);
  return is_valid ? NULL : format_text("expected strings of valid Unicode without NUL");
}

char *widen_strings(const kiln_array *array, size_t *out_width) {
  const char *const *texts = (const char *const *)array->data;
  size_t count = count_elements(array);
  size_t longest = 1;
  for (size_t i = 0; i < count; i++) {
    if (strlen(texts[i]) > longest) longest = strlen(texts[i]);
  }
  size_t width = *out_width = longest * sizeof(uint32_t);
  char *elements = allocate(count, width);
  iconv_t converter = iconv_open("UTF-32LE", "UTF-8");
  for (size_t i = 0; i < count; i++) {
    if (convert(converter, texts[i], strlen(texts[i]), elements + i * width, width)) continue;
    fail("cannot save \"%s\": it has a string that is not UTF-8", array->name);
  }
  iconv_close(converter);
  return elements;
}
