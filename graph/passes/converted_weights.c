/* --weights: stores the f32 constants of dots in a smaller format. The result is what a model that
   was quantized ahead of time would be imported as. A matrix that the format cannot hold stays.

   The loops work on chunks of a constant length, which the compiler turns into vectors. */
#include <float.h>
#include <limits.h>
#include <math.h>

#include "base/integer.h"
#include "graph/passes/rewrite.h"
#include "graph/quantize/weight_matrix.h"

enum { CHUNK = 32, BLOCK_SIZE = CHUNK, NIBBLE_BITS = 4, NIBBLE_MIDDLE = 8, LARGEST_NIBBLE = 15 };
enum { SIGN_BIT = 31, INFINITY_BITS = 0x7f800000 };

typedef struct converted {
  const kiln_tensor *codes; /* NULL if the matrix stays. */
  const kiln_tensor *scales;
} converted;

typedef union chunk {
  float reals[CHUNK];
  int32_t bits[CHUNK];
} chunk;

/* Fills up with zeros past the end of the line, and returns how many came from it. */
static int load_chunk(const kiln_weight_matrix *matrix, int64_t line, int64_t first, chunk *out) {
  const char *start =
      (const char *)matrix->tensor.data + (line * matrix->line_length + first) * sizeof(float);
  if (first + CHUNK <= matrix->line_length) {
    memcpy(out, start, sizeof *out);
    return CHUNK;
  }
  *out = (chunk){0};
  memcpy(out, start, (matrix->line_length - first) * sizeof(float));
  return (int)(matrix->line_length - first);
}

/* Magnitudes order as their bits do, with NaN above infinity. */
static void raise_to_magnitudes(chunk *restrict largest, const chunk *restrict values) {
  for (int i = 0; i < CHUNK; i++) {
    int32_t magnitude = values->bits[i] & INT32_MAX;
    largest->bits[i] = magnitude > largest->bits[i] ? magnitude : largest->bits[i];
  }
}

/* NaN if any is. */
static float greatest(const chunk *magnitudes) {
  int best = 0;
  for (int i = 0; i < CHUNK; i++) {
    if (magnitudes->bits[i] > magnitudes->bits[best]) best = i;
  }
  return magnitudes->reals[best];
}

/* f16 */

/* Adding a power of two that is 2^13 times as large rounds a magnitude to an f16's precision, and
   leaves its significand in the lowest bits. Below the least normal f16, that power stays put. */
static void round_to_halves(const chunk *restrict values, uint16_t *restrict halves) {
  enum { DROPPED_BITS = 13, HALF_SIGN_BIT = 15, LEAST_NORMAL = 113 << (FLT_MANT_DIG - 1) };
  chunk magnitudes;
  chunk powers;
  for (int i = 0; i < CHUNK; i++) {
    magnitudes.bits[i] = values->bits[i] & INT32_MAX;
    int32_t exponent = values->bits[i] & INFINITY_BITS;
    exponent = exponent > LEAST_NORMAL ? exponent : LEAST_NORMAL;
    halves[i] = (uint16_t)((exponent - LEAST_NORMAL) >> DROPPED_BITS |
                           (uint32_t)values->bits[i] >> SIGN_BIT << HALF_SIGN_BIT);
    powers.bits[i] = (int32_t)((uint32_t)exponent + (DROPPED_BITS << (FLT_MANT_DIG - 1)));
  }
  for (int i = 0; i < CHUNK; i++) {
    magnitudes.reals[i] += powers.reals[i];
  }
  for (int i = 0; i < CHUNK; i++) {
    halves[i] += (uint16_t)magnitudes.bits[i];
  }
}

static converted to_f16(kiln_arena *arena, const kiln_weight_matrix *matrix) {
  const float largest_half = 65504;
  kiln_tensor *halves = kiln_allocate_like(arena, matrix, KILN_F16);
  uint16_t *next = halves->data;
  chunk largest = {0};
  for (int64_t line = 0; line < matrix->line_count; line++) {
    for (int64_t first = 0; first < matrix->line_length; first += CHUNK) {
      chunk values;
      uint16_t rounded[CHUNK];
      int count = load_chunk(matrix, line, first, &values);
      raise_to_magnitudes(&largest, &values);
      round_to_halves(&values, rounded);
      next = mempcpy(next, rounded, count * sizeof *rounded);
    }
  }
  return (converted){greatest(&largest) <= largest_half ? halves : NULL};
}

/* int8: symmetric, with a scale for each column */

/* The factor that scales a weight. A scale too small to invert makes all of them 0. */
static float inverse(float scale) {
  return fabsf(scale) >= FLT_MIN ? 1 / scale : 0;
}

/* The greatest magnitude in each column. */
static chunk *measure_columns(kiln_arena *arena, const kiln_weight_matrix *matrix,
                              int64_t columns) {
  chunk *largest = KILN_NEW_ARRAY(arena, chunk, kiln_ceil_divide(columns, CHUNK));
  for (int64_t line = 0; line < matrix->line_count; line++) {
    chunk in_line = {0};
    for (int64_t first = 0; first < matrix->line_length; first += CHUNK) {
      chunk values;
      load_chunk(matrix, line, first, &values);
      raise_to_magnitudes(matrix->lines_are_columns ? &in_line : &largest[first / CHUNK], &values);
    }
    if (matrix->lines_are_columns) largest[line / CHUNK].reals[line % CHUNK] = greatest(&in_line);
  }
  return largest;
}

/* Truncation rounds down only what is positive, so an offset first makes the values so. */
static void round_to_bytes(const chunk *restrict values, const chunk *restrict factors,
                           int8_t *restrict codes) {
  for (int i = 0; i < CHUNK; i++) {
    float raised = values->reals[i] * factors->reals[i] + (KILN_SIGN_OFFSET + 0.5F);
    codes[i] = (int8_t)((int)raised - KILN_SIGN_OFFSET);
  }
}

static converted to_int8(kiln_arena *arena, const kiln_weight_matrix *matrix) {
  kiln_tensor *scales = kiln_allocate_columns(arena, matrix, KILN_F32);
  int64_t columns = kiln_tensor_count(scales);
  chunk *factors = measure_columns(arena, matrix, columns);
  for (int64_t column = 0; column < columns; column++) {
    float *factor = &factors[column / CHUNK].reals[column % CHUNK];
    if (!isfinite(*factor)) return (converted){0};
    ((float *)scales->data)[column] = *factor / INT8_MAX;
    *factor = inverse(*factor / INT8_MAX);
  }
  kiln_tensor *codes = kiln_allocate_like(arena, matrix, KILN_I8);
  int8_t *next = codes->data;
  for (int64_t line = 0; line < matrix->line_count; line++) {
    chunk of_line;
    for (int i = 0; matrix->lines_are_columns && i < CHUNK; i++) {
      of_line.reals[i] = factors[line / CHUNK].reals[line % CHUNK];
    }
    for (int64_t first = 0; first < matrix->line_length; first += CHUNK) {
      chunk values;
      int8_t rounded[CHUNK];
      int count = load_chunk(matrix, line, first, &values);
      round_to_bytes(&values, matrix->lines_are_columns ? &of_line : &factors[first / CHUNK],
                     rounded);
      next = mempcpy(next, rounded, count);
    }
  }
  return (converted){codes, scales};
}

/* int4: a scale for each block, which gives the weight of the greatest magnitude the code 0 */

/* One block of each of several columns, row by row, with zeros past the matrix's edges. */
static void load_blocks(const kiln_weight_matrix *matrix, int64_t first_row, int64_t first_column,
                        chunk *out_rows) {
  int64_t first_line = matrix->lines_are_columns ? first_column : first_row;
  int64_t first = matrix->lines_are_columns ? first_row : first_column;
  for (int i = 0; i < CHUNK; i++) {
    chunk line = {0};
    if (first_line + i < matrix->line_count) load_chunk(matrix, first_line + i, first, &line);
    if (!matrix->lines_are_columns) out_rows[i] = line;
    for (int row = 0; matrix->lines_are_columns && row < BLOCK_SIZE; row++) {
      out_rows[row].reals[i] = line.reals[row];
    }
  }
}

/* Returns false if a weight is not finite. */
static bool scale_blocks(const chunk *restrict rows, chunk *restrict out_scales) {
  chunk extremes = {0};
  for (int row = 0; row < BLOCK_SIZE; row++) {
    for (int i = 0; i < CHUNK; i++) {
      int32_t bits = rows[row].bits[i];
      extremes.bits[i] =
          (bits & INT32_MAX) > (extremes.bits[i] & INT32_MAX) ? bits : extremes.bits[i];
    }
  }
  for (int i = 0; i < CHUNK; i++) {
    if (!isfinite(extremes.reals[i])) return false;
    out_scales->reals[i] = extremes.reals[i] / -NIBBLE_MIDDLE;
  }
  return true;
}

static inline int round_to_nibble(float scaled) {
  int code = (int)(scaled + (NIBBLE_MIDDLE + 0.5F));
  return code < LARGEST_NIBBLE ? code : LARGEST_NIBBLE;
}

/* Two rows make each row of bytes. */
static void pack_blocks(const chunk *restrict rows, const chunk *scales,
                        chunk *restrict out_bytes) {
  chunk factors;
  for (int i = 0; i < CHUNK; i++) {
    factors.reals[i] = inverse(scales->reals[i]);
  }
  for (int row = 0; row < BLOCK_SIZE; row += 2) {
    for (int i = 0; i < CHUNK; i++) {
      int low = round_to_nibble(rows[row].reals[i] * factors.reals[i]);
      int high = round_to_nibble(rows[row + 1].reals[i] * factors.reals[i]);
      out_bytes[row / 2].bits[i] = low | high << NIBBLE_BITS;
    }
  }
}

static bool convert_blocks(const kiln_weight_matrix *matrix, int64_t block, int64_t first_column,
                           converted result) {
  chunk rows[BLOCK_SIZE];
  chunk scales;
  chunk bytes[BLOCK_SIZE / 2];
  load_blocks(matrix, block * BLOCK_SIZE, first_column, rows);
  if (!scale_blocks(rows, &scales)) return false;
  pack_blocks(rows, &scales, bytes);
  const int64_t *extents = result.codes->extents;
  for (int i = 0; i < kiln_smaller(CHUNK, extents[0] - first_column); i++) {
    int64_t position = (first_column + i) * extents[1] + block;
    ((float *)result.scales->data)[position] = scales.reals[i];
    uint8_t *codes = (uint8_t *)result.codes->data + position * KILN_COUNT_OF(bytes);
    for (int j = 0; j < KILN_COUNT_OF(bytes); j++) {
      codes[j] = (uint8_t)bytes[j].bits[i];
    }
  }
  return true;
}

static converted to_int4(kiln_arena *arena, const kiln_weight_matrix *matrix) {
  const int64_t *sides = matrix->tensor.extents + matrix->tensor.rank - 2;
  int64_t extents[] = {sides[1], kiln_ceil_divide(sides[0], BLOCK_SIZE), BLOCK_SIZE / 2};
  converted result = {kiln_tensor_within(arena, KILN_U8, 3, extents),
                      kiln_tensor_within(arena, KILN_F32, 2, extents)};
  for (int64_t column = 0; column < extents[0]; column += CHUNK) {
    for (int64_t block = 0; block < extents[1]; block++) {
      if (!convert_blocks(matrix, block, column, result)) return (converted){0};
    }
  }
  return result;
}

/* The rewrite */

/* Dots that share their weights share the result. */
static const converted *convert(kiln_rewriter *rewriter, const kiln_tensor *weights) {
  static converted (*const converters[])(kiln_arena *, const kiln_weight_matrix *) = {
      [KILN_WEIGHTS_F16] = to_f16, [KILN_WEIGHTS_INT8] = to_int8, [KILN_WEIGHTS_INT4] = to_int4};
  kiln_map *known = rewriter->context;
  void **slot = kiln_map_slot(known, (const void *)&weights, sizeof(void *));
  if (*slot != NULL) return *slot;
  kiln_weight_matrix matrix = kiln_weight_matrix_of(known->arena, weights);
  converted result = converters[rewriter->optimizer->flags->weights](known->arena, &matrix);
  kiln_buffer_evict(matrix.tensor.buffer, matrix.tensor.data, kiln_tensor_bytes(weights));
  if (result.codes != NULL) result.codes->buffer->is_load_only = true;
  return *slot = kiln_arena_copy(known->arena, &result, 1, sizeof result);
}

static kiln_value *widened(kiln_builder *builder, const converted *weights,
                           const kiln_size *depth) {
  kiln_quantized quantized = {kiln_constant(builder, weights->codes)};
  if (weights->scales != NULL) quantized.scale = kiln_constant(builder, weights->scales);
  if (weights->codes->dtype != KILN_U8) return kiln_dequantize(builder, quantized, KILN_F32);
  quantized.zero_point = kiln_number_like(builder, quantized.scale, NIBBLE_MIDDLE);
  return kiln_dequantize_blocks(builder, quantized, NIBBLE_BITS, depth);
}

static kiln_value *convert_dot(kiln_rewriter *rewriter, kiln_node *node) {
  if (node->op != KILN_OP_DOT || node->attributes->dtype != KILN_F32) return NULL;
  const kiln_value *right = kiln_operand(node, 1);
  if (right->type.dtype != KILN_F32 || !kiln_is_weight_matrix(node, right)) return NULL;
  const converted *weights = convert(rewriter, kiln_literal(right));
  if (weights->codes == NULL) return NULL;
  kiln_builder *builder = rewriter->builder;
  kiln_value *left = kiln_operand(node, 0);
  if (rewriter->optimizer->flags->weights == KILN_WEIGHTS_INT4) {
    left = kiln_round_in_blocks(builder, left, BLOCK_SIZE);
  }
  kiln_value *wide = widened(builder, weights, kiln_dimension(left, kiln_rank(left) - 1));
  return kiln_dot(builder, left, wide, KILN_F32);
}

bool kiln_convert_weights(kiln_optimizer *optimizer) {
  if (optimizer->flags->weights == KILN_WEIGHTS_ORIGINAL) return false;
  kiln_map known = {&optimizer->module->scratch};
  if (!kiln_rewrite(optimizer, (kiln_rewrite_plan){convert_dot, .context = &known})) return false;
  kiln_keep_weights_small(optimizer);
  return true;
}
