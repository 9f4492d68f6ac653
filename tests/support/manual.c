#include "tests/support/manual.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/tensor/buffer.h"
#include "base/text.h"
#include "tests/support/test.h"

static kiln_arena arena;

void expect_manual_to_end_with(const char *page_path, const char *heading, const char *table) {
  const char *source = __FILE__;
  int root_length = (int)(strlen(source) - strlen("tests/support/manual.c"));
  const char *path = kiln_format(&arena, "%.*s%s", root_length, source, page_path);
  kiln_buffer *file;
  expect_success(kiln_buffer_map_file(path, &file));
  const char *page = kiln_format(&arena, "%.*s", (int)file->bytes, file->data);
  kiln_buffer_release(file);
  const char *end = strstr(page, heading);
  assert_non_null(end);
  if (getenv("KILN_UPDATE_DOCS") == NULL) {
    assert_string_equal(end, table);
    return;
  }
  FILE *manual = fopen(path, "w");
  assert_non_null(manual);
  fprintf(manual, "%.*s%s", (int)(end - page), page, table);
  assert_int_equal(fclose(manual), 0);
}
