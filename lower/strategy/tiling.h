/* How a dot or convolution is cut up. Either is a batch of products of [rows, depth] by
   [depth, columns]; a convolution's rows are its pixels, and its batch is its groups. */
#ifndef KILN_LOWER_STRATEGY_TILING_H
#define KILN_LOWER_STRATEGY_TILING_H

#include "base/flags/choices.h"
#include "lower/ir/schedule.h"

enum { KILN_MAX_TILE_ROWS = 12, KILN_MAX_TILE_VECTORS = 8 };

typedef enum kiln_product {
  KILN_PRODUCT_ELEMENTS,
  KILN_PRODUCT_BYTES, /* u8 by i8, four to a lane. */
  KILN_PRODUCT_WORDS, /* i16 by i8 or i16, two to a lane. */
  /* The right operand is the codes of a dequantize_blocks, a word of them to a lane. */
  KILN_PRODUCT_FLOAT_BLOCKS,
  KILN_PRODUCT_BYTE_BLOCKS,
} kiln_product;

/* In a product of byte blocks, the length of a block is a multiple of this. */
enum { KILN_BYTE_BLOCK_GRAIN = KILN_MAX_BUNDLE_ROWS * KILN_BYTES_PER_LANE };

static inline bool kiln_has_blocks(kiln_product product) {
  return product == KILN_PRODUCT_FLOAT_BLOCKS || product == KILN_PRODUCT_BYTE_BLOCKS;
}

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

  kiln_product product;
  int lane_depth; /* How much of the depth a lane of a panel holds. */
  kiln_listing listing;
  int bundle_rows;
  bool is_striped;
  bool has_rows_in_one_set; /* The rows of the left operand lie whole pages apart. */
  bool widens_panels;       /* A panel of codes is widened to floats once, for all of its tiles. */

  int panel_axis; /* The right operand's first axis of depth, where its panels are counted. */
  bool is_packed; /* The right operand is read as panels of `width` columns. */
  /* NULL if the right operand stays in cache, and tasks are rows. Otherwise the rows are cut into
     this many bands, and a task is one panel for one band. */
  const kiln_size *bands;
  int64_t most_band_rows;
  bool is_depth_blocked; /* A band's tiles take a panel one chunk at a time. */
} kiln_tiling;

/* What a contraction's plan has settled before it is tiled. */
typedef struct kiln_tiling_request {
  kiln_choices choices;
  const kiln_tensor *weights;
  bool is_pruned;
  bool is_winograd;
  bool is_by_tile_rows;
} kiln_tiling_request;

/* It may choose to multiply bytes as words. */
kiln_tiling kiln_choose_tiling(const kiln_node *node, const kiln_tiling_request *request,
                               kiln_product product, const kiln_target *target);

kiln_panel_layout kiln_layout_of(const kiln_tiling *tiling);

/* Whether a contraction's weights have so many zeros side by side that skipping them may pay. */
bool kiln_is_pruned(const kiln_node *node, const kiln_tensor *weights, kiln_product product,
                    const kiln_target *target);

/* Whether the left operand is a view that should be stored first, with its depth last. */
bool kiln_needs_copy_of_left(const kiln_node *node, const kiln_tiling *tiling,
                             const kiln_target *target);

#endif
