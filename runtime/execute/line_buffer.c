#include "runtime/execute/line_buffer.h"

#include <string.h>

#include "base/integer.h"

int64_t kiln_line_buffer_span(const kiln_line_buffer *lines, int64_t tasks) {
  return kiln_smaller((tasks - 1) * lines->stride + lines->reach, lines->source_height);
}

/* The row that lies `distance` below the top of a task's window, kept within its image. */
static int64_t row_under(const kiln_line_buffer *lines, int64_t task, int64_t distance) {
  int64_t row = task % lines->height * lines->stride - lines->offset + distance;
  return task / lines->height * lines->source_height +
         kiln_larger(kiln_smaller(row, lines->source_height), 0);
}

kiln_rows kiln_line_buffer_advance(const kiln_line_buffer *lines, kiln_rows tasks, kiln_rows *held,
                                   char *memory, int64_t row_bytes, int64_t capacity) {
  kiln_rows needed = {row_under(lines, tasks.first, 0),
                      row_under(lines, tasks.end - 1, lines->reach)};
  if (needed.first < held->first || needed.first >= held->end) {
    *held = (kiln_rows){needed.first, needed.first};
  } else if (needed.end - held->first > capacity) {
    memmove(memory, memory + (needed.first - held->first) * row_bytes,
            (held->end - needed.first) * row_bytes);
    held->first = needed.first;
  }
  kiln_rows missing = {held->end, kiln_larger(needed.end, held->end)};
  held->end = missing.end;
  return missing;
}
