#include "hosts/cli/support/support.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static void *allocated(void *memory) {
  if (memory != NULL) return memory;
  fputs("kiln: out of memory\n", stderr);
  exit(EXIT_FAILURE);
}

static char *format_list(const char *format, va_list arguments) {
  char *text = NULL;
  return allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

/* U+0080 to U+009F in UTF-8, which some terminals obey too. */
static bool starts_wide_control(const unsigned char *bytes) {
  return bytes[0] == 0xC2 && bytes[1] >= 0x80 && bytes[1] <= 0x9F;
}

static void print_escaped(FILE *stream, const char *text, const char *kept_controls) {
  for (const unsigned char *byte = (const unsigned char *)text; *byte != '\0'; byte++) {
    if (starts_wide_control(byte)) {
      fprintf(stream, "\\u%04x", *++byte);
    } else if (iscntrl(*byte) && strchr(kept_controls, *byte) == NULL) {
      fprintf(stream, "\\x%02x", *byte);
    } else {
      fputc(*byte, stream);
    }
  }
}

void print_name(FILE *stream, const char *name) {
  print_escaped(stream, name, "");
}

void fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *message = format_list(format, arguments);
  va_end(arguments);
  fflush(stdout);
  fputs("kiln: ", stderr);
  print_escaped(stderr, message, "\n");
  fputc('\n', stderr);
  /* Other threads may be in the middle of a run, so no destructor may be called. */
  _Exit(EXIT_FAILURE);
}

void check(kiln_status *status) {
  if (status != NULL) fail("%s", kiln_status_message(status));
}

void *allocate(size_t count, size_t item_bytes) {
  return allocated(calloc(count == 0 ? 1 : count, item_bytes));
}

void *reallocate(void *items, size_t count, size_t item_bytes) {
  return allocated(reallocarray(items, count, item_bytes));
}

char *format_text(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = format_list(format, arguments);
  va_end(arguments);
  return text;
}

void append_text(char **text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *addition = format_list(format, arguments);
  va_end(arguments);
  char *joined = format_text("%s%s", *text == NULL ? "" : *text, addition);
  free(addition);
  free(*text);
  *text = joined;
}

int64_t parse_integer(const char *option, const char *text, int64_t least, int64_t most) {
  char *end = NULL;
  errno = 0;
  int64_t value = strtoll(text, &end, 10);
  if (end == text || *end != '\0' || errno != 0 || value < least || value > most) {
    fail("%s: expected a whole number from %" PRId64 " to %" PRId64 ", got \"%s\"", option, least,
         most, text);
  }
  return value;
}

double parse_seconds(const char *option, const char *text) {
  char *end = NULL;
  double seconds = strtod(text, &end);
  if (*end != '\0' || !isfinite(seconds) || seconds <= 0) {
    fail("%s: expected a number of seconds above 0, got \"%s\"", option, text);
  }
  return seconds;
}

void push_string(string_list *list, const char *item) {
  list->items = reallocate(list->items, list->count + 1, sizeof *list->items);
  list->items[list->count++] = item;
}
