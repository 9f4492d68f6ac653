#include "import/onnx/tensors.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/files/external_path.h"
#include "base/files/lfs.h"
#include "base/integer.h"
#include "base/tensor/bools.h"
#include "import/common/protobuf.h"
#include "import/onnx/node.h"
#include "import/onnx/onnx.h"

/* External data */

kiln_buffer *onnx_map_external_file(const kiln_import_request *request, const char *location) {
  char path[PATH_MAX];
  kiln_external_place place = kiln_find_external_data(request->path, location, path);
  if (place == KILN_EXTERNAL_UNRESOLVED) {
    kiln_raise(KILN_IO_ERROR, "cannot read the external data %s: %s", location, strerror(errno));
  }
  if (place == KILN_EXTERNAL_OUTSIDE) {
    kiln_raise(KILN_INVALID_MODEL, "the external data \"%s\" lies outside the model's folder",
               location);
  }
  return kiln_file_set_add(request->files, location, path);
}

static kiln_buffer *external_file(onnx_storage *storage, const char *location) {
  const kiln_import_request *request = storage->request;
  if (request->lent_files != NULL) {
    kiln_buffer *lent = kiln_map_find_name(request->lent_files, location);
    if (lent != NULL) return lent;
    kiln_raise(KILN_INVALID_ARGUMENT, "the data is in \"%s\", but no such file was given",
               location);
  }
  if (request->path == NULL) {
    kiln_raise(KILN_INVALID_ARGUMENT, "the data is in \"%s\", so the model must be loaded by path",
               location);
  }
  kiln_buffer *file = kiln_file_set_find(request->files, location);
  if (file == NULL) file = onnx_map_external_file(request, location);
  kiln_refuse_lfs_pointer(file, location);
  return file;
}

static const char *external_entry(const Kiln__OnnxTensor *stored, const char *key) {
  for (size_t i = 0; i < stored->n_external; i++) {
    if (strcmp(stored->external[i]->key, key) == 0) return stored->external[i]->value;
  }
  return NULL;
}

static uint64_t external_number(const Kiln__OnnxTensor *stored, const char *key,
                                uint64_t fallback) {
  const char *text = external_entry(stored, key);
  if (text == NULL) return fallback;
  char *end;
  uint64_t number = strtoull(text, &end, 10);
  if (end == text || *end != '\0') {
    kiln_raise(KILN_INVALID_MODEL, "the external %s must be a number, but is \"%s\"", key, text);
  }
  return number;
}

static void expect_amount(uint64_t stored, uint64_t needed, const char *unit) {
  if (stored == needed) return;
  kiln_raise(KILN_INVALID_MODEL, "its shape needs %" PRIu64 " %s, but it holds %" PRIu64, needed,
             unit, stored);
}

static void point_outside(onnx_storage *storage, const Kiln__OnnxTensor *stored,
                          kiln_tensor *tensor) {
  const char *location = external_entry(stored, "location");
  if (location == NULL || location[0] == '\0') {
    kiln_raise(KILN_INVALID_MODEL, "its external data has no location");
  }
  kiln_buffer *file = external_file(storage, location);
  uint64_t bytes = kiln_tensor_bytes(tensor);
  uint64_t offset = external_number(stored, "offset", 0);
  expect_amount(external_number(stored, "length", bytes), bytes, "bytes");
  if (offset > file->bytes || bytes > file->bytes - offset) {
    kiln_raise(KILN_INVALID_MODEL,
               "\"%s\" is cut short: it has %zu bytes, but %" PRIu64 " are needed from %" PRIu64
               " on",
               location, file->bytes, bytes, offset);
  }
  tensor->data = file->data + offset;
  tensor->buffer = file;
}

/* Data in the model */

static kiln_tensor *described(kiln_arena *arena, kiln_dtype dtype, size_t rank,
                              const int64_t *extents) {
  if (rank > KILN_MAX_RANK) {
    kiln_raise(KILN_UNSUPPORTED, "it has %zu axes, but at most %d are supported", rank,
               KILN_MAX_RANK);
  }
  kiln_tensor *tensor = KILN_NEW(arena, kiln_tensor);
  kiln_raise_if_error(kiln_tensor_describe(dtype, (int)rank, extents, tensor));
  return tensor;
}

typedef struct element_list {
  const void *items;
  size_t count;
  size_t item_bytes;
} element_list;

static element_list listed_elements(const Kiln__OnnxTensor *stored, kiln_dtype dtype) {
  switch (dtype) {
    case KILN_F32:
      return (element_list){stored->floats, stored->n_floats, sizeof(float)};
    case KILN_F64:
      return (element_list){stored->doubles, stored->n_doubles, sizeof(double)};
    case KILN_I64:
      return (element_list){stored->integers, stored->n_integers, sizeof(int64_t)};
    case KILN_U32:
    case KILN_U64:
      return (element_list){stored->unsigned_integers, stored->n_unsigned_integers,
                            sizeof(uint64_t)};
    default:
      return (element_list){stored->narrow_elements, stored->n_narrow_elements, sizeof(int32_t)};
  }
}

/* An element is the low bytes of its item, which come first in memory. */
static void copy_listed(kiln_arena *arena, const Kiln__OnnxTensor *stored, kiln_tensor *tensor) {
  element_list list = listed_elements(stored, tensor->dtype);
  expect_amount(list.count, kiln_tensor_count(tensor), "elements");
  kiln_tensor_allocate_within(arena, tensor);
  size_t bytes = kiln_dtype_bytes(tensor->dtype);
  for (size_t i = 0; i < list.count; i++) {
    memcpy((char *)tensor->data + i * bytes, (const char *)list.items + i * list.item_bytes, bytes);
  }
}

const char *const *onnx_read_texts(kiln_arena *arena, const ProtobufCBinaryData *stored,
                                   size_t count) {
  const char **texts = KILN_NEW_ARRAY(arena, const char *, count);
  for (size_t i = 0; i < count; i++) {
    kiln_bytes span = kiln_protobuf_span(stored[i]);
    char *text = KILN_NEW_ARRAY(arena, char, span.bytes + 1);
    if (span.bytes > 0) memcpy(text, span.data, span.bytes);
    if (strlen(text) < span.bytes) kiln_raise(KILN_UNSUPPORTED, "a string cannot hold NUL");
    texts[i] = text;
  }
  return texts;
}

kiln_tensor *onnx_read_strings(const onnx_storage *storage, const char *const *texts,
                               size_t count) {
  kiln_vocabulary *vocabulary = storage->request->vocabulary;
  if (vocabulary == NULL)
    kiln_raise(KILN_UNSUPPORTED, "strings are supported only in a whole model");
  return kiln_add_words(vocabulary, storage->arena, texts, (int64_t)count);
}

const kiln_tensor *onnx_read_tensor(onnx_storage *storage, const Kiln__OnnxTensor *stored) {
  kiln_arena *arena = storage->arena;
  kiln_tensor *tensor =
      described(arena, onnx_dtype(stored->element_type), stored->n_extents, stored->extents);
  kiln_bytes raw = kiln_protobuf_span(stored->raw);
  if (tensor->dtype == KILN_STRING) {
    expect_amount(stored->n_texts, kiln_tensor_count(tensor), "strings");
    const kiln_tensor *strings = onnx_read_strings(
        storage, onnx_read_texts(arena, stored->texts, stored->n_texts), stored->n_texts);
    tensor->data = strings->data;
    tensor->buffer = strings->buffer;
  } else if (stored->is_external) {
    point_outside(storage, stored, tensor);
  } else if (raw.bytes > 0) {
    expect_amount(raw.bytes, kiln_tensor_bytes(tensor), "bytes");
    tensor->data = (void *)raw.data;
    tensor->buffer = storage->file;
  } else {
    copy_listed(arena, stored, tensor);
  }
  kiln_normalize_bools(arena, tensor);
  return tensor;
}

enum { TYPE_U8 = 2, TYPE_U4 = 21, TYPE_I4, TYPE_U2 = 25, TYPE_I2 };

bool onnx_is_packed(const Kiln__OnnxTensor *stored) {
  int type = stored->element_type;
  return type == TYPE_U4 || type == TYPE_I4 || type == TYPE_U2 || type == TYPE_I2;
}

/* However it is stored, it is stored as a vector of its bytes would be. */
const onnx_packed *onnx_read_packed_tensor(onnx_storage *storage, const Kiln__OnnxTensor *stored) {
  kiln_arena *arena = storage->arena;
  int type = stored->element_type;
  kiln_dtype dtype = type == TYPE_I4 || type == TYPE_I2 ? KILN_I8 : KILN_U8;
  onnx_packed *packed = KILN_NEW(arena, onnx_packed);
  packed->bits = type == TYPE_U4 || type == TYPE_I4 ? 4 : 2;
  packed->unpacked = *described(arena, dtype, stored->n_extents, stored->extents);
  int64_t count = kiln_ceil_divide(kiln_tensor_count(&packed->unpacked) * packed->bits, CHAR_BIT);
  Kiln__OnnxTensor bytes = *stored;
  bytes.element_type = TYPE_U8;
  bytes.n_extents = 1;
  bytes.extents = &count;
  packed->bytes = onnx_read_tensor(storage, &bytes);
  return packed;
}

/* An index is one row-major position, or a coordinate for each axis. */
static int64_t sparse_position(const kiln_tensor *dense, const kiln_tensor *indices, int64_t row) {
  int width = indices->rank == 1 ? 1 : dense->rank;
  int64_t position = 0;
  for (int axis = 0; axis < width; axis++) {
    int64_t extent = indices->rank == 1 ? kiln_tensor_count(dense) : dense->extents[axis];
    int64_t index = kiln_tensor_element(indices, row * width + axis).integer;
    if (index < 0 || index >= extent) {
      kiln_raise(KILN_INVALID_MODEL, "the sparse index %" PRId64 " is out of range", index);
    }
    position = position * extent + index;
  }
  return position;
}

const kiln_tensor *onnx_read_sparse_tensor(onnx_storage *storage,
                                           const Kiln__OnnxSparseTensor *stored) {
  kiln_arena *arena = storage->arena;
  if (stored->values == NULL || stored->indices == NULL) {
    kiln_raise(KILN_INVALID_MODEL, "a sparse tensor needs values and indices");
  }
  const kiln_tensor *values = onnx_read_tensor(storage, stored->values);
  const kiln_tensor *indices = onnx_read_tensor(storage, stored->indices);
  kiln_tensor *dense = described(arena, values->dtype, stored->n_extents, stored->extents);
  int64_t count = kiln_tensor_count(values);
  expect_amount(kiln_tensor_count(indices), count * (indices->rank == 1 ? 1 : dense->rank),
                "indices");
  kiln_tensor_allocate_within(arena, dense);
  memset(dense->data, 0, kiln_tensor_bytes(dense));
  size_t bytes = kiln_dtype_bytes(dense->dtype);
  for (int64_t i = 0; i < count; i++) {
    memcpy((char *)dense->data + sparse_position(dense, indices, i) * bytes,
           (const char *)values->data + i * bytes, bytes);
  }
  return dense;
}
