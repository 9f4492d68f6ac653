/* The rows that one thread holds in a pipeline's line buffer. Rows count across the batch. */
#ifndef KILN_RUNTIME_EXECUTE_LINE_BUFFER_H
#define KILN_RUNTIME_EXECUTE_LINE_BUFFER_H

#include "ops/kernel_abi.h"

typedef struct kiln_rows {
  int64_t first;
  int64_t end;
} kiln_rows;

/* How many rows a strip of `tasks` reads, at most. */
int64_t kiln_line_buffer_span(const kiln_line_buffer *lines, int64_t tasks);

/* Prepares `memory`, which has room for `capacity` rows and holds those of `held`, for tasks of one
   image. Returns the rows that must now be computed, which `held` then includes. */
kiln_rows kiln_line_buffer_advance(const kiln_line_buffer *lines, kiln_rows tasks, kiln_rows *held,
                                   char *memory, int64_t row_bytes, int64_t capacity);

#endif
