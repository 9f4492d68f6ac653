#include "base/threads/shares.h"

enum { HALF_WORD_BITS = 32 };

static uint64_t from_to(int64_t first, int64_t end) {
  return (uint64_t)end << HALF_WORD_BITS | (uint64_t)first;
}

static int64_t first_of(uint64_t ranges) {
  return (uint32_t)ranges;
}

static int64_t end_of(uint64_t ranges) {
  return (int64_t)(ranges >> HALF_WORD_BITS);
}

void kiln_deal_shares(const kiln_job *job, kiln_share *shares) {
  int64_t first = 0;
  for (int thread = 0; thread < job->threads.count; thread++) {
    int64_t end = kiln_share_start(job, thread + 1);
    atomic_store_explicit(&shares[thread].ranges, from_to(first, end), memory_order_relaxed);
    first = end;
  }
}

static int64_t take_first(kiln_share *own) {
  uint64_t left = atomic_load_explicit(&own->ranges, memory_order_relaxed);
  while (first_of(left) < end_of(left)) {
    uint64_t rest = from_to(first_of(left) + 1, end_of(left));
    if (atomic_compare_exchange_weak(&own->ranges, &left, rest)) return first_of(left);
  }
  return KILN_NO_RANGE;
}

/* Returns the first range of the half. The rest of it becomes `own`, which was empty. */
static int64_t take_second_half(kiln_share *other, kiln_share *own) {
  uint64_t left = atomic_load_explicit(&other->ranges, memory_order_relaxed);
  while (first_of(left) < end_of(left)) {
    int64_t middle = (first_of(left) + end_of(left)) / 2;
    if (!atomic_compare_exchange_weak(&other->ranges, &left, from_to(first_of(left), middle))) {
      continue;
    }
    atomic_store_explicit(&own->ranges, from_to(middle + 1, end_of(left)), memory_order_relaxed);
    return middle;
  }
  return KILN_NO_RANGE;
}

int64_t kiln_take_next_range(const kiln_job *job, kiln_share *shares, int thread) {
  int64_t range = take_first(&shares[thread]);
  for (int i = 1; range == KILN_NO_RANGE && i < job->threads.count; i++) {
    range = take_second_half(&shares[(thread + i) % job->threads.count], &shares[thread]);
  }
  return range;
}
