/* Sorts small numbers by counting them. It takes equal neighbours together, since the numbers are
   often the rows of a sparse tensor, and nearly in order. */
#include <inttypes.h>

#include "kernels/families.h"

typedef struct stretch {
  int64_t number;
  int64_t end;
} stretch;

/* A cursor for each number, and then the stretches. */
size_t kiln_counting_sort_scratch(const kiln_call *call) {
  return kiln_tensor_bytes(&call->results[0]) + call->operands[0].extents[0] * sizeof(stretch);
}

kiln_status *kiln_run_counting_sort(const kiln_call *call) {
  const int64_t *numbers = call->operands[0].data;
  int64_t length = call->operands[0].extents[0];
  int64_t limit = call->results[0].extents[0];
  int64_t *counts = call->results[0].data;
  int64_t *cursors = call->scratch;
  stretch *stretches = (stretch *)(cursors + limit);
  for (int64_t number = 0; number < limit; number++) {
    counts[number] = 0;
  }
  for (int64_t i = 0, start = 0; start < length; start = stretches[i++].end) {
    stretch found = {numbers[start], start + 1};
    if (found.number < 0 || found.number >= limit) {
      return kiln_error(KILN_INVALID_ARGUMENT,
                        "index %" PRId64 " is out of range for size %" PRId64, found.number, limit);
    }
    while (found.end < length && numbers[found.end] == found.number) {
      found.end++;
    }
    counts[found.number] += found.end - start;
    stretches[i] = found;
  }

  for (int64_t number = 0, total = 0; number < limit; total += counts[number++]) {
    cursors[number] = total;
  }
  for (int64_t i = 0, start = 0; start < length; start = stretches[i++].end) {
    stretch found = stretches[i];
    int64_t *order = (int64_t *)call->results[1].data + cursors[found.number];
    for (int64_t position = start; position < found.end; position++) {
      *order++ = position;
    }
    cursors[found.number] += found.end - start;
  }
  return NULL;
}
