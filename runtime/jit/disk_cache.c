#include "runtime/jit/disk_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/files/atomic_write.h"
#include "base/system/build_id.h"
#include "base/text.h"

/* A file is an object followed by its checksum. The key seeds that, so a renamed file is damaged.
 */
typedef XXH64_hash_t checksum;

static checksum checksum_of(kiln_object_key key, const char *object, size_t bytes) {
  return XXH3_64bits_withSeed(object, bytes, key.low ^ key.high);
}

kiln_object_key kiln_object_key_of(const char *kernel_text, const char *fingerprint) {
  kiln_build_id build = kiln_own_build_id();
  XXH64_hash_t seed = XXH3_64bits(build.data, build.bytes);
  seed = XXH3_64bits_withSeed(fingerprint, strlen(fingerprint), seed);
  XXH128_hash_t hash = XXH3_128bits_withSeed(kernel_text, strlen(kernel_text), seed);
  return (kiln_object_key){hash.low64, hash.high64};
}

static bool is_trusted(const struct stat *file) {
  bool has_trusted_owner = file->st_uid == geteuid() || file->st_uid == 0;
  return has_trusted_owner && (file->st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void kiln_object_cache_open(kiln_arena *arena, kiln_flags *flags) {
  const char *folder = flags->persistent_cache_directory;
  if (*folder == '\0') return;
  if (kiln_own_build_id().bytes == 0) {
    kiln_raise(KILN_UNSUPPORTED,
               "the persistent cache cannot tell this build of Kiln from others, as it has no "
               "build ID; link it with --build-id");
  }
  if (!flags->persistent_cache_read_only) kiln_raise_if_error(kiln_create_folder(folder, S_IRWXU));
  char absolute[PATH_MAX];
  struct stat status;
  if (realpath(folder, absolute) == NULL || stat(absolute, &status) != 0) {
    kiln_raise(KILN_IO_ERROR, "cannot open the cache folder %s: %s", folder, strerror(errno));
  }
  if (!S_ISDIR(status.st_mode)) kiln_raise(KILN_IO_ERROR, "the cache %s is not a folder", folder);
  if (!is_trusted(&status)) {
    kiln_raise(KILN_INVALID_ARGUMENT,
               "other users can write to the cache folder %s, which holds executable code; it "
               "must be yours, and not writable by its group or by others (chmod go-w)",
               folder);
  }
  flags->persistent_cache_directory = kiln_format(arena, "%s", absolute);
}

static bool find_path(const kiln_flags *flags, kiln_object_key key, char out_path[PATH_MAX]) {
  const char *folder = flags->persistent_cache_directory;
  return *folder != '\0' && snprintf(out_path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".kernel",
                                     folder, key.high, key.low) < PATH_MAX;
}

/* Read, not mapped: a mapped file that is cut later would crash the process. */
static kiln_status *read_object(int file, kiln_object_key key, kiln_buffer **out_object) {
  struct stat status;
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || !is_trusted(&status)) {
    return kiln_error(KILN_IO_ERROR, "it is not a file that only you or root can write");
  }
  ssize_t bytes = status.st_size - (ssize_t)sizeof(checksum);
  if (bytes <= 0) return kiln_error(KILN_IO_ERROR, "it is damaged");
  kiln_buffer *object;
  KILN_RETURN_IF_ERROR(kiln_buffer_create(bytes, &object));
  checksum stored;
  if (read(file, object->data, bytes) == bytes &&
      read(file, &stored, sizeof stored) == sizeof stored &&
      stored == checksum_of(key, object->data, bytes)) {
    *out_object = object;
    return NULL;
  }
  kiln_buffer_release(object);
  return kiln_error(KILN_IO_ERROR, "it is damaged");
}

kiln_status *kiln_object_cache_load(const kiln_flags *flags, kiln_object_key key,
                                    kiln_buffer **out_object) {
  *out_object = NULL;
  char path[PATH_MAX];
  if (!find_path(flags, key, path)) return NULL;
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0 && errno == ENOENT) return NULL;
  if (file < 0) return kiln_error(KILN_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
  kiln_status *status = read_object(file, key, out_object);
  close(file);
  return kiln_error_in(status, "cannot use %s", path);
}

kiln_status *kiln_object_cache_store(const kiln_flags *flags, kiln_object_key key,
                                     const kiln_buffer *object) {
  char path[PATH_MAX];
  if (flags->persistent_cache_read_only || !find_path(flags, key, path)) return NULL;
  checksum sum = checksum_of(key, object->data, object->bytes);
  kiln_piece pieces[] = {{object->data, object->bytes}, {&sum, sizeof sum}};
  mode_t mode = S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH;
  return kiln_replace_file(path, pieces, KILN_COUNT_OF(pieces), mode);
}
