#include "lower/tiling.h"

#include <math.h>

#include "base/integer.h"
#include "lower/structure.h"
#include "lower/winograd.h"

enum {
  /* A core starts two multiply-adds and two loads in a cycle, and one takes four cycles. */
  PORTS = 2,
  LATENCY = 4,
  MAX_LANES = 16,
  /* The shares of the second-level cache that an operand may take and still stay in it. */
  RIGHT_CACHE_DIVISOR = 3,
  LEFT_CACHE_DIVISOR = 2,
  BATCHED_CACHE_MULTIPLE = 4,
  /* Reading weights twice is worth it while they are no more than this many times the activations.
   */
  WEIGHTS_PER_ACTIVATION = 4,
  MIN_SPLIT_TILES = 4,
  MIN_BLOCK_TILES = 8,
  MAX_BLOCK_TILES = 64,
};

const kiln_tensor *kiln_weights_of(const kiln_node *node) {
  const kiln_value *right = kiln_operand(node, 1);
  if (right->node->op == KILN_OP_WINOGRAD_FILTER) right = kiln_operand(right->node, 0);
  if (right->node->op == KILN_OP_CAST && right->type.dtype == KILN_F32) {
    const kiln_value *narrow = kiln_operand(right->node, 0);
    if (kiln_dtype_bits(narrow->type.dtype) < kiln_dtype_bits(KILN_F32)) right = narrow;
  }
  return kiln_literal(right);
}

bool kiln_has_adjacent_columns(const kiln_value *value) {
  for (; kiln_op_has(value->node->op, KILN_VIEW); value = kiln_operand(value->node, 0)) {
    const kiln_attributes *attributes = value->node->attributes;
    int last = kiln_rank(value) - 1;
    if (value->node->op == KILN_OP_RESHAPE) break;
    if (value->node->op == KILN_OP_TRANSPOSE && attributes->axes.items[last] != last) return false;
    if (value->node->op == KILN_OP_SLICE && attributes->strides.items[last] != 1) return false;
  }
  return true;
}

static kiln_tiling measure(const kiln_node *node) {
  const kiln_shape *shape = &node->results[0].type.shape;
  kiln_size_pool *pool = shape->sizes[0]->pool;
  int last = shape->rank - 1;
  kiln_tiling tiling = {.depth = kiln_depth_of(pool, node), .columns = shape->sizes[last]};
  if (node->op == KILN_OP_CONVOLUTION) {
    tiling.batch = kiln_size_constant(pool, node->attributes->groups);
    tiling.columns = kiln_size_floor_divide(tiling.columns, tiling.batch);
  } else {
    for (int axis = 0; axis < last - 1; axis++) {
      if (!kiln_size_is(kiln_dimension(kiln_operand(node, 1), axis), 1)) {
        tiling.batch_rank = axis + 1;
      }
    }
    tiling.panel_axis = last - 1;
    tiling.batch = kiln_shape_product(pool, shape, 0, tiling.batch_rank);
  }
  tiling.rows = kiln_shape_product(pool, shape, tiling.batch_rank, last);
  return tiling;
}

/* For one step of the depth. The small last term prefers tiles that read the panel less often. */
static double tile_cycles(int64_t height, int vectors) {
  double busiest = fmax((double)height * vectors, 1.0 * (double)height + vectors + 1) / PORTS;
  return fmax(busiest, LATENCY) + 0.25 * vectors;
}

static double product_cycles(const kiln_tiling *tiling, int height, int vectors) {
  int64_t rows = kiln_typical(tiling->rows);
  int64_t whole_tiles = rows / height;
  double panel = (double)whole_tiles * tile_cycles(height, vectors);
  if (rows % height != 0) panel += tile_cycles(rows % height, vectors);
  double panels = (double)kiln_typical(tiling->columns) / (vectors * tiling->lanes);
  return panel * (kiln_size_is_constant(tiling->columns, NULL) ? ceil(panels) : panels + 1);
}

/* A tile needs a register for each sum, for each vector of the panel, and for one broadcast. */
static void choose_tile(kiln_tiling *tiling, const kiln_target *target, int64_t fixed_vectors) {
  double fewest = INFINITY;
  for (int vectors = 1; vectors <= KILN_MAX_TILE_VECTORS; vectors++) {
    if (fixed_vectors > 0 && vectors != fixed_vectors) continue;
    int64_t height = (target->vector_registers - vectors - 1) / vectors;
    height = kiln_smaller(kiln_smaller(height, KILN_MAX_TILE_ROWS), tiling->rows->bounds.high);
    height = kiln_larger(height, 1);
    double cycles = product_cycles(tiling, (int)height, vectors);
    if (cycles >= fewest) continue;
    fewest = cycles;
    tiling->height = (int)height;
    tiling->width = vectors * tiling->lanes;
  }
}

/* A block of the left operand stays in cache while the panels pass. Once there are enough rows,
   there are also at least two blocks: threads then split the rows, as they do in the stages before
   and after, and activations stay in the cache of the core that made them. */
static const kiln_size *count_blocks(const kiln_tiling *tiling, int64_t element_bytes,
                                     const kiln_target *target) {
  int64_t depth = kiln_larger(kiln_typical(tiling->depth), 1);
  int64_t columns = kiln_typical(tiling->columns);
  int64_t tiles =
      target->level2_bytes / LEFT_CACHE_DIVISOR / (depth * element_bytes) / tiling->height;
  int64_t most_rows =
      tiling->height * kiln_smaller(kiln_larger(tiles, MIN_BLOCK_TILES), MAX_BLOCK_TILES);

  double rows_like_weights = (double)depth * (double)columns / (double)(depth + columns);
  int64_t enough_rows = kiln_larger((int64_t)(rows_like_weights / WEIGHTS_PER_ACTIVATION),
                                    (int64_t)MIN_SPLIT_TILES * tiling->height);
  enough_rows = kiln_smaller(enough_rows, most_rows + 1);
  const kiln_size *one = kiln_size_constant(tiling->rows->pool, 1);
  const kiln_size *is_split = kiln_size_min(kiln_size_floor_over(tiling->rows, enough_rows), one);
  const kiln_size *pairs = kiln_size_ceil_over(tiling->rows, 2 * most_rows);
  return kiln_size_max(kiln_size_times(kiln_size_multiply(pairs, is_split), 2), one);
}

kiln_tiling kiln_choose_tiling(const kiln_node *node, const kiln_target *target,
                               int64_t tile_vectors) {
  kiln_tiling tiling = measure(node);
  int64_t element_bytes = (int64_t)kiln_dtype_bytes(kiln_dtype_computed(node->attributes->dtype));
  tiling.lanes = (int)kiln_smaller(target->vector_bytes / element_bytes, MAX_LANES);
  choose_tile(&tiling, target, kiln_smaller(tile_vectors, KILN_MAX_TILE_VECTORS));

  int64_t right_elements = kiln_typical(kiln_size_multiply(tiling.depth, tiling.columns));
  /* A batch of constants is seldom in cache, however small each one is. */
  bool is_streamed = kiln_weights_of(node) != NULL && !kiln_size_is(tiling.batch, 1);
  /* A batch of computed operands is attention, which gains more from a pipeline of rows than it
 loses to the next level of cache. */
  int64_t room = kiln_size_is(tiling.batch, 1)
                     ? target->level2_bytes / RIGHT_CACHE_DIVISOR
                     : (int64_t)target->level2_bytes * BATCHED_CACHE_MULTIPLE;
  if (is_streamed || right_elements > room / element_bytes) {
    tiling.blocks = count_blocks(&tiling, element_bytes, target);
  }

  /* Strips of rows can end anywhere, so only blocks of a static size know what is left over. */
  int64_t rows;
  if (tiling.blocks != NULL && kiln_size_is_constant(tiling.rows, &rows)) {
    tiling.tail_height = (int)(rows % tiling.height);
  } else if (tiling.height > 1) {
    tiling.tail_height = 2 * tiling.height / 3;
  }

  bool is_read_once = node->op == KILN_OP_DOT && tiling.rows->bounds.high <= tiling.height;
  tiling.is_packed = kiln_weights_of(node) != NULL || !is_read_once ||
                     !kiln_has_adjacent_columns(kiln_operand(node, 1));
  return tiling;
}

kiln_shape kiln_panel_shape(const kiln_value *right, const kiln_tiling *tiling) {
  int last = kiln_rank(right) - 1;
  kiln_shape shape = right->type.shape;
  shape.rank = tiling->panel_axis;
  kiln_shape_append(&shape, kiln_size_ceil_over(kiln_dimension(right, last), tiling->width));
  for (int axis = tiling->panel_axis; axis < last; axis++) {
    kiln_shape_append(&shape, kiln_dimension(right, axis));
  }
  kiln_shape_append(&shape, kiln_size_constant(tiling->rows->pool, tiling->width));
  return shape;
}

/* Views a filter [spatial.., C, O] as [groups, spatial.., C, O / groups]. */
static const kiln_tensor *split_groups(kiln_arena *arena, const kiln_tensor *filter,
                                       int64_t groups) {
  kiln_tensor *split = kiln_arena_copy(arena, filter, 1, sizeof *filter);
  int last = split->rank++;
  memcpy(split->extents + 1, filter->extents, last * sizeof(int64_t));
  memcpy(split->strides + 1, filter->strides, last * sizeof(int64_t));
  split->extents[last] /= groups;
  split->extents[0] = groups;
  split->strides[0] = split->extents[last] * split->strides[last];
  return split;
}

kiln_storage kiln_panel_storage(kiln_module *module, const kiln_node *node,
                                const kiln_tiling *tiling) {
  const kiln_value *right = kiln_operand(node, 1);
  const kiln_tensor *weights = kiln_weights_of(node);
  if (weights == NULL) {
    return (kiln_storage){KILN_STORAGE_TEMPORARY,
                          {right->type.dtype, kiln_panel_shape(right, tiling)},
                          .is_packed = true};
  }
  kiln_storage storage = {KILN_STORAGE_WEIGHTS,
                          {weights->dtype, right->type.shape},
                          .literal = weights,
                          .panel_width = tiling->width,
                          .batch_rank = kiln_rank(right) - 2};
  if (node->op == KILN_OP_CONVOLUTION) {
    storage.literal = split_groups(&module->arena, weights, node->attributes->groups);
    storage.batch_rank = 1;
  }
  if (right->node->op == KILN_OP_WINOGRAD_FILTER) {
    storage.winograd_outputs = kiln_winograd_outputs(right->node);
  }
  return storage;
}
