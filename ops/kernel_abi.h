/* What generated code and the executor that calls it agree on. */
#ifndef KILN_OPS_KERNEL_ABI_H
#define KILN_OPS_KERNEL_ABI_H

#include <stdint.h>

/* Runs the tasks from `begin` up to `end`. Returns 0, or the code of an early exit, whose details
   it writes. */
typedef int32_t kiln_kernel_entry(void *const *buffers, const int64_t *sizes, int64_t begin,
                                  int64_t end, int64_t *out_details);

/* A kernel exits early with this code when a native loop pauses. With the code n > 0, the gather or
   scatter at n - 1 in its call's `checked` met a bad index; the details are the index and the
   size. */
enum { KILN_EXIT_PAUSED = -1, KILN_EXIT_DETAILS = 2 };

/* An If or While of symbolic sizes may turn out large enough for several threads. Its kernel's
   tasks are then *shards*: this many for each stage of its region, in order. Given all of them, it
   runs the whole If or While. Given only some, it runs those of one iteration, and a loop that is
   not over says that it paused. */
enum { KILN_SHARDS_PER_STAGE = 256 };

/* In a pipeline with a line buffer, the tasks are the rows of images of `height`. The first kernel
   instead computes the rows of images of `source_height`, and writes them to the strip `buffer`.
   Row i of an image reads `reach` of those, from i * stride - offset on. */
typedef struct kiln_line_buffer {
  int buffer;
  int64_t height; /* 0 if the pipeline has no line buffer. */
  int64_t source_height;
  int64_t stride;
  int64_t offset;
  int64_t reach;
} kiln_line_buffer;

#endif
