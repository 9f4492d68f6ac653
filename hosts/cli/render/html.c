#include "hosts/cli/render/html.h"

#include <string.h>

#include "hosts/cli/support/output_file.h"
#include "hosts/cli/support/support.h"

/* Made by page/embed.cmake. */
extern const unsigned char PAGE_TEMPLATE[];

static const char PLACEHOLDER[] = "\"The report goes here.\"";

/* Only a "<" can end the script element that holds the report, and JSON has it only in strings. */
static int write_json_piece(const char *piece, size_t length, void *file) {
  for (size_t i = 0; i < length; i++) {
    if (piece[i] == '<') {
      fputs("\\u003c", file);
    } else {
      fputc(piece[i], file);
    }
  }
  return 0;
}

void write_html(const json_t *report, const char *path) {
  const char *page = (const char *)PAGE_TEMPLATE;
  const char *placeholder = strstr(page, PLACEHOLDER);
  FILE *file = open_output(path);
  fwrite(page, 1, placeholder - page, file);
  size_t format = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6);
  if (json_dump_callback(report, write_json_piece, file, format) != 0) fail("out of memory");
  fputs(placeholder + strlen(PLACEHOLDER), file);
  close_output(file, path);
}
