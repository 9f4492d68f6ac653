#include "hosts/cli/arrays/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hosts/cli/arrays/npz.h"
#include "hosts/cli/support/support.h"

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

/* A .npy file is taken for an archive of one array that has no name. */
typedef struct input_file {
  const char *path;
  byte_span content;
  bool is_archive;
  npz_listing listing;
} input_file;

static input_file open_input_file(const char *path) {
  input_file file = {path, read_file(path)};
  if (starts_with(file.content, LFS_POINTER)) {
    fail("%s: it is a Git LFS pointer; run `git lfs pull` to download the file", path);
  }
  file.is_archive = starts_with(file.content, ZIP_MAGIC);
  if (!file.is_archive) {
    file.listing = (npz_listing){allocate(1, sizeof(npz_entry)), 1};
    file.listing.entries[0] = (npz_entry){format_text(UNNAMED "0"), .is_npy = true};
    return file;
  }
  char *complaint = list_npz(file.content, &file.listing);
  if (complaint != NULL) fail("%s: %s", path, complaint);
  if (file.listing.count == 0) fail("%s: it holds no array", path);
  return file;
}

static void close_input_file(input_file *file) {
  free_npz_listing(&file->listing);
  free((void *)file->content.data);
}

static kiln_array read_entry(const input_file *file, const npz_entry *entry, const char *name) {
  kiln_array array;
  char *complaint = file->is_archive ? read_npz_entry(&file->listing, entry, &array)
                                     : parse_npy(file->content, entry->name, &array);
  if (complaint != NULL && file->is_archive) {
    fail("%s: \"%s\": %s", file->path, entry->name, complaint);
  }
  if (complaint != NULL) fail("%s: %s", file->path, complaint);
  free((void *)array.name);
  array.name = format_text("%s", name);
  return array;
}

/* Each of these three gives NULL if there is no such entry. Of equal names the last counts, as it
   does in NumPy. */

static const npz_entry *find_entry(const input_file *file, const char *name, const char *suffix) {
  char *wanted = format_text("%s%s", name, suffix);
  const npz_entry *found = NULL;
  for (size_t i = 0; i < file->listing.count; i++) {
    if (strcmp(file->listing.entries[i].name, wanted) == 0) found = &file->listing.entries[i];
  }
  free(wanted);
  return found;
}

/* As in TensorFlow, "x:0" also names "x". */
static const npz_entry *find_named(const input_file *file, const char *name) {
  const npz_entry *found = find_entry(file, name, "");
  return found != NULL ? found : find_entry(file, name, ":0");
}

static const npz_entry *find_only_array(const input_file *file) {
  const npz_entry *found = NULL;
  for (size_t i = 0; i < file->listing.count; i++) {
    if (!file->listing.entries[i].is_npy && file->listing.count > 1) continue;
    if (found != NULL) return NULL;
    found = &file->listing.entries[i];
  }
  return found;
}

static char *list_names(const input_file *file) {
  char *names = NULL;
  for (size_t i = 0; i < file->listing.count; i++) {
    append_text(&names, "%s%s", i == 0 ? "" : ", ", file->listing.entries[i].name);
  }
  return names;
}

kiln_array read_one_input(const char *path, const char *name) {
  input_file file = open_input_file(path);
  const npz_entry *entry = find_named(&file, name);
  if (entry == NULL) entry = find_only_array(&file);
  if (entry == NULL) fail("%s: it has no array \"%s\"; it has: %s", path, name, list_names(&file));
  kiln_array array = read_entry(&file, entry, name);
  close_input_file(&file);
  return array;
}

/* Gives how many it has found. */
static size_t read_by_name(const input_file *file, const kiln_port *ports, size_t port_count,
                           array_list *inputs) {
  size_t count = 0;
  for (size_t i = 0; i < port_count; i++) {
    const npz_entry *entry = find_named(file, ports[i].name);
    if (entry == NULL) continue;
    push_array(inputs, read_entry(file, entry, ports[i].name));
    count++;
  }
  return count;
}

static void read_by_position(const input_file *file, const kiln_signature *signature,
                             array_list *inputs) {
  for (size_t i = 0; i < signature->input_count; i++) {
    char *position = format_text("%zu", i);
    const npz_entry *entry = find_entry(file, UNNAMED, position);
    free(position);
    if (entry == NULL) {
      fail(
          "--input: expected NAME=FILE, or a file with the model's %zu inputs, such as \"%s\"; "
          "\"%s\" has: %s",
          signature->input_count, signature->inputs[i].name, file->path, list_names(file));
    }
    push_array(inputs, read_entry(file, entry, signature->inputs[i].name));
  }
}

void read_all_inputs(const char *path, const kiln_signature *signature,
                     const kiln_metadata *metadata, array_list *inputs) {
  input_file file = open_input_file(path);
  size_t count = read_by_name(&file, signature->inputs, signature->input_count, inputs);
  count += read_by_name(&file, metadata->overridable, metadata->overridable_count, inputs);
  if (count == 0) read_by_position(&file, signature, inputs);
  close_input_file(&file);
}
