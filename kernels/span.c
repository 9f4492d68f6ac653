#include "kernels/span.h"

#include "base/integer.h"

#define LOAD_AS(type, field)                                 \
  for (int64_t i = 0; i < count; i++) {                      \
    out_scalars[i].field = ((const type *)data)[i * stride]; \
  }

#define STORE_AS(type, field)                            \
  for (int64_t i = 0; i < count; i++) {                  \
    ((type *)data)[i * stride] = (type)scalars[i].field; \
  }

void kiln_span_load(const kiln_span *span, kiln_scalar *out_scalars) {
  const char *data = span->data;
  int64_t stride = span->stride;
  int64_t count = span->count;
  switch (span->dtype) {
    case KILN_F32:
      LOAD_AS(float, real);
      break;
    case KILN_F64:
      LOAD_AS(double, real);
      break;
    case KILN_I8:
      LOAD_AS(int8_t, integer);
      break;
    case KILN_U8:
      LOAD_AS(uint8_t, integer);
      break;
    case KILN_I32:
      LOAD_AS(int32_t, integer);
      break;
    case KILN_U32:
      LOAD_AS(uint32_t, integer);
      break;
    case KILN_I64:
    case KILN_U64:
      LOAD_AS(int64_t, integer);
      break;
    default: {
      int64_t step = stride * (int64_t)kiln_dtype_bytes(span->dtype);
      for (int64_t i = 0; i < count; i++) {
        out_scalars[i] = kiln_scalar_load(span->dtype, data + i * step);
      }
    }
  }
}

void kiln_span_store(const kiln_span *span, const kiln_scalar *scalars) {
  char *data = span->data;
  int64_t stride = span->stride;
  int64_t count = span->count;
  switch (span->dtype) {
    case KILN_F32:
      STORE_AS(float, real);
      break;
    case KILN_F64:
      STORE_AS(double, real);
      break;
    case KILN_BOOL:
      STORE_AS(bool, integer);
      break;
    case KILN_I8:
    case KILN_U8:
      STORE_AS(uint8_t, integer);
      break;
    case KILN_I32:
    case KILN_U32:
      STORE_AS(uint32_t, integer);
      break;
    case KILN_I64:
    case KILN_U64:
      STORE_AS(int64_t, integer);
      break;
    default: {
      int64_t step = stride * (int64_t)kiln_dtype_bytes(span->dtype);
      for (int64_t i = 0; i < count; i++) {
        kiln_scalar_store(span->dtype, scalars[i], data + i * step);
      }
    }
  }
}

char *kiln_address(const kiln_tensor *tensor, int64_t offset) {
  return (char *)tensor->data + offset * (int64_t)kiln_dtype_bytes(tensor->dtype);
}

kiln_span kiln_span_at(const kiln_tensor *tensor, int64_t offset, int64_t count) {
  return (kiln_span){tensor->dtype, kiln_address(tensor, offset), 1,
                     kiln_smaller(count, KILN_MAX_SPAN)};
}

static int64_t broadcast_stride(const kiln_tensor *tensor, int axis) {
  return tensor->rank == 0 || tensor->extents[axis] == 1 ? 0 : tensor->strides[axis];
}

/* Whether, in every tensor, `axis` steps just past the outermost axis that the walk has so far. */
static bool continues_walk(const kiln_walk *walk, int axis) {
  if (walk->rank == 0) return false;
  int last = walk->rank - 1;
  for (int i = 0; i < walk->tensor_count; i++) {
    int64_t past = walk->strides[i][last] * walk->extents[last];
    if (broadcast_stride(&walk->tensors[i], axis) != past) return false;
  }
  return true;
}

kiln_walk kiln_walk_over(const kiln_tensor *tensors, int tensor_count) {
  kiln_walk walk = {tensors, tensor_count, .extents = {1}};
  for (int axis = tensors[0].rank - 1; axis >= 0; axis--) {
    int64_t extent = tensors[0].extents[axis];
    if (extent == 1) continue;
    if (continues_walk(&walk, axis)) {
      walk.extents[walk.rank - 1] *= extent;
      continue;
    }
    for (int i = 0; i < tensor_count; i++) {
      walk.strides[i][walk.rank] = broadcast_stride(&tensors[i], axis);
    }
    walk.extents[walk.rank++] = extent;
  }
  return walk;
}

static void move_along(kiln_cursor *cursor, int axis, int64_t steps) {
  cursor->coordinates[axis] += steps;
  for (int i = 0; i < cursor->walk->tensor_count; i++) {
    cursor->spans[i].data += steps * cursor->walk->strides[i][axis] * cursor->element_bytes[i];
  }
}

kiln_cursor kiln_cursor_at(const kiln_walk *walk, int64_t begin, int64_t end) {
  kiln_cursor cursor = {walk, end - begin};
  for (int i = 0; i < walk->tensor_count; i++) {
    const kiln_tensor *tensor = &walk->tensors[i];
    cursor.element_bytes[i] = (int64_t)kiln_dtype_bytes(tensor->dtype);
    cursor.spans[i] = (kiln_span){tensor->dtype, tensor->data, walk->strides[i][0]};
  }
  for (int axis = 0; begin > 0 && cursor.left > 0; axis++) {
    move_along(&cursor, axis, begin % walk->extents[axis]);
    begin /= walk->extents[axis];
  }
  return cursor;
}

bool kiln_cursor_next(kiln_cursor *cursor) {
  const kiln_walk *walk = cursor->walk;
  cursor->left -= cursor->spans[0].count;
  if (cursor->left <= 0) return false;
  move_along(cursor, 0, cursor->spans[0].count);
  for (int axis = 0; cursor->coordinates[axis] == walk->extents[axis]; axis++) {
    move_along(cursor, axis, -walk->extents[axis]);
    move_along(cursor, axis + 1, 1);
  }
  int64_t left_in_row = walk->extents[0] - cursor->coordinates[0];
  int64_t count = kiln_smaller(kiln_smaller(left_in_row, cursor->left), KILN_MAX_SPAN);
  for (int i = 0; i < walk->tensor_count; i++) {
    cursor->spans[i].count = count;
  }
  return true;
}
