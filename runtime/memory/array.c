#include "runtime/memory/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/memory/buffer_pool.h"

typedef struct owned_array {
  kiln_array array;
  kiln_buffer *buffer;
  int64_t shape[KILN_MAX_RANK];
  char name[];
} owned_array;

kiln_status *kiln_array_view(const kiln_array *array, kiln_tensor *out_tensor) {
  if (!kiln_dtype_is(array->dtype, KILN_KIND_TENSOR)) {
    return kiln_error(KILN_INVALID_ARGUMENT, "%d is not a kiln_dtype", (int)array->dtype);
  }
  if (array->rank > 0 && array->shape == NULL) {
    return kiln_error(KILN_INVALID_ARGUMENT, "its shape is NULL");
  }
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(array->dtype, array->rank, array->shape, out_tensor));
  if (array->data == NULL && kiln_tensor_bytes(out_tensor) > 0) {
    return kiln_error(KILN_INVALID_ARGUMENT, "its data is NULL");
  }
  static int64_t nothing; /* Kernels get a real address even for an empty array. */
  out_tensor->data = array->data != NULL ? (void *)array->data : &nothing;
  return NULL;
}

kiln_status *kiln_array_adopt(const char *name, const kiln_tensor *tensor, kiln_array **out_array) {
  size_t name_bytes = strlen(name) + 1;
  owned_array *owned = malloc(sizeof *owned + name_bytes);
  if (owned == NULL) {
    kiln_buffer_pool_release(tensor->buffer);
    return kiln_out_of_memory();
  }
  memcpy(owned->name, name, name_bytes);
  memcpy(owned->shape, tensor->extents, sizeof owned->shape);
  owned->buffer = tensor->buffer;
  owned->array = (kiln_array){owned->name, tensor->dtype, tensor->rank, owned->shape, tensor->data};
  *out_array = &owned->array;
  return NULL;
}

void kiln_array_destroy(kiln_array *array) {
  if (array == NULL) return;
  kiln_buffer_pool_release(((owned_array *)array)->buffer);
  free(array);
}

kiln_status *kiln_tensor_duplicate(const kiln_tensor *tensor, kiln_tensor *out_copy) {
  kiln_tensor copy;
  KILN_RETURN_IF_ERROR(kiln_tensor_describe(tensor->dtype, tensor->rank, tensor->extents, &copy));
  KILN_RETURN_IF_ERROR(kiln_buffer_pool_take(kiln_tensor_bytes(&copy), &copy.buffer));
  copy.data = copy.buffer->data;
  kiln_tensor_copy(tensor, &copy);
  *out_copy = copy;
  return NULL;
}

static kiln_spelling spell(kiln_dtype dtype, int rank, const int64_t *extents) {
  kiln_spelling spelling;
  char *end = spelling.text + sizeof spelling.text;
  char *cursor = stpcpy(spelling.text, kiln_dtype_name(dtype));
  if (rank < 0) return spelling;
  cursor = stpcpy(cursor, "[");
  for (int axis = 0; axis < rank && axis < KILN_MAX_RANK; axis++) {
    if (axis > 0) cursor = stpcpy(cursor, ",");
    if (extents[axis] < 0) {
      cursor = stpcpy(cursor, "?");
    } else {
      cursor += snprintf(cursor, end - cursor, "%" PRId64, extents[axis]);
    }
  }
  stpcpy(cursor, "]");
  return spelling;
}

kiln_spelling kiln_spell_tensor(const kiln_tensor *tensor) {
  return spell(tensor->dtype, tensor->rank, tensor->extents);
}

kiln_spelling kiln_spell_port(const kiln_port *port) {
  return spell(port->dtype, port->rank, port->shape);
}

bool kiln_port_accepts(const kiln_port *port, const kiln_tensor *tensor) {
  if (tensor->dtype != port->dtype || (port->rank >= 0 && tensor->rank != port->rank)) return false;
  for (int axis = 0; axis < port->rank; axis++) {
    if (port->shape[axis] >= 0 && port->shape[axis] != tensor->extents[axis]) return false;
  }
  return true;
}
