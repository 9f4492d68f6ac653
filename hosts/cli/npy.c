/* A .npy file is a magic string, two version bytes, a little-endian length, a Python dict of that
   length such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, and the elements. */
#include "hosts/cli/npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/array.h"
#include "hosts/cli/support.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are written as they lie");

static const char MAGIC[] = "\x93NUMPY";
static const char ZIP_MAGIC[] = "PK";
static const char SPACES[] = " \t\r\n";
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
  bool is_big_endian;
  bool is_column_major;
  int rank;
  int64_t shape[MAX_RANK];
} npy_header;

static void read_exactly(FILE *file, const char *path, const char *part, void *data, size_t bytes) {
  size_t found = fread(data, 1, bytes, file);
  if (ferror(file)) fail("cannot read %s: %s", path, strerror(errno));
  if (found < bytes) {
    fail("%s is cut short: expected %zu bytes of %s, got %zu", path, bytes, part, found);
  }
}

static char *read_header_text(FILE *file, const char *path) {
  unsigned char prefix[PREFIX_BYTES] = {0};
  size_t found = fread(prefix, 1, sizeof prefix, file);
  if (ferror(file)) fail("cannot read %s: %s", path, strerror(errno));
  if (memcmp(prefix, ZIP_MAGIC, strlen(ZIP_MAGIC)) == 0) {
    fail("%s is an archive such as .npz; unzip it, and pass the .npy files inside", path);
  }
  if (found < sizeof prefix || memcmp(prefix, MAGIC, MAGIC_BYTES) != 0) {
    fail("%s is not a .npy file; write it with numpy.save", path);
  }
  int version = prefix[MAGIC_BYTES];
  if (version < 1 || version > NEWEST_VERSION) {
    fail("%s: expected .npy version 1 to %d, got %d", path, NEWEST_VERSION, version);
  }
  uint32_t length = 0;
  read_exactly(file, path, "length", &length, version == 1 ? sizeof(uint16_t) : sizeof length);
  if (length > MAX_HEADER_BYTES) fail("%s: a header of %u bytes is too long", path, length);
  char *text = allocate(length + 1, 1);
  read_exactly(file, path, "header", text, length);
  return text;
}

static const char *skip(const char *text, const char *characters) {
  return text + strspn(text, characters);
}

static const char *find_value(const char *path, const char *text, const char *key) {
  const char *found = strstr(text, key);
  if (found == NULL) fail("%s: the header has no '%s'", path, key);
  return skip(skip(skip(found + strlen(key), "'\""), " :"), SPACES);
}

static void parse_type(const char *path, const char *value, npy_header *header) {
  const char *description = skip(value, "'\"");
  const char *code = skip(description, "<>|=");
  size_t length = strcspn(code, "'\"");
  header->is_big_endian = *description == '>';
  for (header->dtype = KILN_BOOL; header->dtype < COUNT_OF(TYPE_CODES); header->dtype++) {
    const char *known = TYPE_CODES[header->dtype];
    if (length == strlen(known) && memcmp(code, known, length) == 0) return;
  }
  if (*value == '[') fail("%s: expected booleans, integers or floats, got records", path);
  fail("%s: expected booleans, integers or floats, got NumPy's type '%.*s'", path, (int)length,
       code);
}

static void parse_shape(const char *path, const char *value, npy_header *header) {
  const char *cursor = skip(value, "( ");
  while (isdigit((unsigned char)*cursor) && header->rank < MAX_RANK) {
    char *end = NULL;
    header->shape[header->rank++] = strtoll(cursor, &end, 10);
    cursor = skip(end, "L, "); /* Python 2 marked long integers. */
  }
  if (*value != '(' || *cursor != ')') fail("%s: the header's shape is not a tuple of sizes", path);
}

static npy_header read_header(FILE *file, const char *path) {
  char *text = read_header_text(file, path);
  npy_header header = {0};
  parse_type(path, find_value(path, text, "descr"), &header);
  parse_shape(path, find_value(path, text, "shape"), &header);
  char order = *find_value(path, text, "fortran_order");
  if (order != 'T' && order != 'F') fail("%s: 'fortran_order' is not True or False", path);
  header.is_column_major = order == 'T';
  free(text);
  return header;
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

static void make_row_major(kiln_array *array) {
  size_t count = count_elements(array);
  size_t width = kiln_dtype_bytes(array->dtype);
  char *rows = allocate(count, width);
  for (size_t source = 0; source < count; source++) {
    size_t remaining = source;
    size_t destination = 0;
    for (int axis = 0; axis < array->rank; axis++) {
      destination = destination * array->shape[axis] + remaining % array->shape[axis];
      remaining /= array->shape[axis];
    }
    memcpy(rows + destination * width, (const char *)array->data + source * width, width);
  }
  free((void *)array->data);
  array->data = rows;
}

kiln_array read_npy(const char *path, const char *name) {
  FILE *file = fopen(path, "rb");
  if (file == NULL) fail("cannot read %s: %s", path, strerror(errno));
  npy_header header = read_header(file, path);
  kiln_array array = make_array(name, header.dtype, header.rank, header.shape);
  char *data = (char *)array.data;
  size_t count = count_elements(&array);
  size_t width = kiln_dtype_bytes(array.dtype);
  read_exactly(file, path, "elements", data, count * width);
  fclose(file);

  for (size_t i = 0; array.dtype == KILN_BOOL && i < count; i++) {
    data[i] = (char)(data[i] != 0);
  }
  if (header.is_big_endian) swap_bytes(data, count, width);
  if (header.is_column_major) make_row_major(&array);
  return array;
}

static char *format_header(const kiln_array *array) {
  char *text =
      format_text("{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                  kiln_dtype_bytes(array->dtype) == 1 ? '|' : '<', TYPE_CODES[array->dtype]);
  for (int axis = 0; axis < array->rank; axis++) {
    append_text(&text, "%" PRId64 ", ", array->shape[axis]);
  }
  append_text(&text, ")}");
  size_t unpadded = PREFIX_BYTES + sizeof(uint16_t) + strlen(text);
  append_text(&text, "%*s", (int)(HEADER_ALIGNMENT - unpadded % HEADER_ALIGNMENT), "\n");
  return text;
}

void write_npy(const char *path, const kiln_array *array) {
  FILE *file = fopen(path, "wb");
  if (file == NULL) fail("cannot write %s: %s", path, strerror(errno));
  const unsigned char version[] = {1, 0};
  char *header = format_header(array);
  uint16_t length = strlen(header);
  size_t count = count_elements(array);
  fputs(MAGIC, file);
  fwrite(version, sizeof version, 1, file);
  fwrite(&length, sizeof length, 1, file);
  fputs(header, file);
  if (count > 0) fwrite(array->data, kiln_dtype_bytes(array->dtype), count, file);
  if (ferror(file) || fclose(file) != 0) fail("cannot write %s: %s", path, strerror(errno));
  free(header);
}
