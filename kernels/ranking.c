/* Elements are admitted to a list, which is sorted and cut whenever it has at least twice as many
   as are kept. From then on only those that beat the last one are admitted, so most of a long line
   costs one comparison. */
#include "kernels/ranking.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/integer.h"

#define SIGN_BIT ((uint64_t)1 << 63)

enum {
  BATCH = 16, /* Elements that are looked at together. */
  /* Insertion beats a radix sort on a list this short, or if it keeps so few. */
  MAX_INSERTED = 48,
  MAX_KEPT_BY_INSERTION = 16,
  FEWEST_CUT_BY_RADIX = 512,
  /* Up to this many comparisons, making them all is quicker than mispredicting a few. */
  MAX_BLIND_COMPARISONS = 512,
  /* A line with this many elements for each one that is kept is worth a pass to find a limit. */
  SCOUTED_PER_KEPT = 32,
  MAX_LEADERS = 1024,
  DIGIT_VALUES = 1 << CHAR_BIT,
};

typedef struct shortlist {
  kiln_ranked *entries;
  kiln_ranked *spare;
  int64_t count;
  bool admits_all;
  uint64_t limit; /* Otherwise a key must be less than this. */
} shortlist;

/* Sorting. Both ways are stable. */

static void sort_by_insertion(kiln_ranked *entries, int64_t count, int64_t kept) {
  for (int64_t i = 1; i < count; i++) {
    kiln_ranked moved = entries[i];
    if (i >= kept && moved.key >= entries[kept - 1].key) continue;
    int64_t place = kiln_smaller(i, kept - 1);
    for (; place > 0 && moved.key < entries[place - 1].key; place--) {
      entries[place] = entries[place - 1];
    }
    entries[place] = moved;
  }
}

static void sort_by_digit(const kiln_ranked *from, kiln_ranked *to, int64_t count, int shift) {
  int64_t places[DIGIT_VALUES] = {0};
  for (int64_t i = 0; i < count; i++) {
    places[(uint8_t)(from[i].key >> shift)]++;
  }
  for (int64_t digit = 0, start = 0; digit < DIGIT_VALUES; digit++) {
    int64_t length = places[digit];
    places[digit] = start;
    start += length;
  }
  for (int64_t i = 0; i < count; i++) {
    to[places[(uint8_t)(from[i].key >> shift)]++] = from[i];
  }
}

/* A byte in which all keys agree needs no pass. */
static void sort_by_radix(kiln_ranked *entries, kiln_ranked *spare, int64_t count) {
  uint64_t varying = 0;
  for (int64_t i = 1; i < count; i++) {
    varying |= entries[i].key ^ entries[0].key;
  }
  kiln_ranked *sorted = entries;
  for (int shift = 0; varying != 0; shift += CHAR_BIT, varying >>= CHAR_BIT) {
    if ((uint8_t)varying == 0) continue;
    kiln_ranked *next = sorted == entries ? spare : entries;
    sort_by_digit(sorted, next, count, shift);
    sorted = next;
  }
  if (sorted != entries) memcpy(entries, sorted, count * sizeof *entries);
}

static void sort_and_cut(shortlist *list, int64_t kept) {
  if (list->count <= MAX_INSERTED || kept <= MAX_KEPT_BY_INSERTION) {
    sort_by_insertion(list->entries, list->count, kept);
  } else {
    sort_by_radix(list->entries, list->spare, list->count);
  }
  list->count = kiln_smaller(list->count, kept);
}

/* Keys. A float's magnitude, negated for a negative one, orders as the float does and makes -0
   equal to 0. Flipping the top bit then gives the same order unsigned. The negation uses a mask,
   because a branch on random signs would be mispredicted. */

static inline uint32_t key_of_float(const kiln_ranking *ranking, float element) {
  int32_t bits;
  memcpy(&bits, &element, sizeof bits);
  uint32_t negates = -(uint32_t)((bits < 0) != ranking->is_descending);
  uint32_t key = (((bits & INT32_MAX) ^ negates) - negates) ^ (uint32_t)INT32_MIN;
  uint32_t nan_key = ranking->is_nan_first ? 0 : UINT32_MAX;
  return isnan(element) ? nan_key : key;
}

static uint64_t key_of_scalar(const kiln_ranking *ranking, kiln_scalar element, bool is_float,
                              bool is_signed) {
  uint64_t key = (uint64_t)element.integer ^ (is_signed ? SIGN_BIT : 0);
  if (is_float) {
    if (isnan(element.real)) return ranking->is_nan_first ? 0 : UINT64_MAX;
    uint64_t negates = -(uint64_t)(element.integer < 0);
    key = (((key & ~SIGN_BIT) ^ negates) - negates) ^ SIGN_BIT;
  }
  return ranking->is_descending ? ~key : key;
}

/* Admission */

/* The entry is written in any case, as a branch would often be mispredicted. */
static inline void offer(shortlist *list, uint64_t key, int64_t position) {
  list->entries[list->count] = (kiln_ranked){key, position};
  list->count += list->admits_all | (key < list->limit);
}

/* A radix sort has a fixed cost, which only a long list repays. */
static inline int64_t count_to_cut_at(int64_t kept) {
  return kept <= MAX_KEPT_BY_INSERTION ? 2 * kept : kiln_larger(2 * kept, FEWEST_CUT_BY_RADIX);
}

/* Returns whether there is a new limit. */
static inline bool make_room(shortlist *list, int64_t kept) {
  if (list->count < (list->admits_all ? 2 * kept : count_to_cut_at(kept))) return false;
  sort_and_cut(list, kept);
  list->admits_all = false;
  list->limit = list->entries[kept - 1].key;
  return true;
}

/* Whether no element of a batch can come before `last`. NaN might. */
static inline bool all_lose(const float *elements, float last, bool is_descending) {
  float sign = is_descending ? 1 : -1;
  int losers = 0;
  for (int i = 0; i < BATCH; i++) {
    losers += sign * elements[i] <= sign * last;
  }
  return losers == BATCH;
}

static inline void keep_leaders(float *restrict leaders, const float *restrict elements,
                                float sign) {
  for (int i = 0; i < BATCH; i++) {
    leaders[i] = sign * elements[i] > sign * leaders[i] ? elements[i] : leaders[i];
  }
}

/* A limit that tightens only as the list is cut lets many losers in first. So a long line is folded
   into rows, and the leaders of its columns are ranked: the line has at least `kept` elements that
   are as good as the last of them. Returns a number that all of those beat, or NaN for none. */
static float scout(const kiln_ranking *ranking, const kiln_span *line, shortlist *list) {
  int64_t width = kiln_round_up(2 * ranking->kept, BATCH);
  if (ranking->kept <= MAX_KEPT_BY_INSERTION || width > MAX_LEADERS || line->stride != 1 ||
      line->count < SCOUTED_PER_KEPT * ranking->kept) {
    return NAN;
  }
  const float *elements = (const float *)line->data;
  float sign = ranking->is_descending ? 1 : -1;
  float leaders[MAX_LEADERS];
  memcpy(leaders, elements, width * sizeof(float));
  for (int64_t row = width; row + width <= line->count; row += width) {
    for (int64_t i = 0; i < width; i += BATCH) {
      keep_leaders(leaders + i, elements + row + i, sign);
    }
  }
  kiln_span columns = {KILN_F32, (char *)leaders, 1, width};
  kiln_rank_line(ranking, &columns, list->entries, list->spare);
  kiln_ranked last = list->entries[ranking->kept - 1];
  float good_enough = leaders[last.position];
  if (!isfinite(good_enough)) return NAN;
  list->admits_all = false;
  list->limit = last.key + 1;
  /* The margin is never a denormal number, which the caller's mode may treat as zero. */
  return good_enough - sign * fmaxf(fabsf(good_enough) * FLT_EPSILON, FLT_MIN);
}

static shortlist admit_floats(kiln_ranking ranking, kiln_span line, shortlist list) {
  const float *elements = (const float *)line.data;
  float last = NAN;
  if (ranking.bound != NULL) {
    last = *ranking.bound;
    list.admits_all = false;
    list.limit = key_of_float(&ranking, last);
  } else {
    last = scout(&ranking, &line, &list);
  }
  for (int64_t first = 0; first < line.count; first += BATCH) {
    bool is_whole_batch = line.stride == 1 && first + BATCH <= line.count;
    if (is_whole_batch && all_lose(elements + first, last, ranking.is_descending)) continue;
    if (make_room(&list, ranking.kept)) {
      last = elements[list.entries[ranking.kept - 1].position * line.stride];
    }
    for (int64_t i = first; i < kiln_smaller(first + BATCH, line.count); i++) {
      offer(&list, key_of_float(&ranking, elements[i * line.stride]), i);
    }
  }
  return list;
}

static shortlist admit_scalars(kiln_ranking ranking, kiln_span line, shortlist list) {
  bool is_float = kiln_dtype_is(line.dtype, KILN_KIND_FLOAT);
  bool is_signed = kiln_dtype_is(line.dtype, KILN_KIND_SIGNED);
  int64_t step = line.stride * (int64_t)kiln_dtype_bytes(line.dtype);
  for (int64_t first = 0; first < line.count; first += BATCH) {
    kiln_span batch = {line.dtype, line.data + first * step, line.stride,
                       kiln_smaller(BATCH, line.count - first)};
    kiln_scalar elements[BATCH];
    kiln_span_load(&batch, elements);
    make_room(&list, ranking.kept);
    for (int64_t i = 0; i < batch.count; i++) {
      offer(&list, key_of_scalar(&ranking, elements[i], is_float, is_signed), first + i);
    }
  }
  return list;
}

/* Each element sinks through all of the kept places, with its position under its key. */
static int64_t rank_short_line(const kiln_ranking *ranking, const kiln_span *line,
                               kiln_ranked *entries) {
  enum { POSITION_BITS = 32 };
  int64_t kept = kiln_smaller(ranking->kept, line->count);
  for (int64_t place = 0; place < kept; place++) {
    entries[place].key = UINT64_MAX;
  }
  for (int64_t i = 0; i < line->count; i++) {
    float element = ((const float *)line->data)[i * line->stride];
    uint64_t sinking = (uint64_t)key_of_float(ranking, element) << POSITION_BITS | i;
    for (int64_t place = 0; place < kept; place++) {
      uint64_t held = entries[place].key;
      entries[place].key = sinking < held ? sinking : held;
      sinking = sinking < held ? held : sinking;
    }
  }
  for (int64_t place = 0; place < kept; place++) {
    uint64_t both = entries[place].key;
    entries[place] = (kiln_ranked){both >> POSITION_BITS, (uint32_t)both};
  }
  return kept;
}

int64_t kiln_ranking_room(int64_t length, int64_t kept) {
  return kiln_smaller(length, count_to_cut_at(kept) + BATCH);
}

int64_t kiln_rank_line(const kiln_ranking *ranking, const kiln_span *line, kiln_ranked *entries,
                       kiln_ranked *spare) {
  if (line->dtype == KILN_F32 && ranking->bound == NULL &&
      line->count * ranking->kept <= MAX_BLIND_COMPARISONS) {
    return rank_short_line(ranking, line, entries);
  }
  shortlist list = {entries, spare, .admits_all = true};
  list = line->dtype == KILN_F32 ? admit_floats(*ranking, *line, list)
                                 : admit_scalars(*ranking, *line, list);
  sort_and_cut(&list, ranking->kept);
  return list.count;
}
