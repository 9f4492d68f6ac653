#include "ops/type.h"

static void check_room(int count) {
  if (count == KILN_MAX_RANK) {
    kiln_raise(KILN_UNSUPPORTED, "a tensor has more than %d axes", KILN_MAX_RANK);
  }
}

void kiln_shape_append(kiln_shape *shape, const kiln_size *size) {
  check_room(shape->rank);
  shape->sizes[shape->rank++] = size;
}

void kiln_integers_append(kiln_integers *integers, int64_t item) {
  check_room(integers->count);
  integers->items[integers->count++] = item;
}

bool kiln_integers_contain(const kiln_integers *integers, int64_t item) {
  for (int i = 0; i < integers->count; i++) {
    if (integers->items[i] == item) return true;
  }
  return false;
}

bool kiln_integers_equal(const kiln_integers *left, const kiln_integers *right) {
  return left->count == right->count &&
         memcmp(left->items, right->items, left->count * sizeof(int64_t)) == 0;
}

kiln_shape kiln_shape_of_extents(kiln_size_pool *pool, int rank, const int64_t *extents) {
  kiln_shape shape = {0};
  for (int axis = 0; axis < rank; axis++) {
    kiln_shape_append(&shape, kiln_size_constant(pool, extents[axis]));
  }
  return shape;
}

const kiln_size *kiln_shape_product(kiln_size_pool *pool, const kiln_shape *shape, int begin,
                                    int end) {
  const kiln_size *product = kiln_size_constant(pool, 1);
  for (int axis = begin; axis < end; axis++) {
    product = kiln_size_multiply(product, shape->sizes[axis]);
  }
  return product;
}

const kiln_size *kiln_shape_count(kiln_size_pool *pool, const kiln_shape *shape) {
  return kiln_shape_product(pool, shape, 0, shape->rank);
}

bool kiln_shape_equal(const kiln_shape *left, const kiln_shape *right) {
  if (left->rank != right->rank) return false;
  for (int axis = 0; axis < left->rank; axis++) {
    if (left->sizes[axis] != right->sizes[axis]) return false;
  }
  return true;
}

bool kiln_type_equal(const kiln_type *left, const kiln_type *right) {
  return left->dtype == right->dtype && kiln_shape_equal(&left->shape, &right->shape);
}

bool kiln_shape_is_static(const kiln_shape *shape) {
  for (int axis = 0; axis < shape->rank; axis++) {
    if (!kiln_size_is_constant(shape->sizes[axis], NULL)) return false;
  }
  return true;
}

kiln_status *kiln_type_evaluate(const kiln_type *type, const int64_t *symbols,
                                kiln_tensor *out_tensor) {
  int64_t extents[KILN_MAX_RANK];
  for (int axis = 0; axis < type->shape.rank; axis++) {
    if (!kiln_size_evaluate(type->shape.sizes[axis], symbols, &extents[axis])) {
      return kiln_error(KILN_INVALID_ARGUMENT, "the size of axis %d overflows 64 bits", axis);
    }
  }
  return kiln_tensor_describe(type->dtype, type->shape.rank, extents, out_tensor);
}

const char *kiln_shape_text(kiln_arena *arena, const kiln_shape *shape) {
  kiln_text text = {arena};
  kiln_text_print(&text, "[");
  for (int axis = 0; axis < shape->rank; axis++) {
    if (axis > 0) kiln_text_print(&text, ",");
    kiln_size_print(&text, shape->sizes[axis], NULL);
  }
  kiln_text_print(&text, "]");
  return text.bytes;
}

const char *kiln_type_text(kiln_arena *arena, const kiln_type *type) {
  const char *shape = kiln_shape_text(arena, &type->shape);
  return kiln_format(arena, "%s%s", kiln_dtype_name(type->dtype), shape);
}
