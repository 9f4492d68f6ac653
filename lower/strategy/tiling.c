#include "lower/strategy/tiling.h"

#include <limits.h>
#include <math.h>

#include "base/integer.h"
#include "lower/math/accumulator.h"
#include "lower/strategy/graph_queries.h"

enum {
  MAX_LANES = 16,
  SHALLOW_DEPTH = 256,
  /* A tile that could be taller keeps this many sums, to hide the time of its loads. */
  FEWEST_TILE_SUMS = 18,
  /* Products of bytes need this many more registers, without VNNI or with a scale for each block.
   */
  SPLIT_BYTE_SPARE_REGISTERS = 4,
  /* The shares of the second-level cache that an operand may take and still stay in it. */
  RIGHT_CACHE_DIVISOR = 3,
  LEFT_CACHE_DIVISOR = 2,
  BATCHED_CACHE_MULTIPLE = 4,
  /* Reading weights twice is worth it while they are no more than this many times the activations.
   */
  WEIGHTS_PER_ACTIVATION = 4,
  MIN_SPLIT_TILES = 4,
  MIN_BAND_ROWS = 64,
  MIN_BLOCKED_BAND_ROWS = 128,
  MAX_BAND_TILES = 64,
  /* Fewer weights than this are not worth a kernel of their own. */
  FEWEST_SPARSE_WEIGHTS = 4096,
  FEWEST_PANELS_FOR_A_COPY = 3,
};

static int lane_depth_of(const kiln_node *node, kiln_product product) {
  if (product == KILN_PRODUCT_ELEMENTS) return 1;
  if (product == KILN_PRODUCT_BYTES) return KILN_BYTES_PER_LANE;
  if (product == KILN_PRODUCT_WORDS) return KILN_BYTES_PER_LANE / sizeof(int16_t);
  return (int)(kiln_dtype_bits(KILN_I32) / kiln_operand(node, 1)->node->attributes->bits);
}

static kiln_tiling measure(const kiln_node *node, kiln_product product, const kiln_target *target) {
  const kiln_shape *shape = &node->results[0].type.shape;
  const kiln_value *left = kiln_operand(node, 0);
  const kiln_value *right = kiln_operand(node, 1);
  kiln_size_pool *pool = shape->sizes[0]->pool;
  int last = shape->rank - 1;
  kiln_tiling tiling = {.depth = kiln_depth_of(pool, node), .columns = shape->sizes[last]};
  if (node->op == KILN_OP_CONVOLUTION) {
    tiling.batch = kiln_size_constant(pool, node->attributes->groups);
    tiling.columns = kiln_size_floor_divide(tiling.columns, tiling.batch);
  } else {
    for (int axis = 0; axis < last - 1; axis++) {
      if (!kiln_size_is(kiln_dimension(right, axis), 1)) tiling.batch_rank = axis + 1;
    }
    tiling.panel_axis = last - 1;
    tiling.batch = kiln_shape_product(pool, shape, 0, tiling.batch_rank);
  }
  tiling.rows = kiln_shape_product(pool, shape, tiling.batch_rank, last);

  int64_t sum_bytes = (int64_t)kiln_dtype_bytes(node->attributes->dtype);
  tiling.lanes = (int)kiln_smaller(target->vector_bytes / sum_bytes, MAX_LANES);
  tiling.has_rows_in_one_set =
      product == KILN_PRODUCT_ELEMENTS && kiln_has_adjacent_columns(left) &&
      kiln_size_is_multiple(kiln_dimension(left, last),
                            KILN_CACHE_WAY_BYTES / (int64_t)kiln_dtype_bytes(left->type.dtype));
  tiling.product = product;
  tiling.lane_depth = lane_depth_of(node, tiling.product);
  return tiling;
}

kiln_panel_layout kiln_layout_of(const kiln_tiling *tiling) {
  return (kiln_panel_layout){tiling->width, tiling->lane_depth, tiling->listing,
                             tiling->bundle_rows, .is_striped = tiling->is_striped};
}

/* The cycles that a tile takes for one panel row. A small last term prefers tiles that load less. A
   shallow product counts only the panel's loads, which keeps its tiles narrow and their epilogue
   simple. */
static double tile_cycles(const kiln_tiling *tiling, int64_t height,
                          const kiln_microkernel_costs *costs) {
  int vectors = tiling->width / tiling->lanes;
  double rows = (double)height;
  double busiest = fmax(rows * vectors * costs->multiply_add, (rows + vectors + 1) * costs->load);
  bool is_shallow = kiln_size_guess(tiling->depth) < SHALLOW_DEPTH;
  double overhead = is_shallow ? costs->shallow_tile_vector * vectors
                               : costs->tile_vector * vectors + costs->tile_row * rows;
  return fmax(busiest, costs->multiply_add_latency) + overhead;
}

/* For rows that are left over in any number. Several such tiles may be needed. */
static int general_tail_height(int height) {
  return 3 * height / 4;
}

static double tail_cycles(const kiln_tiling *tiling, int64_t rows,
                          const kiln_microkernel_costs *costs) {
  if (rows == 0) return 0;
  if (kiln_size_is_constant(tiling->rows, NULL)) return tile_cycles(tiling, rows, costs);
  int height = general_tail_height(tiling->height);
  return (double)kiln_ceil_divide(rows, height) * tile_cycles(tiling, height, costs);
}

static double product_cycles(const kiln_tiling *tiling, const kiln_microkernel_costs *costs) {
  int64_t rows = kiln_expected_extent(tiling->rows);
  int64_t whole_tiles = rows / tiling->height;
  double panel = (double)whole_tiles * tile_cycles(tiling, tiling->height, costs);
  panel += tail_cycles(tiling, rows % tiling->height, costs);
  double panels = (double)kiln_expected_extent(tiling->columns) / tiling->width;
  return panel * (kiln_size_is_constant(tiling->columns, NULL) ? ceil(panels) : panels + 1);
}

/* A tile needs a register for each sum, for each vector of the panel, and for one broadcast. */
static int tallest_tile(const kiln_tiling *tiling, const kiln_target *target, int vectors) {
  int others = vectors + 1 + (tiling->product == KILN_PRODUCT_WORDS);
  bool is_split =
      tiling->product == KILN_PRODUCT_BYTES && target->byte_products != KILN_BYTES_FUSED;
  if (is_split || tiling->product == KILN_PRODUCT_BYTE_BLOCKS) {
    others = 2 * vectors + SPLIT_BYTE_SPARE_REGISTERS;
    /* Each vector of the panel then has a correction too. */
    if (target->byte_products == KILN_BYTES_CORRECTED) others += vectors;
  }
  int64_t height = kiln_smaller((target->vector_registers - others) / vectors, KILN_MAX_TILE_ROWS);
  if (tiling->has_rows_in_one_set) height = kiln_smaller(height, KILN_CACHE_WAYS);
  return (int)kiln_larger(kiln_smaller(height, tiling->rows->bounds.high), 1);
}

static double listed_share(const kiln_tensor *weights, const kiln_tiling *tiling) {
  kiln_panel_layout layout = kiln_layout_of(tiling);
  return kiln_listed_share(&layout, weights);
}

/* How many times as long a listed panel row takes as a dense one. */
static double listed_slowdown(const kiln_target *target) {
  const kiln_microkernel_costs *costs = &target->costs->microkernel;
  return costs->listed_multiply_add / costs->multiply_add;
}

bool kiln_is_pruned(const kiln_node *node, const kiln_tensor *weights, kiln_product product,
                    const kiln_target *target) {
  enum { NARROWEST_PANEL = 8 };
  if (weights == NULL || kiln_has_blocks(product)) return false;
  if (kiln_tensor_count(weights) < FEWEST_SPARSE_WEIGHTS) return false;
  if (product != KILN_PRODUCT_BYTES && node->attributes->dtype != KILN_F32) return false;
  kiln_panel_layout layout = {NARROWEST_PANEL, lane_depth_of(node, product), KILN_LIST_NONZERO};
  return kiln_listed_share(&layout, weights) * listed_slowdown(target) < 1;
}

static void choose_tile(const kiln_tiling_request *request, kiln_tiling *tiling,
                        const kiln_target *target) {
  int64_t fixed_vectors = kiln_smaller(request->choices.tile_vectors, KILN_MAX_TILE_VECTORS);
  bool skips_zeros = request->is_pruned && tiling->product != KILN_PRODUCT_WORDS;
  double fewest = INFINITY;
  kiln_tiling candidate = *tiling;
  for (int vectors = 1; vectors <= KILN_MAX_TILE_VECTORS; vectors++) {
    if (fixed_vectors > 0 && vectors != fixed_vectors) continue;
    candidate.width = vectors * candidate.lanes;
    candidate.listing = KILN_LIST_NONZERO;
    double cost = skips_zeros ? listed_share(request->weights, &candidate) * listed_slowdown(target)
                              : INFINITY;
    if (cost >= 1) candidate.listing = KILN_LIST_NOTHING;
    /* A lower tile may divide the rows better. */
    int tallest = tallest_tile(&candidate, target, vectors);
    int lowest = (int)kiln_smaller(tallest, kiln_ceil_divide(FEWEST_TILE_SUMS, vectors));
    if (request->choices.tile_rows > 0) {
      tallest = lowest = (int)kiln_smaller(tallest, request->choices.tile_rows);
    }
    for (candidate.height = tallest; candidate.height >= lowest; candidate.height--) {
      double cycles = product_cycles(&candidate, &target->costs->microkernel) * fmin(cost, 1);
      if (cycles >= fewest) continue;
      fewest = cycles;
      *tiling = candidate;
    }
  }
}

/* Without VNNI, products of bytes are quickest when a bundle of panel rows is summed in 16 bits. A
   longer bundle is quicker, but more of its rows could saturate the sum. Those go to the list,
   where they are multiplied exactly. */
static void choose_bundle_rows(const kiln_tensor *weights, kiln_tiling *tiling,
                               const kiln_microkernel_costs *costs) {
  int64_t panel_rows = weights->extents[weights->rank - 2] / KILN_BYTES_PER_LANE;
  double lowest = costs->widened_bytes;
  kiln_tiling candidate = *tiling;
  candidate.listing = KILN_LIST_LARGE;
  for (int bundle = 1; bundle <= KILN_MAX_BUNDLE_ROWS && panel_rows % bundle == 0; bundle *= 2) {
    candidate.bundle_rows = bundle;
    double cost =
        costs->narrow_bytes[bundle / 2] + listed_share(weights, &candidate) * costs->listed_bytes;
    if (cost >= lowest) return;
    lowest = cost;
    *tiling = candidate;
  }
}

/* A deep panel would push the band out of cache, and the next panel would push out this one. */
static bool is_better_blocked(const kiln_node *node, const kiln_tiling *tiling) {
  return kiln_dtype_is(node->attributes->dtype, KILN_KIND_FLOAT) &&
         tiling->product == KILN_PRODUCT_ELEMENTS && tiling->listing == KILN_LIST_NOTHING &&
         kiln_size_guess(tiling->depth) > KILN_MAX_PLAIN_PRODUCTS &&
         tiling->rows->bounds.high > tiling->height;
}

/* A band of the left operand stays in cache while the panels pass. If it is too deep for that, it
   streams from the next level, and a taller band saves reading the weights again. */
static int64_t most_band_rows(const kiln_tiling *tiling, int64_t element_bytes,
                              const kiln_target *target) {
  int64_t depth = kiln_larger(kiln_size_guess(tiling->depth), 1);
  int64_t tiles =
      target->level2_bytes / LEFT_CACHE_DIVISOR / (depth * element_bytes) / tiling->height;
  int64_t fewest_rows = tiling->is_depth_blocked ? MIN_BLOCKED_BAND_ROWS : MIN_BAND_ROWS;
  int64_t fewest_tiles = kiln_ceil_divide(fewest_rows, tiling->height);
  return tiling->height * kiln_smaller(kiln_larger(tiles, fewest_tiles), MAX_BAND_TILES);
}

/* Once there are enough rows, there are also at least two bands: threads then split the rows, as
   they do in the stages before and after, and activations stay in the cache of the core that made
   them. */
static const kiln_size *count_bands(const kiln_tiling *tiling) {
  int64_t depth = kiln_larger(kiln_size_guess(tiling->depth), 1);
  int64_t columns = kiln_size_guess(tiling->columns);
  int64_t most_rows = tiling->most_band_rows;
  double rows_like_weights = (double)depth * (double)columns / (double)(depth + columns);
  int64_t enough_rows = kiln_larger((int64_t)(rows_like_weights / WEIGHTS_PER_ACTIVATION),
                                    (int64_t)MIN_SPLIT_TILES * tiling->height);
  enough_rows = kiln_smaller(enough_rows, most_rows + 1);
  const kiln_size *one = kiln_size_constant(tiling->rows->pool, 1);
  const kiln_size *is_split = kiln_size_min(kiln_size_floor_over(tiling->rows, enough_rows), one);
  const kiln_size *pairs = kiln_size_ceil_over(tiling->rows, 2 * most_rows);
  return kiln_size_max(kiln_size_times(kiln_size_multiply(pairs, is_split), 2), one);
}

static void choose_tasks(const kiln_node *node, const kiln_tiling_request *request,
                         kiln_tiling *tiling, const kiln_target *target) {
  kiln_dtype left =
      tiling->product == KILN_PRODUCT_WORDS ? KILN_I16 : kiln_operand(node, 0)->type.dtype;
  int64_t element_bytes = (int64_t)kiln_dtype_bytes(left);
  int64_t right_elements = kiln_size_guess(kiln_size_multiply(tiling->depth, tiling->columns));
  /* A batch of constants is seldom in cache, however small each one is. */
  bool is_streamed =
      request->weights != NULL && !kiln_size_is(tiling->batch, 1) && !request->is_by_tile_rows;
  /* A batch of computed operands is attention, which gains more from a pipeline of rows than it
     loses to the next level of cache. */
  int64_t room = kiln_size_is(tiling->batch, 1)
                     ? target->level2_bytes / RIGHT_CACHE_DIVISOR
                     : (int64_t)target->level2_bytes * BATCHED_CACHE_MULTIPLE;
  int chosen_rows = request->is_by_tile_rows ? 0 : request->choices.band_rows;
  bool has_bands = is_streamed || right_elements > room / element_bytes;
  bool is_chosen = chosen_rows > 0;
  if (is_chosen) has_bands = true;
  if (chosen_rows == KILN_NO_BANDS) has_bands = false;
  /* Groups lie side by side in each row, so tasks that are rows cannot tell them apart. */
  if (node->op == KILN_OP_CONVOLUTION && node->attributes->groups > 1) has_bands = true;
  if (has_bands) {
    tiling->is_depth_blocked =
        !request->choices.keeps_depth_whole && is_better_blocked(node, tiling);
    tiling->most_band_rows = most_band_rows(tiling, element_bytes, target);
    if (is_chosen) {
      int64_t tiles = kiln_smaller(kiln_ceil_divide(chosen_rows, tiling->height), MAX_BAND_TILES);
      tiling->most_band_rows = tiles * tiling->height;
    }
    tiling->bands = count_bands(tiling);
  }

  /* The rows that fill no whole tile are known only for bands of a static size, since a strip of
     a pipeline can end anywhere. */
  int64_t rows;
  if ((tiling->bands != NULL || request->is_by_tile_rows) &&
      kiln_size_is_constant(tiling->rows, &rows)) {
    tiling->tail_height = (int)(rows % tiling->height);
  } else {
    tiling->tail_height = general_tail_height(tiling->height);
  }
}

/* Only dots are striped: with few rows they are memory-bound. Convolutions have many rows. */
static bool is_better_striped(const kiln_node *node, const kiln_tiling_request *request,
                              const kiln_tiling *tiling) {
  return node->op == KILN_OP_DOT && request->weights != NULL && tiling->bands != NULL &&
         !request->is_winograd && tiling->listing != KILN_LIST_NONZERO &&
         kiln_size_is_multiple(tiling->depth, (int64_t)KILN_STRIPES * tiling->lane_depth);
}

/* A transposed left operand costs a tile one cache line for each step of the depth. Unless those
   stay in cache for the next tile, each panel fetches them many times over. Only few do if they lie
   a large power of two apart, as lines at a symbolic distance may. */
static bool overflows_cache(const kiln_value *left, int first_row_axis, const kiln_target *target) {
  int last = kiln_rank(left) - 1;
  const kiln_shape *shape = &left->type.shape;
  const kiln_size *rows = kiln_shape_product(shape->sizes[0]->pool, shape, first_row_axis, last);
  int64_t element_bytes = (int64_t)kiln_dtype_bytes(left->type.dtype);
  int64_t alignment = KILN_CACHE_WAY_BYTES;
  while (kiln_size_is_constant(rows, NULL) && alignment > KILN_ALIGNMENT &&
         !kiln_size_is_multiple(rows, alignment / element_bytes)) {
    alignment /= 2;
  }
  return kiln_size_guess(kiln_dimension(left, last)) > target->level1_bytes / alignment;
}

bool kiln_needs_copy_of_left(const kiln_node *node, const kiln_tiling *tiling,
                             const kiln_target *target) {
  const kiln_value *left = kiln_operand(node, 0);
  if (kiln_has_adjacent_columns(left)) return false;
  /* A microkernel loads several narrow elements as one lane, so they must be neighbours. */
  if (tiling->product == KILN_PRODUCT_BYTES || tiling->product == KILN_PRODUCT_WORDS) return true;
  int first_row_axis = node->op == KILN_OP_DOT ? kiln_rank(left) - 2 : 1;
  return kiln_size_guess(tiling->columns) >= (int64_t)FEWEST_PANELS_FOR_A_COPY * tiling->width &&
         overflows_cache(left, first_row_axis, target);
}

kiln_tiling kiln_choose_tiling(const kiln_node *node, const kiln_tiling_request *request,
                               kiln_product product, const kiln_target *target) {
  kiln_tiling tiling = measure(node, product, target);
  choose_tile(request, &tiling, target);
  bool has_bytes = product == KILN_PRODUCT_BYTES;
  if (has_bytes && request->weights != NULL && tiling.listing == KILN_LIST_NOTHING &&
      target->byte_products == KILN_BYTES_SATURATING) {
    choose_bundle_rows(request->weights, &tiling, &target->costs->microkernel);
  }
  /* Without a product of four, bytes that neither skip zeros nor sum in 16 bits are multiplied as
     words. The left operand is then widened once, and not for every panel. */
  if (has_bytes && tiling.listing == KILN_LIST_NOTHING &&
      target->byte_products <= KILN_BYTES_SATURATING) {
    tiling = measure(node, KILN_PRODUCT_WORDS, target);
    choose_tile(request, &tiling, target);
  }
  choose_tasks(node, request, &tiling, target);
  tiling.is_striped = is_better_striped(node, request, &tiling);
  tiling.widens_panels = tiling.product == KILN_PRODUCT_FLOAT_BLOCKS &&
                         tiling.rows->bounds.high > (int64_t)MIN_SPLIT_TILES * tiling.height;

  bool is_read_once = node->op == KILN_OP_DOT && tiling.rows->bounds.high <= tiling.height;
  tiling.is_packed = request->weights != NULL || tiling.lane_depth > 1 || !is_read_once ||
                     !kiln_has_adjacent_columns(kiln_operand(node, 1));
  return tiling;
}
