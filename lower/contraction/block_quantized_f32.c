/* Codes are widened to floats in registers. */
#include <math.h>

#include "lower/contraction/block_quantized.h"
#include "lower/math/elementwise.h"

enum { WORD_BITS = 32 };

typedef struct float_block {
  const kiln_code_block *block;
  int height;
  /* A tile with fewer rows than vectors moves work from the codes to the left operand: a code is
     masked where it lies, the left element is scaled down to match, and the zero point is taken off
     at the end, times the sum of the left elements. */
  bool adjusts_left;
  kiln_instruction *zero_points[KILN_MAX_TILE_VECTORS];
  /* The block's sums; then, if the tile adjusts the left operand, each row's sum of it. */
  kiln_instruction *sums[KILN_MAX_TILE_SUMS + KILN_MAX_TILE_ROWS];
} float_block;

static kiln_instruction **row_sum(float_block *current, int row) {
  return &current->sums[current->height * current->block->vectors + row];
}

/* The code that starts at bit `first` of each word, times 2 to the power of `place`. */
static kiln_instruction *widen_code(const kiln_code_block *block, kiln_instruction *words,
                                    int first, int place) {
  kiln_loop_builder *loops = block->loops;
  kiln_instruction *code = kiln_emit_convert(loops, KILN_OP_BITCAST, words, KILN_U32);
  if (first > place) code = kiln_emit_immediate(loops, KILN_OP_SHIFT_RIGHT, code, first - place);
  if (first + block->bits < WORD_BITS) {
    code = kiln_emit_immediate(loops, KILN_OP_AND, code, ((1 << block->bits) - 1) << place);
  }
  return kiln_emit_cast(loops, kiln_emit_convert(loops, KILN_OP_BITCAST, code, KILN_I32), KILN_F32);
}

static void multiply_code(float_block *current, kiln_instruction *const *words, int first,
                          const kiln_size *depth) {
  const kiln_code_block *block = current->block;
  kiln_loop_builder *loops = block->loops;
  /* Where it lies, the highest code would count as negative. */
  int place = current->adjusts_left && first + block->bits < WORD_BITS ? first : 0;
  kiln_instruction *right[KILN_MAX_TILE_VECTORS];
  for (int vector = 0; vector < block->vectors; vector++) {
    right[vector] = widen_code(block, words[vector], first, place);
    if (current->adjusts_left) continue;
    right[vector] = kiln_emit(loops, KILN_OP_SUB, right[vector], current->zero_points[vector]);
  }
  for (int row = 0; row < current->height; row++) {
    kiln_instruction *left = kiln_emit_splat(loops, kiln_left_element(block->state, row, depth),
                                             block->state->tiling->lanes);
    if (current->adjusts_left) {
      *row_sum(current, row) = kiln_emit(loops, KILN_OP_ADD, *row_sum(current, row), left);
    }
    if (place > 0) left = kiln_emit_immediate(loops, KILN_OP_MUL, left, ldexp(1, -place));
    for (int vector = 0; vector < block->vectors; vector++) {
      kiln_instruction **sum = &current->sums[row * block->vectors + vector];
      *sum = kiln_emit_fma(loops, left, right[vector], *sum);
    }
  }
}

static void multiply_word(float_block *current, const kiln_size *panel_row) {
  const kiln_code_block *block = current->block;
  int codes = block->state->tiling->lane_depth;
  kiln_instruction *words[KILN_MAX_TILE_VECTORS];
  kiln_load_words(block, panel_row, 0, words);
  for (int code = 0; code < codes; code++) {
    multiply_code(current, words, code * block->bits,
                  kiln_size_plus(kiln_size_times(panel_row, codes), code));
  }
}

static void add_scaled_sums(float_block *current) {
  const kiln_code_block *block = current->block;
  kiln_loop_builder *loops = block->loops;
  for (int vector = 0; vector < block->vectors; vector++) {
    kiln_instruction *scale = kiln_block_scale(block, vector);
    for (int row = 0; row < current->height; row++) {
      int position = row * block->vectors + vector;
      kiln_instruction *sum = current->sums[position];
      if (current->adjusts_left) {
        kiln_instruction *offset =
            kiln_emit_unary(loops, KILN_OP_NEG, kiln_block_zero_point(block, vector));
        sum = kiln_emit_fma(loops, offset, *row_sum(current, row), sum);
      }
      kiln_instruction **total = &block->state->sums[position];
      *total = kiln_emit_fma(loops, sum, scale, *total);
    }
  }
}

void kiln_sum_block_of_floats(const kiln_code_block *block) {
  kiln_emitter *emitter = block->state->emitter;
  int height = block->state->height;
  float_block current = {block, height, height < block->vectors};
  kiln_loop_values sums = {current.sums, height * (block->vectors + current.adjusts_left)};
  kiln_clear_sums(block->state, sums, KILN_F32);
  for (int vector = 0; !current.adjusts_left && vector < block->vectors; vector++) {
    current.zero_points[vector] = kiln_block_zero_point(block, vector);
  }
  kiln_counted_loop words =
      kiln_open_loop(emitter, kiln_fixed_index(emitter, 0), block->panel_row_count, sums);
  multiply_word(&current, kiln_size_add(block->first_panel_row, words.counter));
  kiln_close_loop(emitter, &words);
  add_scaled_sums(&current);
}

void kiln_widen_block(const kiln_code_block *block) {
  kiln_emitter *emitter = block->state->emitter;
  const kiln_tiling *tiling = block->state->tiling;
  kiln_instruction *panel = kiln_part_buffer(block->state, KILN_PANEL_WIDENED);
  kiln_counted_loop loop = kiln_open_loop(emitter, kiln_fixed_index(emitter, 0),
                                          block->panel_row_count, (kiln_loop_values){0});
  const kiln_size *panel_row = kiln_size_add(block->first_panel_row, loop.counter);
  kiln_instruction *words[KILN_MAX_TILE_VECTORS];
  kiln_load_words(block, panel_row, 0, words);
  const kiln_size *start =
      kiln_size_add(kiln_size_times(panel_row, (int64_t)tiling->lane_depth * tiling->width),
                    emitter->vector.lane);
  for (int vector = 0; vector < block->vectors; vector++) {
    kiln_instruction *zero_point = kiln_block_zero_point(block, vector);
    kiln_instruction *scale = kiln_block_scale(block, vector);
    for (int code = 0; code < tiling->lane_depth; code++) {
      kiln_instruction *weight = widen_code(block, words[vector], code * block->bits, 0);
      weight = kiln_emit(block->loops, KILN_OP_SUB, weight, zero_point);
      weight = kiln_emit(block->loops, KILN_OP_MUL, weight, scale);
      int64_t place = (int64_t)code * tiling->width + (int64_t)vector * tiling->lanes;
      kiln_store(emitter, panel, KILN_F32, kiln_size_plus(start, place), weight);
    }
  }
  kiln_close_loop(emitter, &loop);
}
