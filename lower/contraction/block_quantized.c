#include "lower/contraction/block_quantized.h"

static const kiln_node *weights_node(const kiln_contraction *state) {
  return kiln_operand(state->node, 1)->node;
}

void kiln_load_words(const kiln_code_block *block, const kiln_size *panel_row, int place_in_trip,
                     kiln_instruction **out_words) {
  kiln_contraction *state = block->state;
  state->depth_index.sizes[0] = panel_row;
  kiln_prefetch_weights(state, place_in_trip);
  const kiln_size *position = kiln_panel_row_place(state, panel_row);
  for (int vector = 0; vector < block->vectors; vector++) {
    out_words[vector] = kiln_panel_vector(state, KILN_PANEL_VALUES,
                                          kiln_size_times(position, state->tiling->width), vector);
  }
}

kiln_instruction *kiln_block_scale(const kiln_code_block *block, int vector) {
  return kiln_panel_vector(block->state, KILN_PANEL_SCALES, block->parameters, vector);
}

kiln_instruction *kiln_block_zero_point(const kiln_code_block *block, int vector) {
  const kiln_tensor *all = kiln_literal(kiln_operand(weights_node(block->state), 2));
  if (all->rank == 0)
    return kiln_emit_constant(block->loops, KILN_F32, kiln_tensor_element(all, 0));
  return kiln_panel_vector(block->state, KILN_PANEL_ZERO_POINTS, block->parameters, vector);
}

static void visit_blocks(kiln_contraction *state, kiln_loop_values carried,
                         void (*visit)(const kiln_code_block *block)) {
  kiln_emitter *emitter = state->emitter;
  const kiln_node *weights = weights_node(state);
  int64_t block_count = kiln_literal(kiln_operand(weights, 0))->extents[1];
  kiln_counted_loop loop = kiln_open_loop(emitter, kiln_fixed_index(emitter, 0),
                                          kiln_fixed_index(emitter, block_count), carried);
  kiln_code_block block = {state, emitter->loops, (int)weights->attributes->bits,
                           kiln_tile_vectors(state), loop.counter};
  block.panel_row_count = kiln_size_floor_over(state->depth.sizes[0], block_count);
  block.first_panel_row = kiln_size_multiply(block.number, block.panel_row_count);
  block.parameters =
      kiln_size_times(kiln_size_add(kiln_size_times(state->panel, block_count), block.number),
                      state->tiling->width);
  visit(&block);
  kiln_close_loop(emitter, &loop);
}

void kiln_sum_blocks(kiln_contraction *state) {
  bool has_bytes = state->tiling->product == KILN_PRODUCT_BYTE_BLOCKS;
  kiln_clear_sums(state, kiln_tile_sums(state), state->dtype);
  visit_blocks(state, kiln_tile_sums(state),
               has_bytes ? kiln_sum_block_of_bytes : kiln_sum_block_of_floats);
  kiln_store_sums(state);
}

void kiln_widen_panel(kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  emitter->vector = kiln_whole_vector(emitter, state->tiling->lanes);
  visit_blocks(state, (kiln_loop_values){0}, kiln_widen_block);
  emitter->vector = kiln_whole_vector(emitter, 1);
}
