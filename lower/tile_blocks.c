/* The inner loops of a dot whose weights are blocks of small codes. A step is a 32-bit word of codes
   for each column. A block is summed without its scale, which is applied once at its end. */
#include <math.h>

#include "lower/arithmetic.h"
#include "lower/contraction.h"

enum { WORD_BITS = 32 };

typedef struct block {
  kiln_contraction *state;
  kiln_loop_builder *loops;
  int bits;
  int vectors;
  /* A tile with fewer rows than vectors moves work from the codes to the left operand: a code is
     masked where it lies, the left element is scaled down to match, and the zero point is taken off
     at the end, times the sum of the left elements. */
  bool adjusts_left;
  kiln_instruction *zero_points[KILN_MAX_TILE_VECTORS];
  /* The block's sums; then, if the tile adjusts the left operand, each row's sum of it. */
  kiln_instruction *sums[KILN_MAX_TILE_SUMS + KILN_MAX_TILE_ROWS];
} block;

static kiln_instruction **row_sum(block *current, int row) {
  return &current->sums[current->state->height * current->vectors + row];
}

/* The code that starts at bit `first` of each word, times 2 to the power of `place`. */
static kiln_instruction *widen_code(const block *current, kiln_instruction *words, int first,
                                    int place) {
  kiln_loop_builder *loops = current->loops;
  kiln_instruction *code = kiln_emit_convert(loops, KILN_OP_BITCAST, words, KILN_U32);
  if (first > place) code = kiln_emit_with(loops, KILN_OP_SHIFT_RIGHT, code, first - place);
  if (first + current->bits < WORD_BITS) {
    code = kiln_emit_with(loops, KILN_OP_AND, code, ((1 << current->bits) - 1) << place);
  }
  return kiln_emit_cast(loops, kiln_emit_convert(loops, KILN_OP_BITCAST, code, KILN_I32), KILN_F32);
}

static void multiply_code(block *current, kiln_instruction *const *words, int first,
                          const kiln_size *depth) {
  kiln_loop_builder *loops = current->loops;
  const kiln_contraction *state = current->state;
  /* Where it lies, the highest code would count as negative. */
  int place = current->adjusts_left && first + current->bits < WORD_BITS ? first : 0;
  kiln_instruction *right[KILN_MAX_TILE_VECTORS];
  for (int vector = 0; vector < current->vectors; vector++) {
    right[vector] = widen_code(current, words[vector], first, place);
    if (current->adjusts_left) continue;
    right[vector] = kiln_emit(loops, KILN_OP_SUB, right[vector], current->zero_points[vector]);
  }
  for (int row = 0; row < state->height; row++) {
    kiln_instruction *left =
        kiln_emit_splat(loops, kiln_left_element(state, row, depth), state->tiling->lanes);
    if (current->adjusts_left) {
      *row_sum(current, row) = kiln_emit(loops, KILN_OP_ADD, *row_sum(current, row), left);
    }
    if (place > 0) left = kiln_emit_with(loops, KILN_OP_MUL, left, ldexp(1, -place));
    for (int vector = 0; vector < current->vectors; vector++) {
      kiln_instruction **sum = &current->sums[row * current->vectors + vector];
      *sum = kiln_emit_fma(loops, left, right[vector], *sum);
    }
  }
}

static void multiply_word(block *current, const kiln_size *step) {
  kiln_contraction *state = current->state;
  state->step_index.sizes[0] = step;
  kiln_prefetch_step(state, 0);
  const kiln_size *position =
      kiln_size_add(kiln_size_multiply(state->panel, state->steps.sizes[0]), step);
  kiln_instruction *words[KILN_MAX_TILE_VECTORS];
  for (int vector = 0; vector < current->vectors; vector++) {
    words[vector] = kiln_panel_vector(state, KILN_PANEL_VALUES,
                                      kiln_size_times(position, state->tiling->width), vector);
  }
  const kiln_size *first_depth = kiln_size_times(step, state->tiling->step_depth);
  for (int code = 0; code < state->tiling->step_depth; code++) {
    multiply_code(current, words, code * current->bits, kiln_size_plus(first_depth, code));
  }
}

static void load_zero_points(block *current, const kiln_size *offset) {
  const kiln_contraction *state = current->state;
  const kiln_tensor *all = kiln_literal(kiln_operand(kiln_operand(state->node, 1)->node, 2));
  for (int vector = 0; vector < current->vectors; vector++) {
    current->zero_points[vector] =
        all->rank == 0 ? kiln_emit_constant(current->loops, KILN_F32, kiln_tensor_element(all, 0))
                       : kiln_panel_vector(state, KILN_PANEL_ZERO_POINTS, offset, vector);
  }
}

static void add_scaled_sums(block *current, const kiln_size *offset) {
  kiln_contraction *state = current->state;
  kiln_loop_builder *loops = current->loops;
  for (int vector = 0; vector < current->vectors; vector++) {
    kiln_instruction *scale = kiln_panel_vector(state, KILN_PANEL_SCALES, offset, vector);
    for (int row = 0; row < state->height; row++) {
      int position = row * current->vectors + vector;
      kiln_instruction *sum = current->sums[position];
      if (current->adjusts_left) {
        kiln_instruction *excess =
            kiln_emit(loops, KILN_OP_MUL, current->zero_points[vector], *row_sum(current, row));
        sum = kiln_emit(loops, KILN_OP_SUB, sum, excess);
      }
      state->sums[position] = kiln_emit_fma(loops, sum, scale, state->sums[position]);
    }
  }
}

static void sum_block(block *current, const kiln_size *number, int64_t block_count) {
  kiln_contraction *state = current->state;
  kiln_emitter *emitter = state->emitter;
  const kiln_size *position = kiln_size_add(kiln_size_times(state->panel, block_count), number);
  const kiln_size *offset = kiln_size_times(position, state->tiling->width);
  kiln_carried sums = {current->sums, state->height * (current->vectors + current->adjusts_left)};
  kiln_instruction *zero = kiln_emit_constant(current->loops, KILN_F32, (kiln_scalar){0});
  for (int i = 0; i < sums.count; i++) {
    sums.values[i] = kiln_emit_splat(current->loops, zero, state->tiling->lanes);
  }

  if (!current->adjusts_left) load_zero_points(current, offset);
  const kiln_size *word_count = kiln_size_floor_over(state->steps.sizes[0], block_count);
  kiln_loop words = kiln_open_loop(emitter, kiln_number(emitter, 0), word_count, sums);
  multiply_word(current, kiln_size_add(kiln_size_multiply(number, word_count), words.counter));
  kiln_close_loop(emitter, &words);
  if (current->adjusts_left) load_zero_points(current, offset);
  add_scaled_sums(current, offset);
}

void kiln_sum_blocks(kiln_contraction *state) {
  kiln_emitter *emitter = state->emitter;
  const kiln_node *blocks = kiln_operand(state->node, 1)->node;
  int vectors = kiln_tile_vectors(state);
  block current = {state, emitter->loops, (int)blocks->attributes->bits, vectors,
                   state->height < vectors};
  int64_t block_count = kiln_literal(kiln_operand(blocks, 0))->extents[1];
  kiln_loop loop =
      kiln_open_loop(emitter, kiln_number(emitter, 0), kiln_number(emitter, block_count),
                     (kiln_carried){state->sums, state->height * vectors});
  sum_block(&current, loop.counter, block_count);
  kiln_close_loop(emitter, &loop);
}
