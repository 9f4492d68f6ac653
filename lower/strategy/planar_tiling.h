/* The tile of a planar window: some vectors of one row, for some of the result channels that read
   the same input. */
#ifndef KILN_LOWER_STRATEGY_PLANAR_TILING_H
#define KILN_LOWER_STRATEGY_PLANAR_TILING_H

#include "base/system/target.h"
#include "ops/size/size.h"

enum {
  KILN_MAX_PLANAR_VECTORS = 4,
  KILN_MAX_PLANAR_CHANNELS = 8,
  /* Up to this stride, a tap loads all that its lanes span and thins it out. Beyond, it gathers. */
  KILN_MAX_THINNED_STRIDE = 4,
};

/* What a tile is chosen from. */
typedef struct kiln_planar_rows {
  const kiln_size *width; /* Of the result. */
  int64_t stride;
  int64_t channels; /* Of the result, that read the same input. */
  int64_t terms;    /* Of one result. */
  kiln_dtype dtype;
} kiln_planar_rows;

typedef struct kiln_planar_tiling {
  int lanes;
  int vectors;
  int channels;
  int edge_vectors;  /* A tile at either end of a row is computed in parts of this many. */
  int stretch_tiles; /* A stretch of this many tiles is finished in all channels before the next. */
  bool saves_inputs; /* Each tap's vectors for a stretch are loaded once, and kept on the stack. */
  double term_cycles; /* For one vector of totals. */
} kiln_planar_tiling;

kiln_planar_tiling kiln_choose_planar_tiling(const kiln_planar_rows *rows,
                                             const kiln_target *target);

#endif
