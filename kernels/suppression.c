/* Non-maximum suppression, which thins out an object detector's overlapping boxes. */
#include <math.h>
#include <stdlib.h>

#include "base/integer.h"
#include "kernels/families.h"

enum { BOXES, SCORES, MOST_KEPT, OVERLAP_THRESHOLD, SCORE_THRESHOLD };
enum { PLANE_AXES = 2 };

/* Any two opposite corners. */
typedef struct box {
  float corners[2][PLANE_AXES];
} box;

typedef struct candidate {
  float score;
  int64_t box;
} candidate;

/* A row of the result. */
typedef struct selection {
  int64_t batch;
  int64_t category;
  int64_t box;
} selection;

static float low_side(const box *of, int axis) {
  return fminf(of->corners[0][axis], of->corners[1][axis]);
}

static float high_side(const box *of, int axis) {
  return fmaxf(of->corners[0][axis], of->corners[1][axis]);
}

static float area(const box *of) {
  return (high_side(of, 0) - low_side(of, 0)) * (high_side(of, 1) - low_side(of, 1));
}

static bool overlap_exceeds(const box *left, const box *right, float threshold) {
  float shared = 1;
  for (int axis = 0; axis < PLANE_AXES; axis++) {
    float length = fminf(high_side(left, axis), high_side(right, axis)) -
                   fmaxf(low_side(left, axis), low_side(right, axis));
    if (length <= 0) return false;
    shared *= length;
  }
  return shared / (area(left) + area(right) - shared) > threshold;
}

static int best_first(const void *left, const void *right) {
  const candidate *first = left;
  const candidate *second = right;
  if (first->score != second->score) return first->score > second->score ? -1 : 1;
  return (first->box > second->box) - (first->box < second->box);
}

static float threshold_of(const kiln_call *call, int operand) {
  return *(const float *)call->operands[operand].data;
}

/* A line is the scores of one category in one batch. Gives the number of candidates. */
static int64_t rank_candidates(const kiln_call *call, int64_t line, candidate *out_candidates) {
  int64_t box_count = call->operands[BOXES].extents[1];
  const float *scores = (const float *)call->operands[SCORES].data + line * box_count;
  float threshold = threshold_of(call, SCORE_THRESHOLD);
  int64_t count = 0;
  for (int64_t i = 0; i < box_count; i++) {
    if (scores[i] > threshold) out_candidates[count++] = (candidate){scores[i], i};
  }
  qsort(out_candidates, count, sizeof(candidate), best_first);
  return count;
}

static int64_t select_in_line(const kiln_call *call, int64_t line, int64_t most_kept,
                              candidate *candidates, selection *out_kept) {
  int64_t categories = call->operands[SCORES].extents[1];
  int64_t batch = line / categories;
  const box *boxes =
      (const box *)call->operands[BOXES].data + batch * call->operands[BOXES].extents[1];
  float threshold = threshold_of(call, OVERLAP_THRESHOLD);
  int64_t candidate_count = rank_candidates(call, line, candidates);
  int64_t kept = 0;
  for (int64_t i = 0; i < candidate_count && kept < most_kept; i++) {
    bool is_suppressed = false;
    for (int64_t j = 0; j < kept && !is_suppressed; j++) {
      is_suppressed =
          overlap_exceeds(&boxes[candidates[i].box], &boxes[out_kept[j].box], threshold);
    }
    if (!is_suppressed) out_kept[kept++] = (selection){batch, line % categories, candidates[i].box};
  }
  return kept;
}

kiln_status *kiln_run_non_max_suppression(const kiln_call *call) {
  int64_t box_count = call->operands[BOXES].extents[1];
  int64_t line_count = kiln_extent_product(&call->operands[SCORES], 0, 2);
  int64_t wanted = *(const int64_t *)call->operands[MOST_KEPT].data;
  int64_t most_kept = kiln_smaller(kiln_larger(wanted, 0), box_count);

  /* The result has room for the most that could be kept, and is cut to size at the end. */
  kiln_tensor *result = &call->results[0];
  int64_t extents[] = {line_count * most_kept, sizeof(selection) / sizeof(int64_t)};
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(KILN_I64, KILN_COUNT_OF(extents), extents, result));
  if (extents[0] == 0) return kiln_tensor_allocate(result);
  kiln_buffer *candidates;
  KILN_RETURN_IF_ERROR(kiln_buffer_create(box_count * sizeof(candidate), &candidates));
  kiln_status *status = kiln_tensor_allocate(result);
  int64_t kept = 0;
  for (int64_t line = 0; status == NULL && line < line_count; line++) {
    kept += select_in_line(call, line, most_kept, (candidate *)candidates->data,
                           (selection *)result->data + kept);
  }
  result->extents[0] = kept;
  kiln_buffer_release(candidates);
  return status;
}
