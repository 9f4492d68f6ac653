/* Each thread owns a part of the result, and applies the updates that fall into it in their order.
   So no two threads meet, and the result does not depend on their number. */
#include <math.h>

#include "base/integer.h"
#include "kernels/arithmetic.h"
#include "kernels/families.h"
#include "kernels/picks.h"

enum { MAX_UPDATES_IN_F32 = 1024, FEWEST_ELEMENTS_FOR_AN_OWNER = 16384, LANES = 8 };

/* The number of a slice of the updates, and that of its place in the result. */
typedef struct move {
  int64_t from;
  int64_t to;
} move;

typedef struct scattering scattering;
typedef void updater(const scattering *job, const move *moves, int64_t count);

struct scattering {
  kiln_picks picks;
  const kiln_tensor *result;
  const kiln_tensor *updates;
  double *totals; /* One for each element of the result if sums may be long; else NULL. */
  int64_t owner_count;
};

/* Updaters */

static void overwrite(const scattering *job, const move *moves, int64_t count) {
  int64_t bytes = job->picks.slice * (int64_t)kiln_dtype_bytes(job->result->dtype);
  char *result = job->result->data;
  const char *updates = job->updates->data;
  for (int64_t i = 0; i < count; i++) {
    kiln_copy_block(result + moves[i].to * bytes, updates + moves[i].from * bytes, bytes);
  }
}

static void combine_any(const scattering *job, const move *moves, int64_t count) {
  int64_t slice = job->picks.slice;
  kiln_op combiner = job->picks.call->operation.attributes->combiner;
  for (int64_t i = 0; i < count; i++) {
    for (int64_t done = 0; done < slice; done += KILN_MAX_SPAN) {
      kiln_span target = kiln_span_at(job->result, moves[i].to * slice + done, slice - done);
      kiln_span source = kiln_span_at(job->updates, moves[i].from * slice + done, target.count);
      kiln_scalar held[KILN_MAX_SPAN];
      kiln_scalar updates[KILN_MAX_SPAN];
      kiln_span_load(&target, held);
      kiln_span_load(&source, updates);
      kiln_apply(combiner, target.dtype, target.count, held, updates, held);
      kiln_span_store(&target, held);
    }
  }
}

/* An updater that sets each element x of `targets` to an expression of it and of its update y. */
#define UPDATER(name, target_type, targets, update_type, expression)                              \
  static inline void name##_run(target_type *restrict held, const update_type *restrict given,    \
                                int64_t length) {                                                 \
    for (int64_t i = 0; i < length; i++) {                                                        \
      target_type x = held[i];                                                                    \
      target_type y = given[i];                                                                   \
      held[i] = expression;                                                                       \
    }                                                                                             \
  }                                                                                               \
  static void name(const scattering *job, const move *moves, int64_t count) {                     \
    int64_t slice = job->picks.slice;                                                             \
    for (int64_t i = 0; i < count; i++) {                                                         \
      target_type *held = (target_type *)(targets) + moves[i].to * slice;                         \
      const update_type *given = (const update_type *)job->updates->data + moves[i].from * slice; \
      int64_t done = 0;                                                                           \
      for (; done + LANES <= slice; done += LANES) {                                              \
        name##_run(held + done, given + done, LANES);                                             \
      }                                                                                           \
      name##_run(held + done, given + done, slice - done);                                        \
    }                                                                                             \
  }

/* Signed integers add and multiply as unsigned ones, which wrap. */
#define UPDATERS(suffix, type, wrapping_type)                                              \
  UPDATER(add_##suffix, wrapping_type, job->result->data, wrapping_type, (x + y))          \
  UPDATER(mul_##suffix, wrapping_type, job->result->data, wrapping_type, (x * y))          \
  UPDATER(min_##suffix, type, job->result->data, type, (y < x) | isnan((double)y) ? y : x) \
  UPDATER(max_##suffix, type, job->result->data, type, (y > x) | isnan((double)y) ? y : x)

UPDATERS(f32, float, float)
UPDATERS(f64, double, double)
UPDATERS(i32, int32_t, uint32_t)
UPDATERS(i64, int64_t, uint64_t)
UPDATER(add_to_totals, double, job->totals, float, x + y)

static updater *choose_updater(kiln_op combiner, kiln_dtype dtype) {
  static const kiln_op combiners[] = {KILN_OP_ADD, KILN_OP_MUL, KILN_OP_MIN, KILN_OP_MAX};
  static updater *const typed[KILN_DTYPE_LIMIT][KILN_COUNT_OF(combiners)] = {
      [KILN_F32] = {add_f32, mul_f32, min_f32, max_f32},
      [KILN_F64] = {add_f64, mul_f64, min_f64, max_f64},
      [KILN_I32] = {add_i32, mul_i32, min_i32, max_i32},
      [KILN_I64] = {add_i64, mul_i64, min_i64, max_i64},
  };
  for (int i = 0; i < KILN_COUNT_OF(combiners); i++) {
    if (combiners[i] == combiner && typed[dtype][i] != NULL) return typed[dtype][i];
  }
  return combiner == KILN_NO_OP ? overwrite : combine_any;
}

/* Owners */

/* Applies the updates whose places are the blocks from `begin` up to `end`. */
static void update_part(const scattering *job, int64_t begin, int64_t end, updater *update) {
  const kiln_picks *picks = &job->picks;
  move moves[2 * KILN_PICKS_IN_A_GROUP];
  int64_t count = 0;
  for (int64_t outer = begin / picks->addressed; outer * picks->addressed < end; outer++) {
    int64_t start = outer * picks->addressed;
    for (int64_t i = 0; i < picks->group_count; i++) {
      if (start + picks->groups[i].greatest < begin || start + picks->groups[i].least >= end) {
        continue;
      }
      int64_t last = kiln_smaller((i + 1) * KILN_PICKS_IN_A_GROUP, picks->count);
      for (int64_t pick = i * KILN_PICKS_IN_A_GROUP; pick < last; pick++) {
        int64_t to = start + picks->places[pick];
        moves[count] = (move){outer * picks->count + pick, to};
        count += (uint64_t)(to - begin) < (uint64_t)(end - begin);
      }
      if (count < KILN_PICKS_IN_A_GROUP) continue;
      update(job, moves, count);
      count = 0;
    }
  }
  update(job, moves, count);
}

static void widen_blocks(const scattering *job, int64_t begin, int64_t end) {
  for (int64_t i = begin * job->picks.slice; i < end * job->picks.slice; i++) {
    job->totals[i] = ((const float *)job->result->data)[i];
  }
}

static void narrow_blocks(const scattering *job, int64_t begin, int64_t end) {
  for (int64_t i = begin * job->picks.slice; i < end * job->picks.slice; i++) {
    ((float *)job->result->data)[i] = (float)job->totals[i];
  }
}

static void widen_picked(const scattering *job, const move *moves, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    widen_blocks(job, moves[i].to, moves[i].to + 1);
  }
}

static void narrow_picked(const scattering *job, const move *moves, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    narrow_blocks(job, moves[i].to, moves[i].to + 1);
  }
}

/* With few picks among many addressed blocks, only the picked ones are converted. */
static void add_long_sums(const scattering *job, int64_t begin, int64_t end) {
  if (job->picks.count < job->picks.addressed / 2) {
    update_part(job, begin, end, widen_picked);
    update_part(job, begin, end, add_to_totals);
    update_part(job, begin, end, narrow_picked);
  } else {
    widen_blocks(job, begin, end);
    update_part(job, begin, end, add_to_totals);
    narrow_blocks(job, begin, end);
  }
}

static void run_owners(void *context, int worker, int64_t first_owner, int64_t end_owner) {
  const scattering *job = context;
  const kiln_call *call = job->picks.call;
  int64_t block_count = job->picks.outer * job->picks.addressed;
  int64_t begin = block_count * first_owner / job->owner_count;
  int64_t end = block_count * end_owner / job->owner_count;
  if (job->result->data != call->operands[0].data) {
    memcpy(kiln_address(job->result, begin * job->picks.slice),
           kiln_address(&call->operands[0], begin * job->picks.slice),
           (end - begin) * job->picks.slice * kiln_dtype_bytes(job->result->dtype));
  }
  if (job->totals != NULL) {
    add_long_sums(job, begin, end);
  } else {
    update_part(job, begin, end,
                choose_updater(call->operation.attributes->combiner, job->result->dtype));
  }
}

/* Whether so many floats might be added to one element that rounding errors would pile up. */
static bool may_make_long_sums(const kiln_picks *picks) {
  return picks->call->operation.attributes->combiner == KILN_OP_ADD &&
         picks->picked->dtype == KILN_F32 && picks->count > MAX_UPDATES_IN_F32;
}

/* If each group of picks lies wholly above all those a few groups back, no place is picked often
   enough to need a wide total. */
static bool picks_repeat_seldom(const kiln_picks *picks) {
  enum { MAX_OVERLAPPING_GROUPS = MAX_UPDATES_IN_F32 / KILN_PICKS_IN_A_GROUP };
  int64_t greatest_before = -1;
  for (int64_t i = MAX_OVERLAPPING_GROUPS; i < picks->group_count; i++) {
    greatest_before =
        kiln_larger(greatest_before, picks->groups[i - MAX_OVERLAPPING_GROUPS].greatest);
    if (picks->groups[i].least <= greatest_before) return false;
  }
  return true;
}

/* For the picks, and then for the totals of long sums. */
size_t kiln_scatter_scratch(const kiln_call *call) {
  kiln_picks picks = kiln_describe_picks(call);
  int64_t total_count = may_make_long_sums(&picks) ? kiln_tensor_count(&call->operands[0]) : 0;
  return kiln_picks_bytes(&picks) + total_count * sizeof(double);
}

kiln_status *kiln_run_scatter(const kiln_call *call) {
  enum { COPIES_LIKE_AN_UPDATE = 8 };
  scattering job = {kiln_describe_picks(call), &call->results[0], &call->operands[1]};
  KILN_RETURN_IF_ERROR(kiln_resolve_picks(&job.picks));
  if (may_make_long_sums(&job.picks) && !picks_repeat_seldom(&job.picks)) {
    job.totals = (double *)((char *)call->scratch + kiln_picks_bytes(&job.picks));
  }
  int64_t work = kiln_tensor_count(job.updates);
  if (job.result->data != call->operands[0].data)
    work += kiln_tensor_count(job.result) / COPIES_LIKE_AN_UPDATE;
  job.owner_count =
      kiln_larger(kiln_smaller(call->threads.count, work / FEWEST_ELEMENTS_FOR_AN_OWNER), 1);
  kiln_parallel_for(call->threads, job.owner_count, 1, run_owners, &job);
  return NULL;
}
