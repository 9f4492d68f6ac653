/* Where the indices of a gather or a scatter point. A gather's data is [outer, addressed, slice],
   and its result is [outer, picks, slice]. A scatter has its updates in the result's place. */
#ifndef KILN_KERNELS_PICKS_H
#define KILN_KERNELS_PICKS_H

#include "kernels/kernels.h"

enum { KILN_PICKS_IN_A_GROUP = 256 };

typedef struct kiln_pick_group {
  int64_t least; /* No place of the group is outside these two. */
  int64_t greatest;
  int64_t bad_axis; /* The axis that `bad_index` is out of range for, or -1. */
  int64_t bad_index;
} kiln_pick_group;

typedef struct kiln_picks {
  const kiln_call *call;
  const kiln_tensor *picked;
  int64_t outer;
  int64_t addressed;
  int64_t slice;
  int64_t count;
  int64_t group_count;
  int64_t *places; /* Of each pick, among the addressed. */
  kiln_pick_group *groups;
} kiln_picks;

/* Gives the sizes, but no places yet. */
kiln_picks kiln_describe_picks(const kiln_call *call);

/* How much of the call's scratch the places and groups take, from its start. */
size_t kiln_picks_bytes(const kiln_picks *picks);

/* Fails if an index is out of range. */
kiln_status *kiln_resolve_picks(kiln_picks *picks);

#endif
