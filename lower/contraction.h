/* What the parts of the contraction template share: contraction.c walks over the tiles and
   finishes their results, and tile.c or blocks.c sums one of them. */
#ifndef KILN_LOWER_CONTRACTION_H
#define KILN_LOWER_CONTRACTION_H

#include "lower/emitter.h"

enum { KILN_MAX_TILE_SUMS = KILN_MAX_TILE_ROWS * KILN_MAX_TILE_VECTORS };

typedef struct kiln_contraction {
  kiln_emitter *emitter;
  const kiln_node *node;
  const kiln_tiling *tiling;
  kiln_dtype dtype; /* Of the sums. */
  kiln_shape shape; /* Of the result. */
  kiln_shape steps; /* The depth: a convolution's taps, then the steps that take the channels. */
  const kiln_size *rows;
  const kiln_size *columns;
  const kiln_size *panel_count;
  kiln_instruction *tile_buffer;

  /* The panel in hand. */
  const kiln_size *batch;
  const kiln_size *panel;
  const kiln_size *first_row;
  const kiln_size *end_row;

  /* The tile in hand. */
  int height;
  kiln_index row_indices[KILN_MAX_TILE_ROWS];
  kiln_index step_index;
  bool prefetches_own_panel;
  const kiln_size *prefetch_start; /* Otherwise its share of the next panel, or NULL. */
  const kiln_size *prefetch_step;
  kiln_instruction *sums[KILN_MAX_TILE_SUMS];
} kiln_contraction;

static inline int kiln_tile_vectors(const kiln_contraction *state) {
  return state->tiling->width / state->tiling->lanes;
}

static inline const kiln_size *kiln_first_column(const kiln_contraction *state) {
  return kiln_size_times(state->panel, state->tiling->width);
}

static inline kiln_carried kiln_tile_sums(kiln_contraction *state) {
  return (kiln_carried){state->sums, state->height * kiln_tile_vectors(state)};
}

void kiln_clear_sums(const kiln_contraction *state, kiln_carried sums, kiln_dtype dtype);

/* The position of the panel in hand among those of all matrices. */
const kiln_size *kiln_panel_number(const kiln_contraction *state);

int64_t kiln_step_bytes(const kiln_contraction *state);

/* Of one panel. Without stripes, that is all of its steps. */
const kiln_size *kiln_steps_in_stripe(const kiln_contraction *state);

/* How many steps lie in memory before this one of the panel in hand. */
const kiln_size *kiln_step_place(const kiln_contraction *state, const kiln_size *step);

/* One vector of a step, in a part of the panels. `offset` is the step's, in lanes. */
kiln_instruction *kiln_panel_vector(const kiln_contraction *state, kiln_panel_part part,
                                    const kiln_size *offset, int vector);

/* The left operand for a row of the tile, at `depth` along its last axis, as a scalar if that is
   uniform. */
kiln_instruction *kiln_left_element(const kiln_contraction *state, int row, const kiln_size *depth);

/* The 32 bits at `position` along the depth, in every lane. `left` has the left operand's shape. */
kiln_instruction *kiln_left_lane(const kiln_contraction *state, const kiln_value *left, int row,
                                 const kiln_size *position);

void kiln_prefetch_step(const kiln_contraction *state, int unrolled_step);

/* Each adds the whole depth to the tile's sums: from panels and lists, from blocks of codes, or
   from the floats that kiln_widen_panel has made of those. */
void kiln_sum_tile(kiln_contraction *state);
void kiln_sum_blocks(kiln_contraction *state);
void kiln_sum_widened(kiln_contraction *state);

void kiln_widen_panel(kiln_contraction *state);

#endif
