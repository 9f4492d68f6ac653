/* What the parts of the contraction template share. contraction.c walks over the tiles and finishes
   their results, a microkernel sums one of them, and panel_access.c finds the weights. */
#ifndef KILN_LOWER_CONTRACTION_CONTRACTION_H
#define KILN_LOWER_CONTRACTION_CONTRACTION_H

#include "lower/emit/nest.h"
#include "lower/strategy/panel_buffers.h"

enum { KILN_MAX_TILE_SUMS = KILN_MAX_TILE_ROWS * KILN_MAX_TILE_VECTORS };

/* A stage's data. */
typedef struct kiln_contraction_data {
  const kiln_contraction_plan *plan;
  int panels[KILN_PANEL_PARTS]; /* The buffers with its right operand, if that is packed. */
  int band_totals;              /* A buffer, if the depth is blocked. */
} kiln_contraction_data;

/* A part of a long depth. */
typedef struct kiln_depth_chunk {
  int axis;         /* The axis of the depth that is cut, or -1 if the depth is summed whole. */
  int64_t length;   /* Along that axis. */
  kiln_index index; /* Positions on the axes before it, then the chunk's number on it. */
  const kiln_size *count;
  kiln_counted_loop loop;
  kiln_instruction *totals; /* The sums of the chunks so far, for `total_rows` rows. */
  int64_t total_rows;
} kiln_depth_chunk;

/* Neighbouring rows of a panel. */
typedef struct kiln_panel_span {
  const kiln_size *first;
  const kiln_size *count;
  const kiln_size *most; /* The count of the longest such span. */
} kiln_panel_span;

typedef struct kiln_contraction {
  kiln_emitter *emitter;
  const kiln_node *node;
  const kiln_contraction_plan *plan;
  const kiln_tiling *tiling; /* The plan's. */
  const int *panels;         /* Buffers, by kiln_panel_part. */
  kiln_dtype dtype;          /* Of the sums. */
  kiln_shape shape;          /* Of the result. */
  kiln_shape depth;          /* In panel rows: a convolution's taps, and then its channels. */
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
  const kiln_size *tile_row;
  int height;
  kiln_index row_indices[KILN_MAX_TILE_ROWS];
  const kiln_size *tile_start; /* In the tile buffer. */
  kiln_depth_chunk chunk;
  kiln_index depth_index;
  bool prefetches_own_panel;
  const kiln_size *prefetch_start;  /* Otherwise its share of the next span, or NULL. */
  const kiln_size *prefetch_stride; /* The bytes of that share for each panel row. */
  kiln_instruction *sums[KILN_MAX_TILE_SUMS];
} kiln_contraction;

static inline int kiln_tile_vectors(const kiln_contraction *state) {
  return state->tiling->width / state->tiling->lanes;
}

static inline const kiln_size *kiln_first_column(const kiln_contraction *state) {
  return kiln_size_times(state->panel, state->tiling->width);
}

static inline kiln_loop_values kiln_tile_sums(kiln_contraction *state) {
  return (kiln_loop_values){state->sums, state->height * kiln_tile_vectors(state)};
}

void kiln_emit_contraction(kiln_emitter *emitter, const kiln_nest *nest);

/* panel_access.c */

kiln_instruction *kiln_part_buffer(const kiln_contraction *state, kiln_panel_part part);

/* What a lane of the part is loaded as. */
kiln_dtype kiln_part_dtype(const kiln_contraction *state, kiln_panel_part part);

/* The position of the panel in hand among those of all matrices. */
const kiln_size *kiln_panel_number(const kiln_contraction *state);

/* How many rows a panel has, and which of them is in hand. */
const kiln_size *kiln_panel_row_count(const kiln_contraction *state);
const kiln_size *kiln_panel_row_position(const kiln_contraction *state);

/* How many panel rows lie in memory before this one of the panel in hand. */
const kiln_size *kiln_panel_row_place(const kiln_contraction *state, const kiln_size *panel_row);

const kiln_size *kiln_column_in_tile(const kiln_contraction *state, int vector);

/* One vector of a panel row, in a part of the panels. `offset` is the panel row's, in lanes. */
kiln_instruction *kiln_panel_vector(const kiln_contraction *state, kiln_panel_part part,
                                    const kiln_size *offset, int vector);

bool kiln_streams_weights(const kiln_contraction *state);

/* Each decides what a tile prefetches: one of several that share a panel, or a panel's only one. */
void kiln_plan_prefetch(kiln_contraction *state, const kiln_size *tile,
                        const kiln_size *tile_count);
void kiln_plan_lone_prefetch(kiln_contraction *state);

/* For the panel row in hand, which has this place in a trip of the unrolled loop. */
void kiln_prefetch_weights(const kiln_contraction *state, int place_in_trip);

/* long_depth.c */

/* Between these, the sums of one chunk of `depth` go to the tile buffer. Afterwards it holds those
   of all chunks; or, if the depth is blocked, the one chunk has gone to the band's totals. */
void kiln_open_tile_chunks(kiln_contraction *state, const kiln_shape *depth);
void kiln_close_tile_chunks(kiln_contraction *state);

/* For a blocked depth: the loop over its chunks, and the memory for their totals. After the loop,
   kiln_fetch_band_totals moves a tile's totals to the tile buffer. */
void kiln_open_band_chunks(kiln_contraction *state);
void kiln_close_band_chunks(kiln_contraction *state);
kiln_storage kiln_band_totals_storage(kiln_size_pool *pool, const kiln_tiling *tiling);
void kiln_fetch_band_totals(const kiln_contraction *state, const kiln_size *row,
                            const kiln_size *row_count);

/* What the band's tiles read in turn: the chunk in hand if the depth is blocked, or the panel. */
kiln_panel_span kiln_shared_span(const kiln_contraction *state);

/* A loop over the chunk's part of an axis, `unroll` rows in a trip. It carries the tile's sums. */
kiln_counted_loop kiln_open_depth_loop(kiln_contraction *state, int axis, const kiln_size *extent,
                                       int unroll);

/* The microkernels: microkernel.c and block_quantized.c */

void kiln_clear_sums(const kiln_contraction *state, kiln_loop_values sums, kiln_dtype dtype);

/* The left operand for a row of the tile, at `depth` along its last axis, as a scalar if that is
   uniform. */
kiln_instruction *kiln_left_element(const kiln_contraction *state, int row, const kiln_size *depth);

/* The 32 bits at `position` along the depth, in every lane. `left` has the left operand's shape. */
kiln_instruction *kiln_left_lane(const kiln_contraction *state, const kiln_value *left, int row,
                                 const kiln_size *position);

/* Moves the tile's sums from registers to the tile buffer. */
void kiln_store_sums(const kiln_contraction *state);

/* Each sums the whole depth into the tile buffer: from panels and lists, from blocks of codes, or
   from the floats that kiln_widen_panel has made of those. */
void kiln_sum_tile(kiln_contraction *state);
void kiln_sum_blocks(kiln_contraction *state);
void kiln_sum_widened(kiln_contraction *state);

void kiln_widen_panel(kiln_contraction *state);

#endif
