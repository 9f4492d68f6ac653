/* How a dot or convolution is cut up. Either is a batch of products of [rows, depth] by
   [depth, columns]; a convolution's rows are its pixels, and its batch is its groups. */
#ifndef KILN_LOWER_TILING_H
#define KILN_LOWER_TILING_H

#include "lower/schedule.h"

enum { KILN_MAX_TILE_ROWS = 12, KILN_MAX_TILE_VECTORS = 8 };

typedef struct kiln_tiling {
  int batch_rank; /* A dot's leading axes along which the right operand varies. */
  const kiln_size *batch;
  const kiln_size *rows;
  const kiln_size *depth;
  const kiln_size *columns;

  /* The register tile: `height` rows of `width` columns, in vectors of `lanes`. */
  int height;
  int width;
  int lanes;
  int tail_height; /* A lower tile for the rows that are left over, or 0. */

  int panel_axis; /* The right operand's first axis of depth, where its panels are counted. */
  bool is_packed; /* The right operand is read as panels of `width` columns. */
  /* NULL if the right operand stays in cache, and tasks are rows. Otherwise the rows are cut into
 this many blocks, and a task is one panel for one block. */
  const kiln_size *blocks;
} kiln_tiling;

/* `tile_vectors` fixes the tile's width, unless it is 0. */
kiln_tiling kiln_choose_tiling(const kiln_node *node, const kiln_target *target,
                               int64_t tile_vectors);

/* A computed right operand as panels: [batch.., panels, depth.., width]. */
kiln_shape kiln_panel_shape(const kiln_value *right, const kiln_tiling *tiling);
kiln_storage kiln_panel_storage(kiln_module *module, const kiln_node *node,
                                const kiln_tiling *tiling);

/* The content of a constant right operand, under a cast that only widens it; else NULL. */
const kiln_tensor *kiln_weights_of(const kiln_node *node);

/* Whether neighbours along the last axis are likely to be neighbours in memory. */
bool kiln_has_adjacent_columns(const kiln_value *value);

#endif
