/* A .npy file is a magic string, two version bytes, a little-endian length, a Python dict of that
   length such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, and the elements. */
#include "hosts/cli/arrays/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/arrays/array.h"
#include "hosts/cli/arrays/strings.h"
#include "hosts/cli/support/output_file.h"
#include "hosts/cli/support/support.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are written as they lie");

static const char MAGIC[] = "\x93NUMPY";
enum {
  MAGIC_BYTES = sizeof MAGIC - 1,
  PREFIX_BYTES = MAGIC_BYTES + 2,
  NEWEST_VERSION = 3,
  HEADER_ALIGNMENT = 64,
  MAX_HEADER_BYTES = 1 << 20,
};

/* NumPy saves the bfloat16 of ml_dtypes as two raw bytes. */
static const char *const TYPE_CODES[] = {
    [KILN_BOOL] = "b1", [KILN_I8] = "i1",  [KILN_I16] = "i2", [KILN_I32] = "i4", [KILN_I64] = "i8",
    [KILN_U8] = "u1",   [KILN_U16] = "u2", [KILN_U32] = "u4", [KILN_U64] = "u8", [KILN_F16] = "f2",
    [KILN_BF16] = "V2", [KILN_F32] = "f4", [KILN_F64] = "f8",
};

typedef struct npy_header {
  kiln_dtype dtype;
  size_t width;      /* Of an element in the file. */
  size_t unit_bytes; /* Of what has a byte order: a number, or a string's character. */
  bool is_big_endian;
  bool is_column_major;
  int rank;
  int64_t shape[MAX_RANK];
} npy_header;

static char *take(byte_span *file, size_t bytes, const char *part, const uint8_t **out_data) {
  if (bytes > file->bytes) {
    return format_text("it is cut short: expected %zu bytes of %s, got %zu", bytes, part,
                       file->bytes);
  }
  *out_data = file->data;
  *file = (byte_span){file->data + bytes, file->bytes - bytes};
  return NULL;
}

static char *take_header_text(byte_span *file, char **out_text) {
  if (file->bytes < MAGIC_BYTES || memcmp(file->data, MAGIC, MAGIC_BYTES) != 0) {
    return format_text("it is not a .npy file; write it with numpy.save");
  }
  const uint8_t *data = NULL;
  RETURN_IF_COMPLAINT(take(file, PREFIX_BYTES, "version", &data));
  int version = data[MAGIC_BYTES];
  if (version < 1 || version > NEWEST_VERSION) {
    return format_text("expected .npy version 1 to %d, got %d", NEWEST_VERSION, version);
  }
  uint32_t length = 0;
  size_t width = version == 1 ? sizeof(uint16_t) : sizeof length;
  RETURN_IF_COMPLAINT(take(file, width, "length", &data));
  memcpy(&length, data, width);
  if (length > MAX_HEADER_BYTES) return format_text("a header of %u bytes is too long", length);
  RETURN_IF_COMPLAINT(take(file, length, "header", &data));
  *out_text = memcpy(allocate(length + 1, 1), data, length);
  return NULL;
}

static const char *skip(const char *text, const char *characters) {
  return text + strspn(text, characters);
}

static char *parse_type(const char *value, npy_header *header) {
  const char *description = skip(value, "'\"");
  const char *code = skip(description, "<>|=");
  size_t length = strcspn(code, "'\"");
  header->is_big_endian = *description == '>';
  for (header->dtype = KILN_BOOL; header->dtype < COUNT_OF(TYPE_CODES); header->dtype++) {
    const char *known = TYPE_CODES[header->dtype];
    header->width = header->unit_bytes = kiln_dtype_bytes(header->dtype);
    if (length == strlen(known) && memcmp(code, known, length) == 0) return NULL;
  }
  unsigned long characters = length > 0 ? strtoul(code + 1, NULL, 10) : 0;
  if ((*code == 'U' || *code == 'S') && characters > 0 && characters <= INT32_MAX) {
    header->dtype = KILN_STRING;
    header->unit_bytes = *code == 'U' ? sizeof(uint32_t) : 1;
    header->width = characters * header->unit_bytes;
    return NULL;
  }
  if (*code == 'O') return format_text("it holds pickled objects; save strings with .astype(str)");
  if (*value == '[')
    return format_text("expected booleans, integers, floats or strings, got records");
  return format_text("expected booleans, integers, floats or strings, got NumPy's type '%.*s'",
                     (int)length, code);
}

static char *parse_shape(const char *value, npy_header *header) {
  const char *cursor = skip(value, "( ");
  while (isdigit((unsigned char)*cursor) && header->rank < MAX_RANK) {
    char *end = NULL;
    header->shape[header->rank++] = strtoll(cursor, &end, 10);
    cursor = skip(end, "L, "); /* Python 2 marked long integers. */
  }
  if (*value == '(' && *cursor == ')') return NULL;
  return format_text("the header's shape is not a tuple of sizes");
}

static char *parse_order(const char *value, npy_header *header) {
  header->is_column_major = *value == 'T';
  if (*value == 'T' || *value == 'F') return NULL;
  return format_text("'fortran_order' is not True or False");
}

static char *parse_header(const char *text, npy_header *header) {
  static const struct {
    const char *key;
    char *(*parse)(const char *value, npy_header *header);
  } ENTRIES[] = {{"descr", parse_type}, {"shape", parse_shape}, {"fortran_order", parse_order}};
  for (size_t i = 0; i < COUNT_OF(ENTRIES); i++) {
    const char *found = strstr(text, ENTRIES[i].key);
    if (found == NULL) return format_text("the header has no '%s'", ENTRIES[i].key);
    const char *value = skip(skip(found + strlen(ENTRIES[i].key), "'\""), ": \t\r\n");
    RETURN_IF_COMPLAINT(ENTRIES[i].parse(value, header));
  }
  return NULL;
}

static char *take_header(byte_span *file, npy_header *header) {
  char *text = NULL;
  RETURN_IF_COMPLAINT(take_header_text(file, &text));
  char *complaint = parse_header(text, header);
  free(text);
  return complaint;
}

static char *take_elements(byte_span *file, const npy_header *header, const uint8_t **out_data) {
  size_t bytes = header->width;
  for (int axis = 0; axis < header->rank; axis++) {
    if (__builtin_mul_overflow(bytes, header->shape[axis], &bytes)) {
      return format_text("its shape is too large");
    }
  }
  return take(file, bytes, "elements", out_data);
}

static void swap_bytes(char *data, size_t count, size_t width) {
  for (char *element = data; element < data + count * width; element += width) {
    for (size_t i = 0; i < width / 2; i++) {
      char saved = element[i];
      element[i] = element[width - 1 - i];
      element[width - 1 - i] = saved;
    }
  }
}

/* A copy of the elements, in row-major order and in the machine's byte order. */
static char *arrange(const uint8_t *elements, size_t count, const npy_header *header) {
  size_t width = header->width;
  char *rows = memcpy(allocate(count, width), elements, count * width);
  for (size_t source = 0; header->is_column_major && source < count; source++) {
    size_t remaining = source;
    size_t destination = 0;
    for (int axis = 0; axis < header->rank; axis++) {
      destination = destination * header->shape[axis] + remaining % header->shape[axis];
      remaining /= header->shape[axis];
    }
    memcpy(rows + destination * width, elements + source * width, width);
  }
  if (header->is_big_endian)
    swap_bytes(rows, count * width / header->unit_bytes, header->unit_bytes);
  for (size_t i = 0; header->dtype == KILN_BOOL && i < count; i++) {
    rows[i] = (char)(rows[i] != 0);
  }
  return rows;
}

char *parse_npy(byte_span file, const char *name, kiln_array *out_array) {
  npy_header header = {0};
  const uint8_t *elements = NULL;
  RETURN_IF_COMPLAINT(take_header(&file, &header));
  RETURN_IF_COMPLAINT(take_elements(&file, &header, &elements));
  *out_array = make_array(name, header.dtype, header.rank, header.shape);
  char *rows = arrange(elements, count_elements(out_array), &header);
  if (header.dtype != KILN_STRING) {
    free((void *)out_array->data);
    out_array->data = rows;
    return NULL;
  }
  char *complaint = read_strings(rows, header.width, header.unit_bytes > 1, out_array);
  free(rows);
  if (complaint != NULL) free_array(out_array);
  return complaint;
}

static char *format_header(const kiln_array *array, size_t width) {
  char *text = format_text("{'descr': '%c", width == 1 ? '|' : '<');
  if (array->dtype == KILN_STRING) {
    append_text(&text, "U%zu", width / sizeof(uint32_t));
  } else {
    append_text(&text, "%s", TYPE_CODES[array->dtype]);
  }
  append_text(&text, "', 'fortran_order': False, 'shape': (");
  for (int axis = 0; axis < array->rank; axis++) {
    append_text(&text, "%" PRId64 ", ", array->shape[axis]);
  }
  append_text(&text, ")}");
  size_t unpadded = PREFIX_BYTES + sizeof(uint16_t) + strlen(text);
  append_text(&text, "%*s", (int)(HEADER_ALIGNMENT - unpadded % HEADER_ALIGNMENT), "\n");
  return text;
}

void write_npy(const char *path, const kiln_array *array) {
  size_t width = kiln_dtype_bytes(array->dtype);
  char *strings = array->dtype == KILN_STRING ? widen_strings(array, &width) : NULL;
  FILE *file = open_output(path);
  const unsigned char version[] = {1, 0};
  char *header = format_header(array, width);
  uint16_t length = strlen(header);
  size_t count = count_elements(array);
  fputs(MAGIC, file);
  fwrite(version, sizeof version, 1, file);
  fwrite(&length, sizeof length, 1, file);
  fputs(header, file);
  if (count > 0) fwrite(strings != NULL ? strings : array->data, width, count, file);
  close_output(file, path);
  free(header);
  free(strings);
}
