/* Sums the rows of a table that each segment picks, without storing the picked rows. Threads take
   whole segments, so the sums do not depend on their number. */
#include <inttypes.h>

#include "base/integer.h"
#include "kernels/families.h"

/* The columns whose sums stay in registers, and the terms that are added in f32 before their sum
   goes to a wider total. */
enum { STRIP = 32, NARROW_STRIP = 4, MAX_TERMS_IN_F32 = 256 };

/* In picks. The rows of a large table are seldom in cache. */
enum { PREFETCH_DISTANCE = 16 };

typedef struct pooling {
  const float *table;
  const int64_t *rows;
  const int64_t *segments;
  const float *weights;
  int64_t pick_count;
  int64_t width;
  float *sums;
  int64_t *counts;
} pooling;

static kiln_status *check_picks(const pooling *job, int64_t row_count, int64_t segment_count) {
  int64_t previous = 0;
  for (int64_t i = 0; i < job->pick_count; i++) {
    if (job->rows[i] < 0 || job->rows[i] >= row_count) {
      return kiln_error(KILN_INVALID_ARGUMENT,
                        "index %" PRId64 " is out of range for a table of %" PRId64 " rows",
                        job->rows[i], row_count);
    }
    if (job->segments[i] < previous) {
      return kiln_error(KILN_INVALID_ARGUMENT, "the segments' numbers are negative, or not sorted");
    }
    previous = job->segments[i];
  }
  if (job->pick_count == 0 || previous < segment_count) return NULL;
  return kiln_error(KILN_INVALID_ARGUMENT, "a segment's number is out of range");
}

/* The first pick whose segment is this one or a later one. */
static int64_t first_pick(const pooling *job, int64_t segment) {
  int64_t low = 0;
  for (int64_t high = job->pick_count; low < high;) {
    int64_t middle = low + (high - low) / 2;
    if (job->segments[middle] < segment) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/* Sums `length` columns of the picks from `begin` up to `end`. Each caller has a constant length,
   for which the compiler unrolls and vectorizes this. */
static inline __attribute__((always_inline)) void sum_strip(const pooling *job, int64_t begin,
                                                            int64_t end, int64_t column, int length,
                                                            float *sums) {
  double totals[STRIP];
  for (int i = 0; i < length; i++) {
    totals[i] = 0;
  }
  while (begin < end) {
    float partial[STRIP] = {0};
    for (int64_t last = kiln_smaller(begin + MAX_TERMS_IN_F32, end); begin < last; begin++) {
      const float *terms = job->table + job->rows[begin] * job->width + column;
      int64_t ahead = kiln_smaller(begin + PREFETCH_DISTANCE, job->pick_count - 1);
      const float *later = job->table + job->rows[ahead] * job->width + column;
      for (int i = 0; i < length; i += KILN_ALIGNMENT / sizeof(float)) {
        __builtin_prefetch(later + i);
      }
      float weight = job->weights == NULL ? 1 : job->weights[begin];
#pragma GCC unroll 32
      for (int i = 0; i < length; i++) {
        partial[i] += weight * terms[i];
      }
    }
    for (int i = 0; i < length; i++) {
      totals[i] += partial[i];
    }
  }
  for (int i = 0; i < length; i++) {
    sums[column + i] = (float)totals[i];
  }
}

static void sum_segment(const pooling *job, int64_t begin, int64_t end, float *sums) {
  int64_t column = 0;
  for (; column + STRIP <= job->width; column += STRIP) {
    sum_strip(job, begin, end, column, STRIP, sums);
  }
  if (column + STRIP / 2 <= job->width) {
    sum_strip(job, begin, end, column, STRIP / 2, sums);
    column += STRIP / 2;
  }
  for (; column + NARROW_STRIP <= job->width; column += NARROW_STRIP) {
    sum_strip(job, begin, end, column, NARROW_STRIP, sums);
  }
  for (; column < job->width; column++) {
    sum_strip(job, begin, end, column, 1, sums);
  }
}

static void pool_segments(void *context, int worker, int64_t first_segment, int64_t end_segment) {
  const pooling *job = context;
  int64_t end = first_pick(job, first_segment);
  for (int64_t segment = first_segment; segment < end_segment; segment++) {
    int64_t begin = end;
    while (end < job->pick_count && job->segments[end] == segment) {
      end++;
    }
    job->counts[segment] = end - begin;
    if (job->width > 0) sum_segment(job, begin, end, job->sums + segment * job->width);
  }
}

/* For a copy of the row numbers. They may be an input, which its owner could change once they have
   been checked. */
size_t kiln_row_pooling_scratch(const kiln_call *call) {
  return kiln_tensor_bytes(&call->operands[1]);
}

kiln_status *kiln_run_pool_rows(const kiln_call *call) {
  const kiln_tensor *operands = call->operands;
  pooling job = {.table = operands[0].data,
                 .rows = call->scratch,
                 .segments = operands[2].data,
                 .weights = call->operation.operand_count > 3 ? operands[3].data : NULL,
                 .pick_count = operands[1].extents[0],
                 .width = operands[0].extents[1],
                 .counts = call->results[0].data,
                 .sums = call->results[1].data};
  if (job.pick_count > 0) memcpy(call->scratch, operands[1].data, kiln_tensor_bytes(&operands[1]));
  int64_t segment_count = call->results[0].extents[0];
  KILN_RETURN_IF_ERROR(check_picks(&job, operands[0].extents[0], segment_count));
  int64_t typical_picks = 1 + job.pick_count / segment_count;
  kiln_share_work(call, segment_count, typical_picks * job.width, pool_segments, &job);
  return NULL;
}
