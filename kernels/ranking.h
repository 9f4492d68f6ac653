/* Finds the first few elements of a line in some order, in time that is linear in the line. */
#ifndef KILN_KERNELS_RANKING_H
#define KILN_KERNELS_RANKING_H

#include "kernels/span.h"

/* Equal elements stay in the line's order, and the two zeros are equal. */
typedef struct kiln_ranking {
  bool is_descending;
  bool is_nan_first;
  int64_t kept;       /* At least 1. */
  const float *bound; /* For f32, or NULL: only elements that come before this one are ranked. */
} kiln_ranking;

typedef struct kiln_ranked {
  uint64_t key; /* Keys ascend in the ranking's order. */
  int64_t position;
} kiln_ranked;

/* How many entries it takes to rank a line of `length`. */
int64_t kiln_ranking_room(int64_t length, int64_t kept);

/* Puts the first elements of `line`, which may have any length, into `entries`, and returns their
   number. Both arrays have that much room. */
int64_t kiln_rank_line(const kiln_ranking *ranking, const kiln_span *line, kiln_ranked *entries,
                       kiln_ranked *spare);

#endif
