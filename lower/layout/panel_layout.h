/* How the right operand of a GEMM lies in memory. A panel has the columns of one tile, and each of
   its rows is what the microkernel multiplies at once. Besides the panel, or in its place, a
   contraction may have a list: panel rows that are stored apart, each with its position in the
   depth.

   A list starts with two i64 for each panel: the byte offset of its entries, and how many rows it
   lists. The entries are those rows, one row of zeros, and then their i32 positions. If there is no
   panel, the positions of the other rows follow. */
#ifndef KILN_LOWER_LAYOUT_PANEL_LAYOUT_H
#define KILN_LOWER_LAYOUT_PANEL_LAYOUT_H

#include "base/tensor/tensor.h"

typedef enum kiln_listing {
  KILN_LIST_NOTHING,
  /* For sparse weights: the rows that are not all zero. No panel is kept. */
  KILN_LIST_NONZERO,
  /* For bytes that are summed in 16 bits, a bundle of rows at a time: the rows that could make such
     a sum saturate. The panel has zeros in their place. */
  KILN_LIST_LARGE,
} kiln_listing;

enum { KILN_LIST_OFFSET, KILN_LIST_COUNT, KILN_LIST_FIELDS };

/* Bytes are multiplied four at a time, in a 32-bit lane. */
enum { KILN_BYTES_PER_LANE = 4, KILN_MAX_BUNDLE_ROWS = 4 };

/* A *bundle* is the neighbouring panel rows that are summed together in 16 bits. */
enum { KILN_MAX_BUNDLE_BYTES = 4096 };

/* A core reads this many streams from memory a third faster than it reads one. */
enum { KILN_STRIPES = 4 };

/* Weights [batch.., depth.., N] are stored as zero-padded panels
   [batch.., N / width, depth.. / lane_depth, width, lane_depth]. Striped ones have their panel rows
   dealt in turn to several such tensors, which lie one after another. */
typedef struct kiln_panel_layout {
  int width;
  int lane_depth;
  kiln_listing listing;
  int bundle_rows;          /* How many panel rows are summed in 16 bits; 0 if none are. */
  bool interleaves_nibbles; /* Weights are 32-bit words, and nibble i moves to byte i % 4. */
  bool is_striped;
} kiln_panel_layout;

static inline int kiln_stripe_count(bool is_striped) {
  return is_striped ? KILN_STRIPES : 1;
}

/* Writes weights [depth.., columns] as one stripe of one panel. */
void kiln_pack_panel(const kiln_panel_layout *layout, const kiln_tensor *weights, int stripe,
                     void *out_panel);

/* How many neighbouring panel rows are looked at together, to decide which of them are listed. */
int kiln_listed_bundle_rows(const kiln_panel_layout *layout);

/* A bit for each panel row of the bundle that is listed. */
unsigned kiln_listed_panel_rows(const kiln_panel_layout *layout, kiln_dtype dtype,
                                const void *bundle);

/* The share of the panel rows that would be listed, estimated from a fixed sample. */
double kiln_listed_share(const kiln_panel_layout *layout, const kiln_tensor *weights);

#endif
