#include "hosts/cli/input_files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/npz.h"
#include "hosts/cli/support.h"

/* numpy.savez gives the arrays that have no keyword this name, with their position. */
#define UNNAMED "arr_"

static const char LFS_POINTER[] = "version https://git-lfs";
static const char ZIP_MAGIC[] = "PK";
enum { FIRST_READ_BYTES = 1 << 16 };

/* It may be a pipe, whose length is not known. */
static byte_span read_file(const char *path) {
  FILE *file = fopen(path, "rb");
  if (file == NULL) fail("cannot read %s: %s", path, strerror(errno));
  uint8_t *data = NULL;
  size_t bytes = 0;
  for (size_t room = FIRST_READ_BYTES; !feof(file); room *= 2) {
    data = reallocate(data, room, 1);
    bytes += fread(data + bytes, 1, room - bytes, file);
    if (ferror(file)) fail("cannot read %s: %s", path, strerror(errno));
  }
  fclose(file);
  return (byte_span){data, bytes};
}

static bool starts_with(byte_span file, const char *magic) {
  return file.bytes >= strlen(magic) && memcmp(file.data, magic, strlen(magic)) == 0;
}

static char *parse_arrays(byte_span file, array_list *arrays) {
  if (starts_with(file, ZIP_MAGIC)) return parse_npz(file, arrays);
  if (starts_with(file, LFS_POINTER)) {
    return format_text("it is a Git LFS pointer; run `git lfs pull` to download the file");
  }
  kiln_array array;
  RETURN_IF_COMPLAINT(parse_npy(file, UNNAMED "0", &array));
  push_array(arrays, array);
  return NULL;
}

static array_list read_arrays(const char *path) {
  byte_span file = read_file(path);
  array_list arrays = {0};
  char *complaint = parse_arrays(file, &arrays);
  if (complaint != NULL) fail("%s: %s", path, complaint);
  if (arrays.count == 0) fail("%s: it holds no array", path);
  free((void *)file.data);
  return arrays;
}

static void rename_array(kiln_array *array, const char *name) {
  free((void *)array->name);
  array->name = format_text("%s", name);
}

static size_t find_array(const char *path, const array_list *arrays, const char *name) {
  for (size_t i = 0; i < arrays->count; i++) {
    if (arrays->count == 1 || strcmp(arrays->arrays[i].name, name) == 0) return i;
  }
  char *known = NULL;
  for (size_t i = 0; i < arrays->count; i++) {
    append_text(&known, "%s%s", i == 0 ? "" : ", ", arrays->arrays[i].name);
  }
  fail("%s: it has no array \"%s\"; it has: %s", path, name, known);
}

kiln_array read_one_input(const char *path, const char *name) {
  array_list arrays = read_arrays(path);
  kiln_array *found = &arrays.arrays[find_array(path, &arrays, name)];
  kiln_array array = *found;
  *found = (kiln_array){0};
  free_arrays(&arrays);
  rename_array(&array, name);
  return array;
}

static bool is_unnamed_at(const kiln_array *array, size_t position) {
  char *name = format_text(UNNAMED "%zu", position);
  bool matches = strcmp(array->name, name) == 0;
  free(name);
  return matches;
}

void read_all_inputs(const char *path, const kiln_signature *signature, array_list *inputs) {
  array_list arrays = read_arrays(path);
  for (size_t i = 0; i < arrays.count; i++) {
    kiln_array *array = &arrays.arrays[i];
    if (is_unnamed_at(array, i)) {
      if (arrays.count != signature->input_count) {
        fail("--input: expected NAME=FILE, or a file with the model's %zu inputs; \"%s\" has %zu",
             signature->input_count, path, arrays.count);
      }
      rename_array(array, signature->inputs[i].name);
    }
    push_array(inputs, *array);
  }
  free(arrays.arrays);
}
