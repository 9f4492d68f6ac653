#include "lower/strategy/panel_buffers.h"

#include <limits.h>

#include "lower/strategy/graph_queries.h"

kiln_shape kiln_panel_shape(const kiln_value *right, const kiln_tiling *tiling) {
  int last = kiln_rank(right) - 1;
  kiln_shape shape = right->type.shape;
  shape.rank = tiling->panel_axis;
  kiln_shape_append(&shape, kiln_size_ceil_over(kiln_dimension(right, last), tiling->width));
  for (int axis = tiling->panel_axis; axis < last; axis++) {
    kiln_shape_append(&shape, kiln_dimension(right, axis));
  }
  shape.sizes[last] = kiln_size_floor_over(shape.sizes[last], tiling->lane_depth);
  kiln_shape_append(&shape, kiln_size_constant(tiling->rows->pool, tiling->width));
  return shape;
}

kiln_dtype kiln_lane_dtype(const kiln_tiling *tiling, kiln_dtype element) {
  if (tiling->lane_depth == 1 || kiln_has_blocks(tiling->product)) return element;
  bool is_half_full = tiling->lane_depth * kiln_dtype_bytes(element) < KILN_BYTES_PER_LANE;
  return is_half_full ? KILN_I16 : KILN_I32;
}

static kiln_storage computed_storage(const kiln_value *right, const kiln_tiling *tiling) {
  kiln_dtype dtype = kiln_lane_dtype(tiling, right->type.dtype);
  return (kiln_storage){
      KILN_STORAGE_TEMPORARY, {dtype, kiln_panel_shape(right, tiling)}, .is_packed = true};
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

static kiln_storage constant_storage(kiln_module *module, const kiln_node *node,
                                     const kiln_contraction_plan *plan, kiln_panel_layout layout) {
  const kiln_value *right = kiln_operand(node, 1);
  const kiln_tensor *weights = plan->weights;
  kiln_storage storage = {KILN_STORAGE_WEIGHTS,
                          {weights->dtype, right->type.shape},
                          .literal = weights,
                          .layout = layout,
                          .batch_rank = kiln_rank(right) - 2};
  if (node->op == KILN_OP_CONVOLUTION) {
    storage.literal = split_groups(&module->arena, weights, node->attributes->groups);
    storage.batch_rank = 1;
  }
  if (plan->winograd.outputs > 0) {
    storage.type.dtype = right->type.dtype;
    storage.winograd = plan->winograd;
  }
  return storage;
}

/* Views dense codes u8[N, blocks, bytes] as i32[N, words]. */
static kiln_tensor words_of(const kiln_tensor *codes) {
  int64_t words = codes->extents[1] * codes->extents[2] / KILN_BYTES_PER_LANE;
  return (kiln_tensor){KILN_I32,   2,           {codes->extents[0], words},
                       {words, 1}, codes->data, codes->buffer};
}

/* For an operand of dequantize_blocks, in which each row is a column of the product. */
static kiln_storage transposed_storage(kiln_module *module, kiln_tensor rows, int width) {
  kiln_tensor *columns = kiln_arena_copy(&module->arena, &rows, 1, sizeof rows);
  kiln_shape shape = {0};
  for (int axis = 0; axis < 2; axis++) {
    columns->extents[axis] = rows.extents[1 - axis];
    columns->strides[axis] = rows.strides[1 - axis];
    kiln_shape_append(&shape, kiln_size_constant(&module->sizes, columns->extents[axis]));
  }
  return (kiln_storage){
      KILN_STORAGE_WEIGHTS, {rows.dtype, shape}, .literal = columns, .layout = {width, 1}};
}

static kiln_storage widened_storage(kiln_module *module, const kiln_node *blocks, int width) {
  const kiln_value *weights = &blocks->results[0];
  kiln_shape shape = {
      2,
      {kiln_dimension(weights, kiln_rank(weights) - 2), kiln_size_constant(&module->sizes, width)}};
  return (kiln_storage){
      KILN_STORAGE_STRIP,
      {KILN_F32, shape},
      .task_bytes = kiln_size_constant(&module->sizes, 0),
      .fixed_bytes = kiln_size_guess(shape.sizes[0]) * width * (int64_t)sizeof(float)};
}

static bool block_storage(kiln_module *module, const kiln_node *blocks, const kiln_tiling *tiling,
                          kiln_panel_part part, kiln_storage *out_storage) {
  if (part == KILN_PANEL_LIST) return false;
  if (part == KILN_PANEL_WIDENED) {
    if (tiling->widens_panels) *out_storage = widened_storage(module, blocks, tiling->width);
    return tiling->widens_panels;
  }
  int position = part == KILN_PANEL_VALUES ? 0 : part == KILN_PANEL_SCALES ? 1 : 2;
  const kiln_tensor *operand = kiln_literal(kiln_operand(blocks, position));
  if (operand->rank == 0) return false;
  *out_storage =
      transposed_storage(module, position == 0 ? words_of(operand) : *operand, tiling->width);
  out_storage->layout.is_striped = position == 0 && tiling->is_striped;
  if (position == 0 && tiling->product == KILN_PRODUCT_BYTE_BLOCKS) {
    out_storage->layout.interleaves_nibbles = blocks->attributes->bits < CHAR_BIT;
  }
  return true;
}

bool kiln_panel_storage(kiln_module *module, const kiln_node *node,
                        const kiln_contraction_plan *plan, kiln_panel_part part,
                        kiln_storage *out_storage) {
  const kiln_tiling *tiling = &plan->tiling;
  const kiln_value *right = kiln_operand(node, 1);
  if (kiln_has_blocks(tiling->product)) {
    return block_storage(module, right->node, tiling, part, out_storage);
  }
  kiln_panel_layout layout = kiln_layout_of(tiling);
  if (part == KILN_PANEL_LIST && tiling->listing != KILN_LIST_NOTHING) {
    *out_storage = constant_storage(module, node, plan, layout);
    return true;
  }
  if (part != KILN_PANEL_VALUES || tiling->listing == KILN_LIST_NONZERO) return false;
  layout.listing = KILN_LIST_NOTHING;
  *out_storage = plan->weights == NULL ? computed_storage(right, tiling)
                                       : constant_storage(module, node, plan, layout);
  return true;
}
