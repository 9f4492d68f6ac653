/* Quantization has no primitive of its own. It is two spellings in elementwise ops, which importers
   write and passes read back through this file:

     dequantize   (cast(codes) - zero_point) * scale
     quantize     cast(round(source / scale) + zero_point), where the cast saturates

   A scale or zero point broadcasts against what it describes, and is NULL where it is left out. */
#ifndef KILN_GRAPH_QUANTIZE_QUANTIZED_H
#define KILN_GRAPH_QUANTIZE_QUANTIZED_H

#include "graph/primitives.h"

/* What the codes of an i8 and of a u8 differ by when they stand for one number. */
enum { KILN_SIGN_OFFSET = 128 };

typedef struct kiln_quantized {
  kiln_value *codes;
  kiln_value *scale;
  kiln_value *zero_point; /* Of any type, but holding only values of the codes' type. */
} kiln_quantized;

typedef struct kiln_quantizer {
  kiln_value *source;
  kiln_value *scale;
  kiln_value *zero_point;
  kiln_dtype dtype;
  bool rounds_halves_up; /* As TensorFlow does. Else they go to even. */
} kiln_quantizer;

/* The scale has the type `dtype`. */
kiln_value *kiln_dequantize(kiln_builder *builder, kiln_quantized quantized, kiln_dtype dtype);
kiln_value *kiln_quantize(kiln_builder *builder, kiln_quantizer quantizer);

/* The first `depth` rows of what dequantize_blocks gives for these three operands. */
kiln_value *kiln_dequantize_blocks(kiln_builder *builder, kiln_quantized blocks, int bits,
                                   const kiln_size *depth);

/* Lengthens the last axis with zeros, which meet the rows that fill up a last block. */
kiln_value *kiln_pad_depth(kiln_builder *builder, kiln_value *left, const kiln_size *depth);

/* The f32 left operand of a dot with blocks of this size, padded to whole ones and rounded to 8
   bits with a scale for each. The dot can then multiply integers. */
kiln_value *kiln_round_in_blocks(kiln_builder *builder, kiln_value *left, int64_t block_size);

/* How an f32 or i32 value is dequantized from bytes, or an i8 one flipped from u8. If it is
   neither, the codes are NULL. */
kiln_quantized kiln_as_quantized(kiln_value *value);

/* How an f32 value is quantized to these bytes, with a constant zero point. If it is not, the
   source is NULL. */
kiln_quantizer kiln_as_quantizer(kiln_value *codes);

/* Turns u8 codes into i8 ones that are 128 less, or i8 codes into u8 ones that are 128 more. */
kiln_value *kiln_flip_sign(kiln_builder *builder, kiln_value *codes);

/* Whether each element is known to be a value of `dtype`. */
bool kiln_is_zero_point(const kiln_value *value, kiln_dtype dtype);

/* The zero point as `dtype`; NULL if it is known to be 0. */
kiln_value *kiln_zero_point_as(kiln_builder *builder, kiln_quantized quantized, kiln_dtype dtype);

/* For a scale or zero point, which may be NULL. */
static inline bool kiln_varies_along(const kiln_value *parameter, int64_t axis) {
  return parameter != NULL && kiln_rank(parameter) > 0 &&
         !kiln_size_is(kiln_dimension(parameter, axis), 1);
}

static inline bool kiln_is_byte(kiln_dtype dtype) {
  return dtype == KILN_U8 || dtype == KILN_I8;
}

#endif
