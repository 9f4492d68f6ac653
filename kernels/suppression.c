/* Non-maximum suppression, which thins out an object detector's overlapping boxes. A line is the
   scores of one category in one batch, and threads take whole lines. */
#include <math.h>

#include "base/integer.h"
#include "kernels/families.h"
#include "kernels/ranking.h"

enum { BOXES, SCORES, MOST_KEPT, OVERLAP_THRESHOLD, SCORE_THRESHOLD };
enum { PLANE_AXES = 2, GROUP_SIZE = 16, MAX_BUCKETS = 128, KEPT_FOR_EACH_BUCKET = 64 };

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
  const struct box_group *earlier; /* In its bucket. */
} box_group;

/* The kept boxes that start in one stretch of the first axis. */
typedef struct bucket {
  float low; /* None of them reaches outside these two. */
  float high;
  int64_t count;
  box_group *latest;
} bucket;

/* A candidate is compared only with the buckets that it meets. That matters when thousands are
   kept, as when a model moves each category's boxes apart and thins them all out at once. */
typedef struct kept_boxes {
  bucket buckets[MAX_BUCKETS];
  int bucket_count;
  float origin;
  float buckets_per_unit;
  box_group *unused;
} kept_boxes;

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
  int bucket_count;
  int64_t group_count;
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

static bool suppresses(const box_group *group, const box *candidate, float threshold) {
  int suppressors = 0;
  for (int i = 0; i < GROUP_SIZE; i++) {
    float height = shared_length(group, i, candidate, 0);
    float width = shared_length(group, i, candidate, 1);
    float shared = height * width;
    float overlap = shared / (candidate->area + group->area[i] - shared);
    suppressors += (height > 0) & (width > 0) & (overlap > threshold);
  }
  return suppressors > 0;
}

static bool is_suppressed(const box *candidate, const kept_boxes *kept, float threshold) {
  for (int i = 0; i < kept->bucket_count; i++) {
    const bucket *stretch = &kept->buckets[i];
    if (stretch->high <= candidate->low[0] || stretch->low >= candidate->high[0]) continue;
    for (const box_group *group = stretch->latest; group != NULL; group = group->earlier) {
      if (suppresses(group, candidate, threshold)) return true;
    }
  }
  return false;
}

/* Any box may go into any bucket, so coordinates that are not finite cost only time. */
static void keep(kept_boxes *kept, const box *added) {
  float position = (added->low[0] - kept->origin) * kept->buckets_per_unit;
  bucket *stretch =
      &kept->buckets[(int)lesser(greater(position, 0), (float)(kept->bucket_count - 1))];
  stretch->low = lesser(added->low[0], stretch->low);
  stretch->high = greater(added->high[0], stretch->high);
  int64_t place = stretch->count++ % GROUP_SIZE;
  if (place == 0) {
    *kept->unused = (box_group){.earlier = stretch->latest};
    stretch->latest = kept->unused++;
  }
  for (int axis = 0; axis < PLANE_AXES; axis++) {
    stretch->latest->low[axis][place] = added->low[axis];
    stretch->latest->high[axis][place] = added->high[axis];
  }
  stretch->latest->area[place] = added->area;
}

static void start_keeping(const suppression *job, const corners *boxes, box_group *groups,
                          kept_boxes *kept) {
  float least = INFINITY;
  float greatest = -INFINITY;
  for (int64_t i = 0; job->bucket_count > 1 && i < job->box_count; i++) {
    least = lesser(boxes[i].points[0][0], least);
    greatest = greater(boxes[i].points[0][0], greatest);
  }
  kept->bucket_count = job->bucket_count;
  kept->origin = least;
  kept->buckets_per_unit = (float)job->bucket_count / (greatest - least);
  kept->unused = groups;
  for (int i = 0; i < job->bucket_count; i++) {
    kept->buckets[i] = (bucket){INFINITY, -INFINITY};
  }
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
  kiln_ranked *candidates = (kiln_ranked *)(groups + job->group_count);
  kept_boxes kept_so_far;
  start_keeping(job, boxes, groups, &kept_so_far);
  kiln_ranking ranking = {.is_descending = true,
                          .kept = FIRST_RANKED_FOR_EACH_KEPT * job->most_kept,
                          .bound = threshold_of(call, SCORE_THRESHOLD)};
  int64_t kept = 0;
  for (int64_t next = 0;; ranking.kept *= GROWTH) {
    int64_t count = kiln_rank_line(&ranking, &scores, candidates, candidates + job->box_count);
    for (; next < count && kept < job->most_kept; next++) {
      box candidate = box_of(&boxes[candidates[next].position]);
      if (is_suppressed(&candidate, &kept_so_far, *threshold_of(call, OVERLAP_THRESHOLD))) continue;
      keep(&kept_so_far, &candidate);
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
  job.bucket_count =
      (int)kiln_larger(kiln_smaller(job.most_kept / KEPT_FOR_EACH_BUCKET, MAX_BUCKETS), 1);
  job.group_count = job.most_kept / GROUP_SIZE + job.bucket_count;

  kiln_tensor *result = &call->results[0];
  int64_t extents[] = {line_count * job.most_kept, sizeof(selection) / sizeof(int64_t)};
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(KILN_I64, KILN_COUNT_OF(extents), extents, result));
  if (extents[0] == 0) return kiln_tensor_allocate(result);

  kiln_call narrowed = *call;
  narrowed.threads.count = (int)kiln_smaller(kiln_larger(call->threads.count, 1), line_count);
  job.worker_bytes =
      kiln_round_up(job.group_count * sizeof(box_group) + 2 * job.box_count * sizeof(kiln_ranked),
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
