/* Codes are widened to bytes in registers, and meet a left operand of signed bytes. The panels'
   words are interleaved, so that one mask picks four neighbouring codes. */
#include <limits.h>

#include "lower/contraction/block_quantized.h"
#include "lower/emit/element.h"
#include "lower/math/elementwise.h"

enum { QUADS = KILN_BYTE_BLOCK_GRAIN / KILN_BYTES_PER_LANE, EACH_BYTE = 0x01010101 };
enum { LEFT_BYTES, LEFT_SCALES, LEFT_SUMS };

static const kiln_value *left_part(const kiln_code_block *block, int part) {
  return kiln_operand(kiln_operand(block->state->node, 0)->node, part);
}

static kiln_instruction *widen_quad(const kiln_code_block *block, kiln_instruction *words,
                                    int quad) {
  if (block->bits == CHAR_BIT) return words;
  if (quad > 0)
    words = kiln_emit_immediate(block->loops, KILN_OP_SHIFT_RIGHT, words, quad * block->bits);
  return kiln_emit_immediate(block->loops, KILN_OP_AND, words,
                             ((1 << block->bits) - 1) * EACH_BYTE);
}

static void multiply_grain(const kiln_code_block *block, const kiln_size *first_panel_row,
                           kiln_instruction **sums) {
  const kiln_contraction *state = block->state;
  int quads_per_word = CHAR_BIT / block->bits;
  kiln_instruction *words[KILN_MAX_TILE_VECTORS];
  kiln_instruction *codes[KILN_MAX_TILE_VECTORS][QUADS];
  for (int quad = 0; quad < QUADS; quad++) {
    int panel_row = quad / quads_per_word;
    if (quad % quads_per_word == 0) {
      kiln_load_words(block, kiln_size_plus(first_panel_row, panel_row), panel_row, words);
    }
    for (int vector = 0; vector < block->vectors; vector++) {
      codes[vector][quad] = widen_quad(block, words[vector], quad % quads_per_word);
    }
  }
  kiln_lane_dot kind = block->bits < CHAR_BIT ? KILN_DOT_OF_SMALL_BYTES : KILN_DOT_OF_BYTES;
  const kiln_size *first_quad = kiln_size_times(first_panel_row, quads_per_word);
  for (int row = 0; row < state->height; row++) {
    kiln_instruction *left[QUADS];
    for (int quad = 0; quad < QUADS; quad++) {
      left[quad] = kiln_left_lane(state, left_part(block, LEFT_BYTES), row,
                                  kiln_size_plus(first_quad, quad));
    }
    for (int vector = 0; vector < block->vectors; vector++) {
      kiln_instruction **sum = &sums[row * block->vectors + vector];
      *sum = kiln_emit_lane_dot(block->loops, kind, *sum, codes[vector], left, QUADS);
    }
  }
}

static kiln_instruction *left_parameter(const kiln_code_block *block, int part, int row) {
  kiln_index index = block->state->row_indices[row];
  index.sizes[index.rank - 1] = block->number;
  return kiln_element(block->state->emitter, left_part(block, part), &index);
}

static void add_scaled_sums(const kiln_code_block *block, kiln_instruction *const *sums) {
  kiln_loop_builder *loops = block->loops;
  for (int vector = 0; vector < block->vectors; vector++) {
    kiln_instruction *scale = kiln_block_scale(block, vector);
    kiln_instruction *offset =
        kiln_emit_unary(loops, KILN_OP_NEG, kiln_block_zero_point(block, vector));
    for (int row = 0; row < block->state->height; row++) {
      int position = row * block->vectors + vector;
      kiln_instruction *sum = kiln_emit_fma(loops, offset, left_parameter(block, LEFT_SUMS, row),
                                            kiln_emit_cast(loops, sums[position], KILN_F32));
      sum = kiln_emit(loops, KILN_OP_MUL, sum, left_parameter(block, LEFT_SCALES, row));
      kiln_instruction **total = &block->state->sums[position];
      *total = kiln_emit_fma(loops, sum, scale, *total);
    }
  }
}

void kiln_sum_block_of_bytes(const kiln_code_block *block) {
  kiln_contraction *state = block->state;
  kiln_emitter *emitter = state->emitter;
  kiln_instruction *sums[KILN_MAX_TILE_SUMS];
  kiln_loop_values carried = {sums, state->height * block->vectors};
  kiln_clear_sums(state, carried, KILN_I32);
  int grain_panel_rows = KILN_BYTE_BLOCK_GRAIN / state->tiling->lane_depth;
  kiln_counted_loop grains =
      kiln_open_loop(emitter, kiln_fixed_index(emitter, 0),
                     kiln_size_floor_over(block->panel_row_count, grain_panel_rows), carried);
  multiply_grain(
      block,
      kiln_size_add(block->first_panel_row, kiln_size_times(grains.counter, grain_panel_rows)),
      sums);
  kiln_close_loop(emitter, &grains);
  add_scaled_sums(block, sums);
}
