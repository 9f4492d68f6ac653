#include "graph/quantize/weight_matrix.h"

#include "base/integer.h"

/* Loops of a constant length become vectors without further help. */
enum { CHUNK = 32 };

bool kiln_is_weight_matrix(const kiln_node *contraction, const kiln_value *weights) {
  const kiln_tensor *literal = kiln_literal(weights);
  if (literal == NULL || kiln_tensor_count(literal) == 0) return false;
  if (contraction->op != KILN_OP_DOT) return true;
  const int64_t *sides = literal->extents + literal->rank - 2;
  return kiln_tensor_count(literal) == sides[0] * sides[1];
}

/* Whether some order of the axes makes the tensor row-major without gaps. */
static bool fills_its_memory(const kiln_tensor *tensor) {
  int64_t filled = 1;
  for (int round = 0; round < tensor->rank; round++) {
    for (int axis = 0; axis < tensor->rank; axis++) {
      if (tensor->strides[axis] == filled) filled *= tensor->extents[axis];
    }
  }
  return filled == kiln_tensor_count(tensor);
}

kiln_weight_matrix kiln_weight_matrix_of(kiln_arena *arena, const kiln_tensor *weights) {
  int last = weights->rank - 1;
  int64_t columns = weights->extents[last];
  int64_t rows = kiln_tensor_count(weights) / columns;
  if (fills_its_memory(weights) && (columns == 1 || weights->strides[last] == rows)) {
    return (kiln_weight_matrix){*weights, true, columns, rows};
  }
  kiln_weight_matrix matrix = {*weights, false, rows, columns};
  if (!fills_its_memory(weights) || weights->strides[last] != 1) {
    kiln_raise_if_error(kiln_tensor_make_dense(weights, &matrix.tensor));
    kiln_buffer_release_with(arena, matrix.tensor.buffer);
  }
  return matrix;
}

kiln_tensor *kiln_allocate_like(kiln_arena *arena, const kiln_weight_matrix *matrix,
                                kiln_dtype dtype) {
  const kiln_tensor *model = &matrix->tensor;
  kiln_tensor *tensor = kiln_tensor_within(arena, dtype, model->rank, model->extents);
  memcpy(tensor->strides, model->strides, sizeof model->strides);
  return tensor;
}

kiln_tensor *kiln_allocate_columns(kiln_arena *arena, const kiln_weight_matrix *matrix,
                                   kiln_dtype dtype) {
  kiln_tensor shape = matrix->tensor;
  for (int axis = 0; axis < shape.rank - 1; axis++) {
    shape.extents[axis] = 1;
  }
  kiln_tensor *tensor = kiln_tensor_within(arena, dtype, shape.rank, shape.extents);
  memset(tensor->data, 0, kiln_tensor_bytes(tensor));
  return tensor;
}

/* A byte of either type is (its bits ^ offset) - offset. */
static int sign_offset(kiln_dtype dtype) {
  return dtype == KILN_I8 ? KILN_SIGN_OFFSET : 0;
}

static inline void add_bytes(uint32_t *restrict sums, const uint8_t *restrict bytes, int64_t count,
                             int offset) {
  for (int64_t i = 0; i < count; i++) {
    sums[i] += (bytes[i] ^ offset) - offset;
  }
}

static void add_row(uint32_t *sums, const uint8_t *row, int64_t length, int offset) {
  int64_t first = 0;
  for (; first + CHUNK <= length; first += CHUNK) {
    add_bytes(sums + first, row + first, CHUNK, offset);
  }
  add_bytes(sums + first, row + first, length - first, offset);
}

static uint32_t sum_column(const uint8_t *column, int64_t length, int offset) {
  uint32_t lanes[CHUNK] = {0};
  for (int64_t first = 0; first < length; first += CHUNK) {
    add_row(lanes, column + first, kiln_smaller(CHUNK, length - first), offset);
  }
  uint32_t sum = 0;
  for (int i = 0; i < CHUNK; i++) {
    sum += lanes[i];
  }
  return sum;
}

kiln_value *kiln_column_sums(kiln_builder *builder, const kiln_value *codes) {
  kiln_arena *scratch = &kiln_builder_module(builder)->scratch;
  kiln_weight_matrix matrix = kiln_weight_matrix_of(scratch, kiln_literal(codes));
  kiln_tensor *result = kiln_allocate_columns(scratch, &matrix, KILN_I32);
  uint32_t *sums = result->data;
  int offset = sign_offset(codes->type.dtype);
  for (int64_t i = 0; i < matrix.line_count; i++) {
    const uint8_t *line = (const uint8_t *)matrix.tensor.data + i * matrix.line_length;
    if (matrix.lines_are_columns) {
      sums[i] = sum_column(line, matrix.line_length, offset);
    } else {
      add_row(sums, line, matrix.line_length, offset);
    }
  }
  return kiln_constant(builder, result);
}

/* Returns 0 if each difference fits in an i8. The zero points have had `offset` added. */
static inline int subtract_bytes(int8_t *restrict centred, const uint8_t *restrict codes,
                                 const uint8_t *restrict zero_points, int64_t count, int offset) {
  int misfits = 0;
  for (int64_t i = 0; i < count; i++) {
    int difference = (codes[i] ^ offset) - zero_points[i];
    centred[i] = (int8_t)difference;
    misfits |= difference - (int8_t)difference;
  }
  return misfits;
}

static bool centre_line(int8_t *centred, const uint8_t *codes, const uint8_t *zero_points,
                        int64_t length, int offset) {
  int misfits = 0;
  int64_t i = 0;
  for (; i + CHUNK <= length; i += CHUNK) {
    misfits |= subtract_bytes(centred + i, codes + i, zero_points + i, CHUNK, offset);
  }
  return (misfits | subtract_bytes(centred + i, codes + i, zero_points + i, length - i, offset)) ==
         0;
}

/* `zero_points` is an i32 for each column, or one for all. */
static const kiln_tensor *centre(kiln_arena *arena, const kiln_tensor *codes,
                                 const kiln_tensor *zero_points) {
  kiln_weight_matrix matrix = kiln_weight_matrix_of(arena, codes);
  int offset = sign_offset(codes->dtype);
  int64_t length = matrix.line_length;
  int64_t columns = codes->extents[codes->rank - 1];
  uint8_t *by_column = KILN_NEW_ARRAY(arena, uint8_t, columns);
  for (int64_t i = 0; i < columns; i++) {
    int64_t position = kiln_tensor_count(zero_points) == 1 ? 0 : i;
    by_column[i] = (uint8_t)(kiln_tensor_element(zero_points, position).integer + offset);
  }
  uint8_t *along_line =
      matrix.lines_are_columns ? KILN_NEW_ARRAY(arena, uint8_t, length) : by_column;
  kiln_tensor *centred = kiln_allocate_like(arena, &matrix, KILN_I8);
  for (int64_t i = 0; i < matrix.line_count; i++) {
    if (matrix.lines_are_columns) memset(along_line, by_column[i], length);
    const uint8_t *line = (const uint8_t *)matrix.tensor.data + i * length;
    if (!centre_line((int8_t *)centred->data + i * length, line, along_line, length, offset)) {
      return NULL;
    }
  }
  kiln_buffer_evict(matrix.tensor.buffer, matrix.tensor.data, kiln_tensor_bytes(codes));
  return centred;
}

kiln_value *kiln_centre_weights(kiln_builder *builder, kiln_map *known, kiln_quantized weights) {
  kiln_value *zero_point = kiln_zero_point_as(builder, weights, KILN_I32);
  if (zero_point == NULL) {
    if (weights.codes->type.dtype == KILN_I8) return weights.codes;
    zero_point = kiln_scalar_constant(builder, KILN_I32, (kiln_scalar){0});
  }
  const kiln_tensor *key[] = {kiln_literal(weights.codes), kiln_literal(zero_point)};
  if (key[1] == NULL) return NULL;
  if (key[1]->rank > 0 && kiln_tensor_count(key[1]) != key[1]->extents[key[1]->rank - 1]) {
    return NULL;
  }
  void **slot = kiln_map_slot(known, (const void *)key, sizeof key);
  if (*slot == NULL) *slot = (void *)centre(known->arena, key[0], key[1]);
  return *slot == NULL ? NULL : kiln_constant(builder, *slot);
}

kiln_value *kiln_signed_weights(kiln_builder *builder, kiln_map *known, kiln_value *codes) {
  if (codes->type.dtype == KILN_I8) return codes;
  kiln_value *middle = kiln_number_like(builder, codes, KILN_SIGN_OFFSET);
  return kiln_centre_weights(builder, known, (kiln_quantized){codes, .zero_point = middle});
}
