#include "runtime/state/safetensors.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/files/atomic_write.h"
#include "base/integer.h"
#include "base/tensor/bools.h"
#include "base/text.h"
#include "runtime/memory/array.h"

typedef uint64_t header_length;

/* The reference reader's limit. */
enum { MAX_HEADER_BYTES = 100 * 1000 * 1000 };

static const char *const dtype_names[] = {
    [KILN_BOOL] = "BOOL", [KILN_I8] = "I8",   [KILN_I16] = "I16",   [KILN_I32] = "I32",
    [KILN_I64] = "I64",   [KILN_U8] = "U8",   [KILN_U16] = "U16",   [KILN_U32] = "U32",
    [KILN_U64] = "U64",   [KILN_F16] = "F16", [KILN_BF16] = "BF16", [KILN_F32] = "F32",
    [KILN_F64] = "F64",
};

static void release_json(void *json) {
  json_decref(json);
}

/* jansson fails in the same way for bad text and for lack of memory. Clear errno before a call. */
static void raise_if_out_of_memory(void) {
  if (errno == ENOMEM) kiln_raise_status(kiln_out_of_memory());
}

static kiln_tensor describe(const kiln_array *array) {
  kiln_tensor tensor;
  kiln_status *status = kiln_tensor_describe(array->dtype, array->rank, array->shape, &tensor);
  kiln_raise_if_error(kiln_error_in(status, "tensor \"%s\"", array->name));
  return tensor;
}

/* Reading */

static _Noreturn void refuse_tensor(const char *name, const char *fault) {
  kiln_raise(KILN_INVALID_ARGUMENT, "tensor \"%s\" %s", name, fault);
}

static kiln_dtype parse_dtype(const char *name, const char *text) {
  for (int dtype = KILN_BOOL; dtype < KILN_COUNT_OF(dtype_names); dtype++) {
    if (strcmp(text, dtype_names[dtype]) == 0) return dtype;
  }
  kiln_raise(KILN_UNSUPPORTED, "tensor \"%s\" has the unsupported type %s", name, text);
}

static kiln_array parse_tensor(kiln_arena *arena, const char *name, json_t *entry,
                               kiln_piece payload) {
  const char *dtype;
  json_t *shape;
  json_int_t begin;
  json_int_t end;
  errno = 0;
  if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape, "data_offsets",
                  &begin, &end) != 0 ||
      !json_is_array(shape)) {
    raise_if_out_of_memory();
    refuse_tensor(name, "lacks its dtype, shape or data_offsets");
  }
  int64_t *extents = KILN_NEW_ARRAY(arena, int64_t, json_array_size(shape));
  for (size_t axis = 0; axis < json_array_size(shape); axis++) {
    const json_t *extent = json_array_get(shape, axis);
    if (!json_is_integer(extent)) refuse_tensor(name, "has a size that is not an integer");
    extents[axis] = json_integer_value(extent);
  }
  kiln_array array = {name, parse_dtype(name, dtype), (int32_t)json_array_size(shape), extents};
  if (begin < 0 || end < begin || (size_t)end > payload.bytes) {
    refuse_tensor(name, "lies outside the file, which may be cut short");
  }
  kiln_tensor tensor = describe(&array);
  if ((size_t)(end - begin) != kiln_tensor_bytes(&tensor)) {
    refuse_tensor(name, "has offsets that do not match its shape");
  }
  tensor.data = (char *)payload.data + begin;
  kiln_normalize_bools(arena, &tensor);
  array.data = tensor.data;
  return array;
}

kiln_array_list kiln_safetensors_parse(kiln_arena *arena, const kiln_buffer *file) {
  header_length length = UINT64_MAX;
  if (file->bytes >= sizeof length) memcpy(&length, file->data, sizeof length);
  if (length > MAX_HEADER_BYTES || length > file->bytes - sizeof length) {
    kiln_raise(KILN_INVALID_ARGUMENT, "this is not a safetensors file, or it is cut short");
  }
  json_error_t error;
  errno = 0;
  json_t *header = json_loadb(file->data + sizeof length, length, JSON_REJECT_DUPLICATES, &error);
  kiln_arena_defer(arena, release_json, header);
  raise_if_out_of_memory();
  if (header == NULL) kiln_raise(KILN_INVALID_ARGUMENT, "its header is not JSON: %s", error.text);
  if (!json_is_object(header)) kiln_raise(KILN_INVALID_ARGUMENT, "its header is not an object");

  size_t start = sizeof length + length;
  kiln_piece payload = {file->data + start, file->bytes - start};
  kiln_array_list arrays = {0};
  const char *name;
  json_t *entry;
  json_object_foreach(header, name, entry) {
    if (strcmp(name, "__metadata__") == 0) continue;
    KILN_APPEND(arena, &arrays, parse_tensor(arena, name, entry, payload));
  }
  return arrays;
}

/* Writing */

static void describe_tensor(json_t *header, const kiln_array *array, json_int_t begin,
                            json_int_t end) {
  errno = 0;
  json_t *shape = json_array();
  int failures = 0;
  for (int axis = 0; axis < array->rank; axis++) {
    failures |= json_array_append_new(shape, json_integer(array->shape[axis]));
  }
  json_t *entry = json_pack("{s:s, s:o, s:[II]}", "dtype", dtype_names[array->dtype], "shape",
                            shape, "data_offsets", begin, end);
  if ((json_object_set_new(header, array->name, entry) | failures) != 0) {
    raise_if_out_of_memory();
    refuse_tensor(array->name, "cannot be saved: its name is not UTF-8");
  }
}

/* Wider types come first, so that every tensor is aligned with no gaps. */
static int compare_for_layout(const void *left_item, const void *right_item) {
  const kiln_array *left = left_item;
  const kiln_array *right = right_item;
  int order = kiln_dtype_bits(right->dtype) - kiln_dtype_bits(left->dtype);
  return order != 0 ? order : strcmp(left->name, right->name);
}

void kiln_safetensors_write(kiln_arena *arena, const char *path, const kiln_array_list *arrays) {
  enum { LEADING_PIECES = 2 };
  int count = arrays->count;
  kiln_array *sorted = kiln_arena_copy(arena, arrays->items, count, sizeof *sorted);
  if (count > 0) qsort(sorted, count, sizeof *sorted, compare_for_layout);
  json_t *header = json_object();
  if (header == NULL) kiln_raise_status(kiln_out_of_memory());
  kiln_arena_defer(arena, release_json, header);
  kiln_piece *pieces = KILN_NEW_ARRAY(arena, kiln_piece, LEADING_PIECES + count);
  json_int_t offset = 0;
  for (int i = 0; i < count; i++) {
    kiln_tensor tensor = describe(&sorted[i]);
    size_t bytes = kiln_tensor_bytes(&tensor);
    pieces[LEADING_PIECES + i] = (kiln_piece){sorted[i].data, bytes};
    describe_tensor(header, &sorted[i], offset, offset + (json_int_t)bytes);
    offset += (json_int_t)bytes;
  }

  errno = 0;
  char *text = json_dumps(header, JSON_COMPACT);
  if (text == NULL) kiln_raise_status(kiln_out_of_memory());
  kiln_arena_defer(arena, free, text);
  raise_if_out_of_memory(); /* It leaves out a key that it could not append. */
  header_length length = kiln_round_up((int64_t)strlen(text), sizeof length);
  pieces[0] = (kiln_piece){&length, sizeof length};
  pieces[1] = (kiln_piece){kiln_format(arena, "%-*s", (int)length, text), length};
  kiln_raise_if_error(kiln_save_file(path, pieces, LEADING_PIECES + count));
}
