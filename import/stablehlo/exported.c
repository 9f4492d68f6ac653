#include "import/stablehlo/exported.h"

#include <inttypes.h>

#include "import/stablehlo/bytecode.h"

enum { NEWEST_CALLING_CONVENTION = 10, MAX_ARGUMENTS = 1 << 16, MAX_TEXT_BYTES = 256 };

/* The fields of JAX's tables Exported and AbstractValue. */
enum {
  ARGUMENTS = 3,
  SHORT_DEVICE_COUNT = 6,
  PLATFORMS = 9,
  ARTIFACT = 13,
  CALLING_CONVENTION = 14,
  USED_ARGUMENTS = 15,
  DEVICE_COUNT = 18,
  DISTINCT_TYPES = 19,
  ARGUMENT_TYPES = 22,
};
enum { SHAPE = 1, DTYPE = 2 };

/* A place in the file. An absent table or vector is at 0. */
typedef struct place {
  kiln_bytes file;
  uint64_t offset;
} place;

static place after(place start, uint64_t bytes) {
  return (place){start.file, start.offset + bytes};
}

static kiln_bytes bytes_at(place start, uint64_t count) {
  kiln_span_take(&start.file, start.offset);
  return kiln_span_take(&start.file, count);
}

static uint32_t number_at(place start, size_t width) {
  uint32_t number = 0;
  memcpy(&number, bytes_at(start, width).data, width);
  return number;
}

static place follow(place reference) {
  return after(reference, number_at(reference, sizeof(uint32_t)));
}

/* A table starts with the distance back to a list of 16-bit numbers: its own length, the table's,
   and the offset of each field. */
static place field(place table, int number) {
  place offsets = after(table, -(int64_t)(int32_t)number_at(table, sizeof(int32_t)));
  uint32_t entry = (2 + number) * sizeof(uint16_t);
  bool is_listed = entry < number_at(offsets, sizeof(uint16_t));
  uint32_t offset = is_listed ? number_at(after(offsets, entry), sizeof(uint16_t)) : 0;
  return offset == 0 ? (place){table.file} : after(table, offset);
}

static uint32_t number_field(place table, int number, size_t width) {
  place found = field(table, number);
  return found.offset == 0 ? 0 : number_at(found, width);
}

static place vector_field(place table, int number) {
  place found = field(table, number);
  return found.offset == 0 ? found : follow(found);
}

static uint32_t length_of(place vector) {
  return vector.offset == 0 ? 0 : number_at(vector, sizeof(uint32_t));
}

static place item(place vector, uint64_t position, size_t width) {
  if (position >= length_of(vector)) hlo_damaged("a list is cut short");
  return after(vector, sizeof(uint32_t) + position * width);
}

static kiln_bytes content_of(place vector) {
  return bytes_at(after(vector, sizeof(uint32_t)), length_of(vector));
}

static kiln_name_list read_strings(kiln_arena *arena, place vector) {
  if (length_of(vector) > KILN_MAX_RANK) {
    kiln_raise(KILN_UNSUPPORTED, "the export lists more than %d axes or platforms", KILN_MAX_RANK);
  }
  kiln_name_list strings = {0};
  for (uint32_t i = 0; i < length_of(vector); i++) {
    kiln_bytes text = content_of(follow(item(vector, i, sizeof(uint32_t))));
    int length = text.bytes > MAX_TEXT_BYTES ? 0 : (int)text.bytes;
    KILN_APPEND(arena, &strings, kiln_format(arena, "%.*s", length, (const char *)text.data));
  }
  return strings;
}

static hlo_exported_argument read_argument(kiln_arena *arena, place type) {
  enum { BFLOAT16 = 14, THREEFRY_KEY = 27, RBG_KEY = 28, UNSAFE_RBG_KEY = 29 };
  static const kiln_dtype dtypes[UINT8_MAX + 1] = {
      KILN_BOOL,
      KILN_I8,
      KILN_I16,
      KILN_I32,
      KILN_I64,
      KILN_U8,
      KILN_U16,
      KILN_U32,
      KILN_U64,
      KILN_F16,
      KILN_F32,
      KILN_F64,
      [BFLOAT16] = KILN_BF16,
  };
  uint32_t code = number_field(type, DTYPE, sizeof(uint8_t));
  hlo_exported_argument argument = {.dtype = dtypes[code],
                                    .sizes = read_strings(arena, vector_field(type, SHAPE))};
  if (code == THREEFRY_KEY || code == RBG_KEY || code == UNSAFE_RBG_KEY) {
    argument.dtype = KILN_U32;
    KILN_APPEND(arena, &argument.sizes, code == THREEFRY_KEY ? "2" : "4");
  }
  return argument;
}

/* Later releases store each type once, and refer to it by its position. */
static void read_arguments(kiln_arena *arena, place root, hlo_exported *exported) {
  place positions = vector_field(root, ARGUMENT_TYPES);
  bool shares_types = length_of(positions) > 0;
  place types = vector_field(root, shares_types ? DISTINCT_TYPES : ARGUMENTS);
  uint32_t count = length_of(shares_types ? positions : types);
  if (count > MAX_ARGUMENTS) {
    kiln_raise(KILN_UNSUPPORTED, "the export has more than %d arguments", MAX_ARGUMENTS);
  }
  for (uint32_t i = 0; i < count; i++) {
    uint32_t position =
        shares_types ? number_at(item(positions, i, sizeof(uint32_t)), sizeof(uint32_t)) : i;
    KILN_APPEND(arena, &exported->arguments,
                read_argument(arena, follow(item(types, position, sizeof(uint32_t)))));
  }
  place used = vector_field(root, USED_ARGUMENTS);
  for (uint32_t i = 0; i < length_of(used); i++) {
    uint32_t position = number_at(item(used, i, sizeof(uint16_t)), sizeof(uint16_t));
    exported->arguments.items[hlo_checked_position(position, (int)count)].is_used = true;
  }
}

bool hlo_is_exported(kiln_bytes file) {
  place artifact = item(vector_field(follow((place){file}), ARTIFACT), 0, 1);
  return memcmp(bytes_at(artifact, strlen(HLO_MAGIC)).data, HLO_MAGIC, strlen(HLO_MAGIC)) == 0;
}

void hlo_check_convention(int64_t version) {
  if (version <= NEWEST_CALLING_CONVENTION) return;
  kiln_raise(KILN_UNSUPPORTED,
             "JAX's calling convention %" PRId64 " is too new; Kiln reads up to %d", version,
             NEWEST_CALLING_CONVENTION);
}

hlo_exported hlo_read_exported(kiln_arena *arena, kiln_bytes file) {
  place root = follow((place){file});
  hlo_check_convention(number_field(root, CALLING_CONVENTION, sizeof(uint16_t)));
  if (number_field(root, DEVICE_COUNT, sizeof(uint32_t)) > 1 ||
      number_field(root, SHORT_DEVICE_COUNT, sizeof(uint16_t)) > 1) {
    kiln_raise(KILN_UNSUPPORTED,
               "the function was exported for several devices; export it for one");
  }
  hlo_exported exported = {content_of(vector_field(root, ARTIFACT)),
                           read_strings(arena, vector_field(root, PLATFORMS))};
  read_arguments(arena, root, &exported);
  return exported;
}
