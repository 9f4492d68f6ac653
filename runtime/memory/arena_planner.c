#include "runtime/memory/arena_planner.h"

#include "base/integer.h"
#include "base/tensor/buffer.h"

enum { MAX_SPANS_TRIED = 64 };

static void mark_free(kiln_arena_planner *planner, kiln_arena_range *range) {
  range->is_free = true;
  range->older = planner->newest_free;
  range->newer = NULL;
  if (range->older != NULL) range->older->newer = range;
  planner->newest_free = range;
}

static void mark_used(kiln_arena_planner *planner, kiln_arena_range *range) {
  range->is_free = false;
  if (range->older != NULL) range->older->newer = range->newer;
  *(range->newer != NULL ? &range->newer->older : &planner->newest_free) = range->older;
}

/* Makes `upper` the neighbour above `lower`. NULL stands for either end of the arena. */
static void adjoin(kiln_arena_planner *planner, kiln_arena_range *lower, kiln_arena_range *upper) {
  if (lower != NULL) lower->above = upper;
  *(upper != NULL ? &upper->below : &planner->top) = lower;
}

static kiln_arena_range *find_free(const kiln_arena_planner *planner, size_t bytes) {
  kiln_arena_range *range = planner->newest_free;
  for (int tried = 0; range != NULL && tried < MAX_SPANS_TRIED; tried++) {
    if (range->bytes >= bytes) return range;
    range = range->older;
  }
  return NULL;
}

/* Takes the bottom of a larger free range. */
static kiln_arena_range *split(kiln_arena_planner *planner, kiln_arena_range *hole, size_t bytes) {
  kiln_arena_range *range = planner->unused++;
  *range = (kiln_arena_range){hole->offset, bytes};
  adjoin(planner, hole->below, range);
  adjoin(planner, range, hole);
  hole->offset += bytes;
  hole->bytes -= bytes;
  return range;
}

static kiln_arena_range *grow(kiln_arena_planner *planner, size_t bytes) {
  kiln_arena_range *range = planner->top;
  if (range != NULL && range->is_free) {
    mark_used(planner, range);
  } else {
    range = planner->unused++;
    *range = (kiln_arena_range){planner->bytes};
    adjoin(planner, planner->top, range);
    adjoin(planner, range, NULL);
  }
  range->bytes = kiln_larger((int64_t)range->bytes, (int64_t)bytes);
  planner->bytes = range->offset + range->bytes;
  return range;
}

kiln_arena_range *kiln_take_range(kiln_arena_planner *planner, size_t bytes) {
  bytes = kiln_round_up(kiln_larger((int64_t)bytes, 1), KILN_ALIGNMENT);
  kiln_arena_range *hole = find_free(planner, bytes);
  if (hole == NULL) return grow(planner, bytes);
  if (hole->bytes > bytes) return split(planner, hole, bytes);
  mark_used(planner, hole);
  return hole;
}

static void absorb_above(kiln_arena_planner *planner, kiln_arena_range *range) {
  range->bytes += range->above->bytes;
  adjoin(planner, range, range->above->above);
}

void kiln_free_range(kiln_arena_planner *planner, kiln_arena_range *range) {
  if (range->above != NULL && range->above->is_free) {
    mark_used(planner, range->above);
    absorb_above(planner, range);
  }
  if (range->below != NULL && range->below->is_free) {
    range = range->below;
    mark_used(planner, range);
    absorb_above(planner, range);
  }
  mark_free(planner, range);
}
