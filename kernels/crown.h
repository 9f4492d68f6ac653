/* A tree's crown is the part nearest to its root. Many rows go through one together, a row in each
   lane of a vector. They make all of its tests, which costs less than loading a node for each row.

   The crown's exits are numbered from left to right. A row that fails a test loses the exits to the
   left of it, and the first exit that it never loses is the one that it reaches. This is the method
   of Lucchese and others, "QuickScorer" (2015). */
#ifndef KILN_KERNELS_CROWN_H
#define KILN_KERNELS_CROWN_H

#include "base/system/target.h"
#include "ops/forest.h"

enum {
  KILN_CROWN_EXITS = 32, /* A bit for each, in a lane as wide as a key. */
  KILN_TILE_ROWS = 64,   /* A tile holds these rows as i32[columns, rows], and is aligned. */
};

typedef struct kiln_crown_test {
  int32_t column;
  int32_t threshold;
  uint32_t left_exits;
} kiln_crown_test;

typedef struct kiln_crown {
  int test_count;
  bool is_whole_tree; /* Every exit is a leaf. */
  kiln_crown_test tests[KILN_CROWN_EXITS - 1];
  uint32_t exits[KILN_CROWN_EXITS]; /* Nodes of the forest. */
} kiln_crown;

void kiln_cut_crown(const kiln_forest_node *nodes, const int32_t *thresholds, int32_t leaf_count,
                    int32_t root, kiln_crown *out_crown);

/* Sets a bit for each exit that a row of the tile keeps. */
typedef void kiln_sieve(const kiln_crown *crown, const int32_t *tile,
                        uint32_t out_kept[KILN_TILE_ROWS]);

/* With the target's widest vectors. This machine must have the target's features. */
kiln_sieve *kiln_sieve_for(const kiln_target *target);

#endif
