#include "import/stablehlo/bytecode.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* The newest release of StableHLO whose ops are in this folder. kiln.jax names it too. */
enum { NEWEST_MAJOR = 1, NEWEST_MINOR = 27 };

static const char PRODUCER[] = "StableHLO_v";

enum {
  STRINGS_SECTION = 0,
  DIALECTS_SECTION = 1,
  ENCODINGS_SECTION = 2,
  ENCODING_SIZES_SECTION = 3,
  OPS_SECTION = 4,
  PROPERTIES_SECTION = 8,
  SECTION_COUNT,
  SECTION_IS_ALIGNED = 0x80,
};

void hlo_damaged(const char *problem) {
  kiln_raise(KILN_INVALID_MODEL, "the StableHLO is damaged: %s", problem);
}

/* The zeros at the low end of the first byte count the bytes that follow it. */
uint64_t hlo_take_number(kiln_bytes *source) {
  unsigned first = kiln_span_take(source, 1).data[0];
  int more = first == 0 ? CHAR_BIT : __builtin_ctz(first);
  uint64_t rest = 0;
  memcpy(&rest, kiln_span_take(source, more).data, more);
  return first == 0 ? rest : (rest << CHAR_BIT | first) >> (more + 1);
}

uint64_t hlo_take_flagged(kiln_bytes *source, bool *out_flag) {
  uint64_t number = hlo_take_number(source);
  *out_flag = number & 1;
  return number >> 1;
}

int64_t hlo_take_signed(kiln_bytes *source) {
  bool is_negative;
  int64_t magnitude = (int64_t)hlo_take_flagged(source, &is_negative);
  return is_negative ? ~magnitude : magnitude;
}

int hlo_checked_count(uint64_t count, const kiln_bytes *rest) {
  enum { MAX_COUNT = 1 << 24 };
  if (count > rest->bytes || count > MAX_COUNT) hlo_damaged("a list is cut short or too long");
  return (int)count;
}

int hlo_take_count(kiln_bytes *source) {
  return hlo_checked_count(hlo_take_number(source), source);
}

int hlo_checked_position(uint64_t position, int count) {
  if (position >= (uint64_t)count) hlo_damaged("it refers to something that it does not have");
  return (int)position;
}

int hlo_take_position(kiln_bytes *source, int count) {
  return hlo_checked_position(hlo_take_number(source), count);
}

kiln_bytes hlo_take_section(const hlo_file *file, kiln_bytes *source, int *out_id) {
  int head = kiln_span_take(source, 1).data[0];
  uint64_t length = hlo_take_number(source);
  if (head & SECTION_IS_ALIGNED) {
    uint64_t alignment = hlo_take_number(source);
    uint64_t offset = source->data - file->start;
    kiln_span_take(source, -offset & (alignment - 1));
  }
  if (out_id != NULL) *out_id = head & ~SECTION_IS_ALIGNED;
  return kiln_span_take(source, length);
}

static const char *terminated_string(kiln_bytes bytes) {
  if (bytes.bytes == 0 || bytes.data[bytes.bytes - 1] != '\0') hlo_damaged("a string has no end");
  return (const char *)bytes.data;
}

/* The lengths come first, and in reverse order. */
static void read_strings(hlo_file *file, kiln_bytes source) {
  int count = hlo_take_count(&source);
  uint64_t *lengths = KILN_NEW_ARRAY(file->arena, uint64_t, count);
  for (int i = count - 1; i >= 0; i--) {
    lengths[i] = hlo_take_number(&source);
  }
  for (int i = 0; i < count; i++) {
    KILN_APPEND(file->arena, &file->strings,
                terminated_string(kiln_span_take(&source, lengths[i])));
  }
}

/* From `flagged_since` on, the position of a name has a flag. */
static const char *take_name(const hlo_file *file, kiln_bytes *source, uint64_t flagged_since,
                             bool *out_flag) {
  *out_flag = false;
  uint64_t position =
      file->version >= flagged_since ? hlo_take_flagged(source, out_flag) : hlo_take_number(source);
  return file->strings.items[hlo_checked_position(position, file->strings.count)];
}

typedef KILN_LIST(const char *) dialect_list;

static dialect_list read_dialects(hlo_file *file, kiln_bytes source) {
  dialect_list dialects = {0};
  for (int left = hlo_take_count(&source); left > 0; left--) {
    bool has_version;
    KILN_APPEND(file->arena, &dialects,
                take_name(file, &source, HLO_HAS_DIALECT_VERSIONS, &has_version));
    if (has_version) hlo_take_section(file, &source, NULL);
  }
  if (file->version >= HLO_HAS_OPTIONAL_LOCATIONS) hlo_take_number(&source); /* Counts the names. */
  while (source.bytes > 0) {
    const char *dialect = dialects.items[hlo_take_position(&source, dialects.count)];
    for (int left = hlo_take_count(&source); left > 0; left--) {
      bool is_registered;
      const char *name = take_name(file, &source, HLO_HAS_PROPERTIES, &is_registered);
      KILN_APPEND(file->arena, &file->op_names,
                  kiln_format(file->arena, "%.32s.%.96s", dialect, name));
    }
  }
  return dialects;
}

static hlo_dialect dialect_named(const char *name) {
  if (strcmp(name, "vhlo") == 0) return HLO_VHLO;
  return strcmp(name, "builtin") == 0 ? HLO_BUILTIN : HLO_OTHER_DIALECT;
}

/* The attributes come before the types, and both are grouped by dialect. */
static void read_encodings(hlo_file *file, dialect_list dialects, kiln_bytes sizes,
                           kiln_bytes encodings) {
  int attribute_count = hlo_take_count(&sizes);
  hlo_take_number(&sizes); /* Counts the types. */
  while (sizes.bytes > 0) {
    hlo_dialect dialect = dialect_named(dialects.items[hlo_take_position(&sizes, dialects.count)]);
    for (int left = hlo_take_count(&sizes); left > 0; left--) {
      bool is_binary;
      kiln_bytes bytes = kiln_span_take(&encodings, hlo_take_flagged(&sizes, &is_binary));
      hlo_encoded_list *list =
          file->attributes.count < attribute_count ? &file->attributes : &file->types;
      KILN_APPEND(file->arena, list,
                  (hlo_encoded){file, is_binary ? dialect : HLO_OTHER_DIALECT, bytes});
    }
  }
}

static void read_properties(hlo_file *file, kiln_bytes source) {
  if (source.bytes == 0) return;
  for (int left = hlo_take_count(&source); left > 0; left--) {
    uint64_t length = hlo_take_number(&source);
    KILN_APPEND(file->arena, &file->properties, kiln_span_take(&source, length));
  }
}

static void check_producer(const hlo_file *file, const char *producer) {
  if (strncmp(producer, PRODUCER, strlen(PRODUCER)) != 0) {
    kiln_raise(KILN_UNSUPPORTED,
               "this is MLIR bytecode from \"%.64s\", which has no stable form; write it with "
               "StableHLO's serialize_portable_artifact",
               producer);
  }
  const char *version = producer + strlen(PRODUCER);
  char *rest;
  long major = strtol(version, &rest, 10);
  long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
  bool is_newer = major > NEWEST_MAJOR || (major == NEWEST_MAJOR && minor > NEWEST_MINOR);
  if (is_newer || file->version > HLO_NEWEST_BYTECODE) {
    kiln_raise(KILN_UNSUPPORTED,
               "StableHLO %.32s is too new; serialize it for version %d.%d.0 or an older one",
               version, NEWEST_MAJOR, NEWEST_MINOR);
  }
}

static void read_header(hlo_file *file, kiln_bytes *source) {
  size_t magic_bytes = strlen(HLO_MAGIC);
  if (memcmp(kiln_span_take(source, magic_bytes).data, HLO_MAGIC, magic_bytes) != 0) {
    kiln_raise(KILN_INVALID_MODEL, "the module is not MLIR bytecode");
  }
  file->version = hlo_take_number(source);
  size_t length = strnlen((const char *)source->data, source->bytes);
  check_producer(file, terminated_string(kiln_span_take(source, length + 1)));
}

const hlo_file *hlo_open(kiln_arena *arena, kiln_bytes bytes) {
  hlo_file *file = KILN_NEW(arena, hlo_file);
  *file = (hlo_file){arena, bytes.data};
  read_header(file, &bytes);
  kiln_bytes sections[SECTION_COUNT] = {0};
  while (bytes.bytes > 0) {
    int id;
    kiln_bytes content = hlo_take_section(file, &bytes, &id);
    sections[hlo_checked_position(id, SECTION_COUNT)] = content;
  }
  read_strings(file, sections[STRINGS_SECTION]);
  dialect_list dialects = read_dialects(file, sections[DIALECTS_SECTION]);
  read_encodings(file, dialects, sections[ENCODING_SIZES_SECTION], sections[ENCODINGS_SECTION]);
  read_properties(file, sections[PROPERTIES_SECTION]);
  file->ops = sections[OPS_SECTION];
  return file;
}
