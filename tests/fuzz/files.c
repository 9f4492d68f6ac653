/* Files and buffers as the fuzzer needs them: in memory, small, and with ends that ASan sees. */
#include <sanitizer/asan_interface.h>
#include <string.h>

#include "base/files/external_path.h"
#include "base/integer.h"
#include "base/tensor/buffer.h"
#include "import/tensorflow/checksum.h"
#include "tests/fuzz/fuzzer.h"

WRAP(kiln_buffer_create);
WRAP(kiln_buffer_map_file);
WRAP(kiln_buffer_read_file);
WRAP(kiln_find_external_data);
WRAP(tf_checksum);

static const char ASSET_PATH[] = "assets/words.txt";
static kiln_bytes served;

void serve_files(kiln_bytes input) {
  served = input;
}

kiln_bytes part_of(kiln_bytes input, part wanted) {
  size_t separator_bytes = strlen(PART_SEPARATOR);
  for (part current = MAIN_PART;; current++) {
    const uint8_t *end = memmem(input.data, input.bytes, PART_SEPARATOR, separator_bytes);
    kiln_bytes content = kiln_span_take(&input, end == NULL ? input.bytes : end - input.data);
    if (current == wanted) return content;
    if (end != NULL) kiln_span_take(&input, separator_bytes);
  }
}

kiln_status *__wrap_kiln_buffer_create(size_t bytes, kiln_buffer **out_buffer) {
  if (bytes > MAX_BUFFER_BYTES) return kiln_out_of_memory();
  KILN_RETURN_IF_ERROR(__real_kiln_buffer_create(bytes, out_buffer));
  size_t padding = kiln_round_up((int64_t)bytes, KILN_ALIGNMENT) - bytes;
  ASAN_POISON_MEMORY_REGION((*out_buffer)->data + bytes, padding);
  return NULL;
}

kiln_status *__wrap_kiln_buffer_map_file(const char *path, kiln_buffer **out_buffer) {
  part wanted = MAIN_PART;
  if (strstr(path, "variables.index") != NULL) wanted = INDEX_PART;
  if (strstr(path, "variables.data") != NULL) wanted = SHARD_PART;
  if (strcmp(path, ASSET_PATH) == 0) wanted = ASSET_PART;
  if (wanted == SHARD_PART && strstr(path, "variables.data-0000") == NULL) {
    return kiln_error(KILN_IO_ERROR, "only the first ten shards exist");
  }
  kiln_bytes content = part_of(served, wanted);
  KILN_RETURN_IF_ERROR(kiln_buffer_create(content.bytes, out_buffer));
  memcpy((*out_buffer)->data, content.data, content.bytes);
  return NULL;
}

kiln_status *__wrap_kiln_buffer_read_file(const char *path, kiln_buffer **out_buffer) {
  return __wrap_kiln_buffer_map_file(path, out_buffer);
}

kiln_external_place __wrap_kiln_find_external_data(const char *model, const char *location,
                                                   char out_path[PATH_MAX]) {
  if (strcmp(location, ASSET_PATH) != 0) {
    return __real_kiln_find_external_data(model, location, out_path);
  }
  memcpy(out_path, ASSET_PATH, sizeof ASSET_PATH);
  return KILN_EXTERNAL_ALLOWED;
}

/* A true checksum would stop every mutant of a checkpoint. The seeds hold zeros. */
uint32_t __wrap_tf_checksum(kiln_bytes content) {
  __real_tf_checksum(content);
  return 0;
}
