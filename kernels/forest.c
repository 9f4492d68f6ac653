/* Decision forests, in two forms that give the same bits. Threads take whole rows.

   A step down a tree waits for two loads, and no predictor can guess its way, so several descents
   go on at once and without branches. The plain form takes one row down several trees. The
   vectorized form takes a tile of rows through a tree's crown, and then several of them down the
   rest. */
#include "ops/forest.h"

#include "base/integer.h"
#include "kernels/crown.h"
#include "kernels/families.h"

enum {
  DESCENTS = 8,
  BLOCK_TILES = 4,
  BLOCK_ROWS =
      BLOCK_TILES * KILN_TILE_ROWS, /* They all pass through a tree while it is in cache. */
  TYPICAL_DEPTH = 8,
};

typedef struct forest {
  const kiln_tensor *rows;
  const kiln_tensor *result;
  const kiln_forest_node *nodes;
  const void *thresholds;
  const double *values;
  int32_t leaf_count;
  int32_t first_root;
  int32_t tree_count;
  int64_t width; /* The values of one leaf. */
  kiln_op combiner;
  /* Of the vectorized form: */
  kiln_sieve *sieve;
  kiln_crown *crowns;
  int32_t *tiles; /* BLOCK_TILES for each thread. */
} forest;

/* Descent number i finds the key of a column at column * column_stride + i * descent_stride. */
typedef struct key_view {
  const void *keys;
  kiln_dtype dtype;
  size_t column_stride;
  size_t descent_stride;
} key_view;

/* Takes each of `places` to its leaf. It is inlined for each kind of view. */
__attribute__((always_inline)) static inline void descend(const forest *trees, key_view view,
                                                          uint32_t places[DESCENTS]) {
  for (int32_t are_leaves = 0; are_leaves >= 0;) {
    are_leaves = -1;
#pragma GCC unroll 8
    for (size_t i = 0; i < DESCENTS; i++) {
      const kiln_forest_node *node = &trees->nodes[places[i]];
      size_t key = node->column * view.column_stride + i * view.descent_stride;
      bool is_above =
          view.dtype == KILN_I32
              ? ((const int32_t *)view.keys)[key] > ((const int32_t *)trees->thresholds)[places[i]]
              : ((const int64_t *)view.keys)[key] > ((const int64_t *)trees->thresholds)[places[i]];
      places[i] = node->next[is_above];
      /* The sign survives only if every place is a leaf. */
      are_leaves &= (int32_t)places[i] - trees->leaf_count;
    }
  }
}

/* Totals */

static double *totals_of(const forest *trees, int64_t row) {
  return (double *)trees->result->data + row * trees->result->extents[1];
}

static void start_totals(const forest *trees, int64_t begin, int64_t end) {
  double identity = kiln_op_identity(trees->combiner, KILN_F64).real;
  for (double *total = totals_of(trees, begin); total < totals_of(trees, end); total++) {
    *total = identity;
  }
}

static void keep_extremes(const forest *trees, const double *values, double *totals) {
  for (int64_t i = 0; i < trees->width; i++) {
    bool is_better = trees->combiner == KILN_OP_MIN ? values[i] < totals[i] : values[i] > totals[i];
    if (is_better) totals[i] = values[i];
  }
}

static void add_values(int64_t count, const double *restrict values, double *restrict totals) {
  for (int64_t i = 0; i < count; i++) {
    totals[i] += values[i];
  }
}

/* The leaves go to rows whose totals lie `stride` apart, so with 0 they all go to one. */
__attribute__((always_inline)) static inline void add_leaves(const forest *trees,
                                                             const uint32_t *leaves, int count,
                                                             double *restrict totals,
                                                             int64_t stride) {
  if (trees->combiner == KILN_OP_ADD && trees->result->extents[1] == 1) {
    for (int i = 0; i < count; i++) {
      totals[i * stride] += trees->values[leaves[i]];
    }
    return;
  }
  for (int i = 0; i < count; i++) {
    double *targets = totals + i * stride + trees->nodes[leaves[i]].first_target;
    const double *values = trees->values + leaves[i] * trees->width;
    if (trees->combiner != KILN_OP_ADD) {
      keep_extremes(trees, values, targets);
    } else if (trees->width == 1) {
      *targets += *values;
    } else {
      add_values(trees->width, values, targets);
    }
  }
}

/* The plain form */

static void run_group(const forest *trees, int32_t first_tree, int64_t begin, int64_t end) {
  const kiln_tensor *rows = trees->rows;
  int count = (int)kiln_smaller(DESCENTS, trees->tree_count - first_tree);
  for (int64_t row = begin; row < end; row++) {
    uint32_t places[DESCENTS];
    for (int i = 0; i < DESCENTS; i++) {
      places[i] = i < count ? trees->first_root + first_tree + i : 0;
    }
    int64_t start = row * rows->extents[1];
    if (rows->dtype == KILN_I32) {
      descend(trees, (key_view){(const int32_t *)rows->data + start, KILN_I32, 1, 0}, places);
    } else {
      descend(trees, (key_view){(const int64_t *)rows->data + start, KILN_I64, 1, 0}, places);
    }
    add_leaves(trees, places, count, totals_of(trees, row), 0);
  }
}

static void run_rows(void *context, int worker, int64_t begin, int64_t end) {
  const forest *trees = context;
  start_totals(trees, begin, end);
  for (int64_t first = begin; first < end; first += BLOCK_ROWS) {
    for (int32_t tree = 0; tree < trees->tree_count; tree += DESCENTS) {
      run_group(trees, tree, first, kiln_smaller(first + BLOCK_ROWS, end));
    }
  }
}

/* The vectorized form */

static void cut_crowns(void *context, int worker, int64_t begin, int64_t end) {
  const forest *trees = context;
  for (int64_t tree = begin; tree < end; tree++) {
    kiln_cut_crown(trees->nodes, trees->thresholds, trees->leaf_count,
                   trees->first_root + (int32_t)tree, &trees->crowns[tree]);
  }
}

/* The last row is repeated to fill the tile. */
static void fill_tile(const kiln_tensor *rows, int64_t first_row, int32_t *tile) {
  int64_t columns = rows->extents[1];
  for (int i = 0; i < KILN_TILE_ROWS; i++) {
    const int32_t *row =
        (const int32_t *)rows->data + kiln_smaller(first_row + i, rows->extents[0] - 1) * columns;
    for (int64_t column = 0; column < columns; column++) {
      tile[column * KILN_TILE_ROWS + i] = row[column];
    }
  }
}

static void run_tile(const forest *trees, const kiln_crown *crown, const int32_t *tile,
                     int64_t first_row) {
  int count = (int)kiln_smaller(KILN_TILE_ROWS, trees->rows->extents[0] - first_row);
  uint32_t places[KILN_TILE_ROWS];
  trees->sieve(crown, tile, places);
#pragma GCC unroll 8
  for (int i = 0; i < KILN_TILE_ROWS; i++) {
    places[i] = crown->exits[__builtin_ctz(places[i])];
  }
  for (int i = 0; i < count && !crown->is_whole_tree; i += DESCENTS) {
    descend(trees, (key_view){tile + i, KILN_I32, KILN_TILE_ROWS, 1}, places + i);
  }
  add_leaves(trees, places, count, totals_of(trees, first_row), trees->result->extents[1]);
}

/* The tiles are at most a block. */
static void run_tiles(void *context, int worker, int64_t begin, int64_t end) {
  const forest *trees = context;
  int64_t tile_keys = trees->rows->extents[1] * KILN_TILE_ROWS;
  int32_t *block = trees->tiles + worker * tile_keys * BLOCK_TILES;
  start_totals(trees, begin * KILN_TILE_ROWS,
               kiln_smaller(end * KILN_TILE_ROWS, trees->rows->extents[0]));
  for (int64_t i = begin; i < end; i++) {
    fill_tile(trees->rows, i * KILN_TILE_ROWS, block + (i - begin) * tile_keys);
  }
  for (int32_t tree = 0; tree < trees->tree_count; tree++) {
    for (int64_t i = begin; i < end; i++) {
      run_tile(trees, &trees->crowns[tree], block + (i - begin) * tile_keys, i * KILN_TILE_ROWS);
    }
  }
}

static int64_t thread_count(const kiln_call *call) {
  return kiln_larger(call->threads.count, 1);
}

/* Too few rows do not pay for cutting the crowns and for a whole tile on each thread, nor too few
   trees for turning the rows into tiles. The limits are where the two forms tie on Zen 3. */
static bool is_vectorized(const kiln_call *call) {
  enum { ROWS_FOR_CROWNS = 24, ROWS_FOR_A_TILE = 16, COLUMNS_FOR_A_GROUP = 64 };
  const kiln_tensor *rows = &call->operands[0];
  int64_t groups = kiln_ceil_divide(call->operation.attributes->groups, DESCENTS);
  return rows->dtype == KILN_I32 &&
         rows->extents[0] >= ROWS_FOR_CROWNS + ROWS_FOR_A_TILE * thread_count(call) &&
         rows->extents[1] <= COLUMNS_FOR_A_GROUP * groups;
}

static size_t tile_bytes(const kiln_call *call) {
  return thread_count(call) * BLOCK_ROWS * call->operands[0].extents[1] * sizeof(int32_t);
}

size_t kiln_forest_scratch(const kiln_call *call) {
  if (!is_vectorized(call)) return 0;
  return tile_bytes(call) + call->operation.attributes->groups * sizeof(kiln_crown);
}

static void run_vectorized(const kiln_call *call, forest *trees) {
  trees->sieve = kiln_sieve_for(kiln_target_of_host());
  trees->tiles = call->scratch;
  trees->crowns = (kiln_crown *)((char *)call->scratch + tile_bytes(call));
  kiln_share_work(call, trees->tree_count, sizeof(kiln_crown), cut_crowns, trees);
  int64_t tile_count = kiln_ceil_divide(trees->rows->extents[0], KILN_TILE_ROWS);
  int64_t grain = kiln_smaller(BLOCK_TILES, kiln_ceil_divide(tile_count, thread_count(call)));
  kiln_parallel_for(call->threads, tile_count, grain, run_tiles, trees);
}

kiln_status *kiln_run_decision_forest(const kiln_call *call) {
  const kiln_attributes *attributes = call->operation.attributes;
  const kiln_tensor *values = &call->operands[2];
  forest trees = {&call->operands[0],
                  &call->results[0],
                  attributes->nodes->data,
                  call->operands[1].data,
                  values->data,
                  .leaf_count = (int32_t)values->extents[0],
                  .first_root = (int32_t)(attributes->nodes->extents[0] - attributes->groups),
                  .tree_count = (int32_t)attributes->groups,
                  .width = values->extents[1],
                  .combiner = attributes->combiner};
  if (is_vectorized(call)) {
    run_vectorized(call, &trees);
  } else {
    kiln_share_work(call, trees.rows->extents[0], attributes->groups * TYPICAL_DEPTH, run_rows,
                    &trees);
  }
  return NULL;
}
