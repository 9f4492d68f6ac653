/* Non-maximum suppression, which thins out an object detector's overlapping boxes. A line is the
   scores of one category in one batch, and threads take whole lines. */
#include <math.h>

#include "base/integer.h"
#include "kernels/families.h"
#include "kernels/ranking.h"

enum { BOXES, SCORES, MOST_KEPT, OVERLAP_THRESHOLD, SCORE_THRESHOLD };
enum { PLANE_AXES = 2, GROUP_SIZE = 16 };

/* Any two opposite corners. */
typedef struct corners {
  float points[2][PLANE_AXES];
} corners;

typedef struct box {
  float low[PLANE_AXES];
  float high[PLANE_AXES];
  float area;
} box;

/* Kept boxes, laid out for vectors. A place that is still zero overlaps nothing. */
typedef struct box_group {
  float low[PLANE_AXES][GROUP_SIZE];
  float high[PLANE_AXES][GROUP_SIZE];
  float area[GROUP_SIZE];
} box_group;

/* A row of the result. */
typedef struct selection {
  int64_t batch;
  int64_t category;
  int64_t box;
} selection;

typedef struct suppression {
  const kiln_call *call;
  int64_t box_count;
  int64_t most_kept;
  int64_t *kept_counts; /* By line. */
  /* Each worker has groups for the most that can be kept, and then two lists of candidates. */
  char *scratch;
  int64_t worker_bytes;
} suppression;

/* Unlike fminf and fmaxf, these are single instructions. */
static inline float lesser(float left, float right) {
  return left < right ? left : right;
}

static inline float greater(float left, float right) {
  return left > right ? left : right;
}

/* A box with a NaN has an area of NaN, and so neither suppresses nor is suppressed. */
static box box_of(const corners *given) {
  box found = {.area = 1};
  for (int axis = 0; axis < PLANE_AXES; axis++) {
    found.low[axis] = lesser(given->points[0][axis], given->points[1][axis]);
    found.high[axis] = greater(given->points[0][axis], given->points[1][axis]);
    found.area *= fabsf(given->points[0][axis] - given->points[1][axis]);
  }
  return found;
}

static inline float shared_length(const box_group *group, int place, const box *other, int axis) {
  return lesser(group->high[axis][place], other->high[axis]) -
         greater(group->low[axis][place], other->low[axis]);
}

static bool is_suppressed(const box *candidate, const box_group *groups, int64_t kept,
                          float threshold) {
  for (const box_group *group = groups; kept > 0; group++, kept -= GROUP_SIZE) {
    int suppressors = 0;
    for (int i = 0; i < GROUP_SIZE; i++) {
      float height = shared_length(group, i, candidate, 0);
      float width = shared_length(group, i, candidate, 1);
      float shared = height * width;
      float overlap = shared / (candidate->area + group->area[i] - shared);
      suppressors += (height > 0) & (width > 0) & (overlap > threshold);
    }
    if (suppressors > 0) return true;
  }
  return false;
}

static void keep(box_group *groups, int64_t position, const box *kept) {
  box_group *group = &groups[position / GROUP_SIZE];
  int64_t place = position % GROUP_SIZE;
  if (place == 0) *group = (box_group){0};
  for (int axis = 0; axis < PLANE_AXES; axis++) {
    group->low[axis][place] = kept->low[axis];
    group->high[axis][place] = kept->high[axis];
  }
  group->area[place] = kept->area;
}

static const float *threshold_of(const kiln_call *call, int operand) {
  return call->operands[operand].data;
}

/* Only the best candidates are ranked at first, and more if those run out. */
static int64_t select_in_line(const suppression *job, int64_t line, box_group *groups) {
  enum { FIRST_RANKED_FOR_EACH_KEPT = 2, GROWTH = 4 };
  const kiln_call *call = job->call;
  int64_t categories = call->operands[SCORES].extents[1];
  int64_t batch = line / categories;
  const corners *boxes = (const corners *)call->operands[BOXES].data + batch * job->box_count;
  kiln_span scores = {KILN_F32, kiln_address(&call->operands[SCORES], line * job->box_count), 1,
                      job->box_count};
  selection *selected = (selection *)call->results[0].data + line * job->most_kept;
  kiln_ranked *candidates = (kiln_ranked *)(groups + kiln_ceil_divide(job->most_kept, GROUP_SIZE));
  kiln_ranking ranking = {.is_descending = true,
                          .kept = FIRST_RANKED_FOR_EACH_KEPT * job->most_kept,
                          .bound = threshold_of(call, SCORE_THRESHOLD)};
  int64_t kept = 0;
  for (int64_t next = 0;; ranking.kept *= GROWTH) {
    int64_t count = kiln_rank_line(&ranking, &scores, candidates, candidates + job->box_count);
    for (; next < count && kept < job->most_kept; next++) {
      box candidate = box_of(&boxes[candidates[next].position]);
      if (is_suppressed(&candidate, groups, kept, *threshold_of(call, OVERLAP_THRESHOLD))) continue;
      keep(groups, kept, &candidate);
      selected[kept++] = (selection){batch, line % categories, candidates[next].position};
    }
    if (kept == job->most_kept || count < ranking.kept) return kept;
  }
}

static void select_in_lines(void *context, int worker, int64_t begin, int64_t end) {
  const suppression *job = context;
  box_group *groups = (box_group *)(job->scratch + worker * job->worker_bytes);
  for (int64_t line = begin; line < end; line++) {
    job->kept_counts[line] = select_in_line(job, line, groups);
  }
}

/* Each line has had room for the most that it could keep. */
static void close_gaps(const suppression *job, int64_t line_count, kiln_tensor *result) {
  selection *rows = result->data;
  int64_t total = 0;
  for (int64_t line = 0; line < line_count; line++) {
    memmove(rows + total, rows + line * job->most_kept, job->kept_counts[line] * sizeof *rows);
    total += job->kept_counts[line];
  }
  result->extents[0] = total;
}

kiln_status *kiln_run_non_max_suppression(const kiln_call *call) {
  int64_t line_count = kiln_extent_product(&call->operands[SCORES], 0, 2);
  int64_t wanted = *(const int64_t *)call->operands[MOST_KEPT].data;
  if (isnan(*threshold_of(call, SCORE_THRESHOLD))) wanted = 0;
  suppression job = {call, call->operands[BOXES].extents[1]};
  job.most_kept = kiln_smaller(kiln_larger(wanted, 0), job.box_count);

  kiln_tensor *result = &call->results[0];
  int64_t extents[] = {line_count * job.most_kept, sizeof(selection) / sizeof(int64_t)};
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(KILN_I64, KILN_COUNT_OF(extents), extents, result));
  if (extents[0] == 0) return kiln_tensor_allocate(result);

  kiln_call narrowed = *call;
  narrowed.threads.count = (int)kiln_smaller(kiln_larger(call->threads.count, 1), line_count);
  job.worker_bytes = kiln_round_up(kiln_ceil_divide(job.most_kept, GROUP_SIZE) * sizeof(box_group) +
                                       2 * job.box_count * sizeof(kiln_ranked),
                                   KILN_ALIGNMENT);
  int64_t workers_bytes = narrowed.threads.count * job.worker_bytes;
  kiln_buffer *scratch;
  KILN_RETURN_IF_ERROR(kiln_buffer_create(workers_bytes + line_count * sizeof(int64_t), &scratch));
  job.scratch = scratch->data;
  job.kept_counts = (int64_t *)(scratch->data + workers_bytes);
  kiln_status *status = kiln_tensor_allocate(result);
  if (status == NULL) {
    kiln_share_work(&narrowed, line_count, job.box_count + job.most_kept * job.most_kept,
                    select_in_lines, &job);
    close_gaps(&job, line_count, result);
  }
  kiln_buffer_release(scratch);
  return status;
}
