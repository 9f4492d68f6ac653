/* Places values in one arena as they are born and die, in constant time for each. It
   prefers the memory that was freed last, which is the likeliest to be in cache. */
#ifndef KILN_RUNTIME_MEMORY_ARENA_PLANNER_H
#define KILN_RUNTIME_MEMORY_ARENA_PLANNER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct kiln_arena_range {
  size_t offset;
  size_t bytes;
  bool is_free;
  struct kiln_arena_range *below, *above; /* Its neighbours in memory. */
  struct kiln_arena_range *older, *newer; /* Its neighbours among the free ranges. */
} kiln_arena_range;

/* Start one as `kiln_arena_planner planner = {ranges}`, with a range for each call of
 * kiln_take_range. */
typedef struct kiln_arena_planner {
  kiln_arena_range *unused;
  kiln_arena_range *top;
  kiln_arena_range *newest_free;
  size_t bytes; /* The length of the arena so far. */
} kiln_arena_planner;

/* The offset is a multiple of KILN_ALIGNMENT, and holds until the range is given back. */
kiln_arena_range *kiln_take_range(kiln_arena_planner *planner, size_t bytes);
void kiln_free_range(kiln_arena_planner *planner, kiln_arena_range *range);

#endif
