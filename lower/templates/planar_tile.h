/* What the two parts of the planar template share. planar.c walks over the tiles and finishes their
   results, and planar_tile.c folds the windows of one tile. */
#ifndef KILN_LOWER_TEMPLATES_PLANAR_TILE_H
#define KILN_LOWER_TEMPLATES_PLANAR_TILE_H

#include "lower/emit/emitter.h"
#include "lower/math/accumulator.h"
#include "lower/strategy/planar_tiling.h"

enum { KILN_PLANE_AXIS = 1, KILN_FIRST_PLANAR_AXIS = 2 };

/* A stage's data. Each group has `inputs` channels of the operand. */
typedef struct kiln_planar_plan {
  const kiln_size *groups;
  int64_t inputs;
  kiln_planar_rows rows;
  kiln_planar_tiling tiling;
} kiln_planar_plan;

typedef struct kiln_planar_tile {
  kiln_emitter *emitter;
  const kiln_node *node;
  const kiln_planar_plan *plan;
  kiln_accumulator accumulator;
  kiln_instruction *totals; /* On the stack: [channels, width]. */
  kiln_instruction *saved;  /* Likewise, if inputs are saved: [tiles of a stretch, terms, width]. */
  const kiln_size *row_length;
  const kiln_size *group;
  const kiln_size *place_in_stretch;
  kiln_index result; /* Of its first result. */
} kiln_planar_tile;

static inline int kiln_planar_width(const kiln_planar_plan *plan) {
  return plan->tiling.vectors * plan->tiling.lanes;
}

static inline bool kiln_has_filter(const kiln_node *planar_window) {
  return planar_window->operands.count > 1;
}

/* How many of the tile's results lie inside their row. */
const kiln_size *kiln_planar_length(const kiln_planar_tile *tile);

void kiln_save_planar_inputs(const kiln_planar_tile *tile);

/* Leaves the results in `totals`, so that the epilogue is emitted once. */
void kiln_fold_planar_tile(const kiln_planar_tile *tile);

#endif
