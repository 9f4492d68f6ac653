/* Quick loops over large constants, where the folder's evaluator would slow a load down. */
#ifndef KILN_GRAPH_QUANTIZE_WEIGHT_MATRIX_H
#define KILN_GRAPH_QUANTIZE_WEIGHT_MATRIX_H

#include "graph/quantize/quantized.h"

/* A contraction's weights as they lie in memory: lines without gaps, each of which is one row or
   one column. The last axis gives the columns, and all others the rows, in some order. */
typedef struct kiln_weight_matrix {
  kiln_tensor tensor; /* It may be unaligned. */
  bool lines_are_columns;
  int64_t line_count;
  int64_t line_length;
} kiln_weight_matrix;

/* Whether the right operand of `contraction`, or what stands for it, is one constant matrix. */
bool kiln_is_weight_matrix(const kiln_node *contraction, const kiln_value *weights);

/* Weights that lie in no such order are copied, to last as long as `arena`. */
kiln_weight_matrix kiln_weight_matrix_of(kiln_arena *arena, const kiln_tensor *weights);

/* A tensor of `dtype` that lies as the matrix does, and lasts as long as `arena`. */
kiln_tensor *kiln_allocate_like(kiln_arena *arena, const kiln_weight_matrix *matrix,
                                kiln_dtype dtype);

/* A dense tensor with one element for each of the matrix's columns, at its rank. */
kiln_tensor *kiln_allocate_columns(kiln_arena *arena, const kiln_weight_matrix *matrix,
                                   kiln_dtype dtype);

/* The i32 sum of each column of a matrix of bytes. */
kiln_value *kiln_column_sums(kiln_builder *builder, const kiln_value *codes);

/* Codes less their zero point, as a constant of i8. NULL if they do not fit in it, or the zero
   point is not constant along each column. `known` remembers results, for shared weights. */
kiln_value *kiln_centre_weights(kiln_builder *builder, kiln_map *known, kiln_quantized weights);

/* As kiln_flip_sign for a matrix of u8, but quick. One of i8 is returned as it is. */
kiln_value *kiln_signed_weights(kiln_builder *builder, kiln_map *known, kiln_value *codes);

#endif
