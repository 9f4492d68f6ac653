#include "runtime/memory/arena_planner.h"

#include "base/integer.h"
#include "base/tensor/buffer.h"

enum { MAX_SPANS_TRIED = 64 };

static void mark_free(kiln_packer *packer, kiln_arena_range *span) {
  span->is_free = true;
  span->older = packer->newest_free;
  span->newer = NULL;
  if (span->older != NULL) span->older->newer = span;
  packer->newest_free = span;
}

static void mark_used(kiln_packer *packer, kiln_arena_range *span) {
  span->is_free = false;
  if (span->older != NULL) span->older->newer = span->newer;
  *(span->newer != NULL ? &span->newer->older : &packer->newest_free) = span->older;
}

/* Makes `upper` the neighbour above `lower`. NULL stands for either end of the range. */
static void adjoin(kiln_packer *packer, kiln_arena_range *lower, kiln_arena_range *upper) {
  if (lower != NULL) lower->above = upper;
  *(upper != NULL ? &upper->below : &packer->top) = lower;
}

static kiln_arena_range *find_free(const kiln_packer *packer, size_t bytes) {
  kiln_arena_range *span = packer->newest_free;
  for (int tried = 0; span != NULL && tried < MAX_SPANS_TRIED; tried++) {
    if (span->bytes >= bytes) return span;
    span = span->older;
  }
  return NULL;
}

/* Takes the bottom of a larger free span. */
static kiln_arena_range *split(kiln_packer *packer, kiln_arena_range *hole, size_t bytes) {
  kiln_arena_range *span = packer->unused++;
  *span = (kiln_arena_range){hole->offset, bytes};
  adjoin(packer, hole->below, span);
  adjoin(packer, span, hole);
  hole->offset += bytes;
  hole->bytes -= bytes;
  return span;
}

static kiln_arena_range *grow(kiln_packer *packer, size_t bytes) {
  kiln_arena_range *span = packer->top;
  if (span != NULL && span->is_free) {
    mark_used(packer, span);
  } else {
    span = packer->unused++;
    *span = (kiln_arena_range){packer->bytes};
    adjoin(packer, packer->top, span);
    adjoin(packer, span, NULL);
  }
  span->bytes = kiln_larger((int64_t)span->bytes, (int64_t)bytes);
  packer->bytes = span->offset + span->bytes;
  return span;
}

kiln_arena_range *kiln_packer_take(kiln_packer *packer, size_t bytes) {
  bytes = kiln_round_up(kiln_larger((int64_t)bytes, 1), KILN_ALIGNMENT);
  kiln_arena_range *hole = find_free(packer, bytes);
  if (hole == NULL) return grow(packer, bytes);
  if (hole->bytes > bytes) return split(packer, hole, bytes);
  mark_used(packer, hole);
  return hole;
}

static void absorb_above(kiln_packer *packer, kiln_arena_range *span) {
  span->bytes += span->above->bytes;
  adjoin(packer, span, span->above->above);
}

void kiln_packer_give(kiln_packer *packer, kiln_arena_range *span) {
  if (span->above != NULL && span->above->is_free) {
    mark_used(packer, span->above);
    absorb_above(packer, span);
  }
  if (span->below != NULL && span->below->is_free) {
    span = span->below;
    mark_used(packer, span);
    absorb_above(packer, span);
  }
  mark_free(packer, span);
}
