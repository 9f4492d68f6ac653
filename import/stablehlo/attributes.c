#include "import/stablehlo/attributes.h"

#include <limits.h>
#include <string.h>

#include "base/integer.h"

/* The codes of the two dialects. */
enum {
  BUILTIN_DICTIONARY = 1,
  BUILTIN_STRING = 2,
  BUILTIN_NAMED_LOCATION = 14,
};

enum {
  VHLO_ARRAY = 1,
  VHLO_BOOL = 2,
  VHLO_COMPARISON_DIRECTION = 3,
  VHLO_COMPARISON_TYPE = 4,
  VHLO_DICTIONARY = 6,
  VHLO_FLOAT = 8,
  VHLO_INTEGER = 9,
  VHLO_RNG_ALGORITHM = 12,
  VHLO_RNG_DISTRIBUTION = 13,
  VHLO_STRING = 14,
  VHLO_TENSOR = 15,
  VHLO_TRANSPOSE = 16,
};

const hlo_attribute *hlo_take_attribute(const hlo_file *file, kiln_bytes *source) {
  return &file->attributes.items[hlo_take_position(source, file->attributes.count)];
}

/* If the attribute is of this kind, gives what follows its code. */
static bool open_as(const hlo_attribute *attribute, hlo_dialect dialect, uint64_t code,
                    kiln_bytes *out_content) {
  *out_content = attribute->bytes;
  return attribute->dialect == dialect && hlo_take_number(out_content) == code;
}

static _Noreturn void refuse_kind(const char *expected) {
  kiln_raise(KILN_INVALID_MODEL, "an attribute should be %s, but is not", expected);
}

static kiln_scalar take_typed_number(const hlo_file *file, kiln_bytes content,
                                     kiln_dtype_kind kinds) {
  kiln_dtype dtype = hlo_take_type(file, &content)->dtype;
  if (!kiln_dtype_is(dtype, kinds)) refuse_kind("a number of a type that Kiln has");
  return hlo_take_scalar(&content, dtype);
}

int64_t hlo_as_integer(const hlo_attribute *attribute) {
  static const int enums[] = {VHLO_BOOL,          VHLO_COMPARISON_DIRECTION, VHLO_COMPARISON_TYPE,
                              VHLO_RNG_ALGORITHM, VHLO_RNG_DISTRIBUTION,     VHLO_TRANSPOSE};
  kiln_bytes content;
  for (int i = 0; i < KILN_COUNT_OF(enums); i++) {
    if (open_as(attribute, HLO_VHLO, enums[i], &content)) return (int64_t)hlo_take_number(&content);
  }
  if (!open_as(attribute, HLO_VHLO, VHLO_INTEGER, &content)) refuse_kind("an integer");
  return take_typed_number(attribute->file, content, KILN_KIND_BITS).integer;
}

double hlo_as_real(const hlo_attribute *attribute) {
  kiln_bytes content;
  if (!open_as(attribute, HLO_VHLO, VHLO_FLOAT, &content)) refuse_kind("a float");
  return take_typed_number(attribute->file, content, KILN_KIND_FLOAT).real;
}

const char *hlo_as_string(const hlo_attribute *attribute) {
  kiln_bytes content;
  if (!open_as(attribute, HLO_VHLO, VHLO_STRING, &content) &&
      !open_as(attribute, HLO_BUILTIN, BUILTIN_STRING, &content)) {
    refuse_kind("a string");
  }
  const hlo_file *file = attribute->file;
  return file->strings.items[hlo_take_position(&content, file->strings.count)];
}

/* Bools are bits, lowest first, though some releases wrote a byte for each. A lone byte that is
   neither stands for all of them. Gives a byte of 0 or 1 for each that is stored. */
static kiln_bytes unpack_bools(kiln_arena *arena, kiln_bytes stored, int64_t count) {
  bool is_packed = count > 1 && (int64_t)stored.bytes == kiln_ceil_divide(count, CHAR_BIT);
  size_t length = is_packed ? (size_t)count : stored.bytes;
  uint8_t *bools = kiln_arena_allocate(arena, length, 1);
  for (size_t i = 0; i < length; i++) {
    bools[i] = is_packed ? stored.data[i / CHAR_BIT] >> i % CHAR_BIT & 1 : stored.data[i] != 0;
  }
  return (kiln_bytes){bools, length};
}

kiln_tensor hlo_as_tensor(const hlo_attribute *attribute) {
  kiln_bytes content;
  if (!open_as(attribute, HLO_VHLO, VHLO_TENSOR, &content)) refuse_kind("a tensor");
  const hlo_type *type = hlo_take_type(attribute->file, &content);
  if (!type->has_rank || type->refusal != NULL) refuse_kind("a tensor of a type that Kiln has");
  kiln_tensor tensor;
  kiln_raise_if_error(
      kiln_tensor_describe(type->dtype, type->extents.count, type->extents.items, &tensor));
  uint64_t length = hlo_take_number(&content);
  kiln_bytes stored = kiln_span_take(&content, length);
  if (tensor.dtype == KILN_BOOL) {
    stored = unpack_bools(attribute->file->arena, stored, kiln_tensor_count(&tensor));
  }
  tensor.data = (void *)stored.data;
  if (stored.bytes == kiln_tensor_bytes(&tensor)) return tensor;
  if (stored.bytes != kiln_dtype_bytes(tensor.dtype)) {
    hlo_damaged("a tensor's data does not fit its shape");
  }
  memset(tensor.strides, 0, sizeof tensor.strides);
  return tensor;
}

const hlo_attribute *hlo_first_item(const hlo_attribute *array) {
  if (array == NULL) return NULL;
  kiln_bytes content;
  if (!open_as(array, HLO_VHLO, VHLO_ARRAY, &content)) refuse_kind("a list");
  return hlo_take_count(&content) == 0 ? NULL : hlo_take_attribute(array->file, &content);
}

const hlo_attribute *hlo_find_entry(const hlo_attribute *dictionary, const char *key) {
  enum { MAX_ENTRIES = 256 };
  if (dictionary == NULL) return NULL;
  kiln_bytes content;
  if (!open_as(dictionary, HLO_BUILTIN, BUILTIN_DICTIONARY, &content) &&
      !open_as(dictionary, HLO_VHLO, VHLO_DICTIONARY, &content)) {
    refuse_kind("a dictionary");
  }
  int count = hlo_take_count(&content);
  if (count > MAX_ENTRIES) {
    kiln_raise(KILN_UNSUPPORTED, "an op has more than %d attributes", MAX_ENTRIES);
  }
  for (int i = 0; i < count; i++) {
    const char *name = hlo_as_string(hlo_take_attribute(dictionary->file, &content));
    const hlo_attribute *value = hlo_take_attribute(dictionary->file, &content);
    if (strcmp(name, key) == 0) return value;
  }
  return NULL;
}

const char *hlo_location_name(const hlo_attribute *location) {
  kiln_bytes content;
  if (!open_as(location, HLO_BUILTIN, BUILTIN_NAMED_LOCATION, &content)) return NULL;
  return hlo_as_string(hlo_take_attribute(location->file, &content));
}
