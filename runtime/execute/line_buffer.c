#include "runtime/execute/line_buffer.h"

#include "base/integer.h"

int64_t kiln_feed_span(const kiln_line_buffer *feed, int64_t tasks) {
  return kiln_smaller((tasks - 1) * feed->stride + feed->reach, feed->source_height);
}

/* The row that lies `distance` below the top of a task's window, kept within its image. */
static int64_t row_under(const kiln_line_buffer *feed, int64_t task, int64_t distance) {
  int64_t row = task % feed->height * feed->stride - feed->offset + distance;
  return task / feed->height * feed->source_height +
         kiln_larger(kiln_smaller(row, feed->source_height), 0);
}

kiln_rows kiln_feed_advance(const kiln_line_buffer *feed, kiln_rows tasks, kiln_rows *held,
                            char *memory, int64_t row_bytes, int64_t capacity) {
  kiln_rows needed = {row_under(feed, tasks.first, 0), row_under(feed, tasks.end - 1, feed->reach)};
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
