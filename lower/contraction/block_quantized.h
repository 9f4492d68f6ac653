/* The microkernels for weights that are blocks of small codes. A panel row is a 32-bit word of
   codes for each column. A block is summed without its scale, which is applied once at its end. */
#ifndef KILN_LOWER_CONTRACTION_BLOCK_QUANTIZED_H
#define KILN_LOWER_CONTRACTION_BLOCK_QUANTIZED_H

#include "lower/contraction/contraction.h"

/* The block in hand. */
typedef struct kiln_code_block {
  kiln_contraction *state;
  kiln_loop_builder *loops;
  int bits;
  int vectors;
  const kiln_size *number;
  const kiln_size *first_panel_row;
  const kiln_size *panel_row_count;
  const kiln_size *parameters; /* Where its scales and zero points are, in their panels. */
} kiln_code_block;

/* A panel row's words, one vector after another. */
void kiln_load_words(const kiln_code_block *block, const kiln_size *panel_row, int place_in_trip,
                     kiln_instruction **out_words);
kiln_instruction *kiln_block_scale(const kiln_code_block *block, int vector);
kiln_instruction *kiln_block_zero_point(const kiln_code_block *block, int vector);

/* Both add the block to the tile's sums. The left operand is floats, or a byte_blocks. */
void kiln_sum_block_of_floats(const kiln_code_block *block);
void kiln_sum_block_of_bytes(const kiln_code_block *block);

/* Writes the block's weights to the widened panel. */
void kiln_widen_block(const kiln_code_block *block);

#endif
