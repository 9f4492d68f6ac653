#include "runtime/jit/disk_cache.h"

#include <dirent.h>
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

#include "base/integer.h"
#include "base/system/build_id.h"
#include "base/text.h"
#include "codegen/codegen.h"

static const char *const extensions[] = {[KILN_ENTRY_KERNEL] = "kernel",
                                         [KILN_ENTRY_PROGRAM] = "program",
                                         [KILN_ENTRY_FILE_NAMES] = "names"};

/* A file is its content followed by a checksum. The key seeds that, so a renamed file is damaged.
 */
typedef XXH64_hash_t checksum;

static checksum checksum_of(kiln_digest key, const kiln_piece *pieces, int count) {
  XXH3_state_t state = {0};
  XXH3_64bits_reset_withSeed(&state, key.low ^ key.high);
  for (int i = 0; i < count; i++) {
    XXH3_64bits_update(&state, pieces[i].data, pieces[i].bytes);
  }
  return XXH3_64bits_digest(&state);
}

kiln_digest kiln_cache_key_start(void) {
  kiln_build_id build = kiln_own_build_id();
  kiln_digest key = {0};
  kiln_digest_bytes(&key, build.data, build.bytes);
  kiln_digest_text(&key, kiln_codegen_fingerprint());
  return key;
}

void kiln_digest_file(kiln_digest *key, const kiln_buffer *file) {
  enum { PART_BYTES = 16 << 20 };
  kiln_digest_number(key, (int64_t)file->bytes);
  for (size_t done = 0; done < file->bytes; done += PART_BYTES) {
    size_t bytes = kiln_smaller(PART_BYTES, (int64_t)(file->bytes - done));
    kiln_digest_bytes(key, file->data + done, bytes);
    kiln_buffer_evict(file, file->data + done, bytes);
  }
}

static bool is_trusted(const struct stat *file) {
  bool has_trusted_owner = file->st_uid == geteuid() || file->st_uid == 0;
  return has_trusted_owner && (file->st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void kiln_cache_open(kiln_arena *arena, kiln_flags *flags) {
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

/* Entries */

static bool find_path(const kiln_flags *flags, kiln_digest key, kiln_entry_kind kind,
                      char out_path[PATH_MAX]) {
  const char *folder = flags->persistent_cache_directory;
  return *folder != '\0' && snprintf(out_path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".%s",
                                     folder, key.high, key.low, extensions[kind]) < PATH_MAX;
}

/* Read, not mapped: a mapped file that is cut later would crash the process. */
static kiln_status *read_entry(int file, kiln_digest key, kiln_buffer **out_content) {
  struct stat status;
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || !is_trusted(&status)) {
    return kiln_error(KILN_IO_ERROR, "it is not a file that only you or root can write");
  }
  ssize_t bytes = status.st_size - (ssize_t)sizeof(checksum);
  if (bytes < 0) return kiln_error(KILN_IO_ERROR, "it is damaged");
  kiln_buffer *content;
  KILN_RETURN_IF_ERROR(kiln_buffer_read_descriptor(file, bytes, "it", &content));
  checksum stored;
  if (read(file, &stored, sizeof stored) == sizeof stored &&
      stored == checksum_of(key, &(kiln_piece){content->data, bytes}, 1)) {
    *out_content = content;
    return NULL;
  }
  kiln_buffer_release(content);
  return kiln_error(KILN_IO_ERROR, "it is damaged");
}

/* Most file systems do not note each read by themselves. */
static void mark_as_used(int file) {
  futimens(file, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
}

kiln_status *kiln_cache_load_entry(const kiln_flags *flags, kiln_digest key, kiln_entry_kind kind,
                                   kiln_buffer **out_content) {
  *out_content = NULL;
  char path[PATH_MAX];
  if (!find_path(flags, key, kind, path)) return NULL;
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0 && errno == ENOENT) return NULL;
  if (file < 0) return kiln_error(KILN_IO_ERROR, "cannot read %s: %s", path, strerror(errno));
  kiln_status *status = read_entry(file, key, out_content);
  if (status == NULL && !flags->persistent_cache_read_only) mark_as_used(file);
  close(file);
  return kiln_error_in(status, "cannot use %s", path);
}

static bool fits_budget(const kiln_flags *flags, const kiln_piece *pieces, int count) {
  size_t bytes = sizeof(checksum);
  for (int i = 0; i < count; i++) {
    bytes += pieces[i].bytes;
  }
  return bytes <= (size_t)flags->persistent_cache_bytes;
}

kiln_status *kiln_cache_store_entry(const kiln_flags *flags, kiln_digest key, kiln_entry_kind kind,
                                    const kiln_piece *pieces, int count) {
  char path[PATH_MAX];
  if (flags->persistent_cache_read_only || !find_path(flags, key, kind, path)) return NULL;
  if (!fits_budget(flags, pieces, count)) return NULL;
  kiln_piece *all = malloc((count + 1) * sizeof *all);
  if (all == NULL) return kiln_out_of_memory();
  checksum sum = checksum_of(key, pieces, count);
  memcpy(all, pieces, count * sizeof *all);
  all[count] = (kiln_piece){&sum, sizeof sum};
  mode_t mode = S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH;
  kiln_status *status = kiln_replace_file(path, all, count + 1, mode);
  free(all);
  return status;
}

/* The budget */

static bool is_entry_name(const char *name) {
  size_t digits = strspn(name, "0123456789abcdef");
  if (digits != 2 * sizeof(kiln_digest) || name[digits] != '.') return false;
  for (int i = 0; i < KILN_COUNT_OF(extensions); i++) {
    if (strcmp(name + digits + 1, extensions[i]) == 0) return true;
  }
  return false;
}

typedef struct stored_entry {
  const char *name;
  int64_t bytes;
  struct timespec used;
} stored_entry;

static int latest_first(const void *left, const void *right) {
  struct timespec first = ((const stored_entry *)left)->used;
  struct timespec second = ((const stored_entry *)right)->used;
  if (first.tv_sec != second.tv_sec) return first.tv_sec < second.tv_sec ? 1 : -1;
  return (first.tv_nsec < second.tv_nsec) - (first.tv_nsec > second.tv_nsec);
}

typedef struct trimming {
  DIR *folder;
  int64_t budget;
  kiln_arena arena;
} trimming;

static void trim_folder(void *context) {
  trimming *state = context;
  KILN_LIST(stored_entry) entries = {0};
  for (const struct dirent *file; (file = readdir(state->folder)) != NULL;) {
    struct stat facts;
    if (!is_entry_name(file->d_name)) continue;
    if (fstatat(dirfd(state->folder), file->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0) continue;
    const char *name = kiln_format(&state->arena, "%s", file->d_name);
    KILN_APPEND(&state->arena, &entries, (stored_entry){name, facts.st_size, facts.st_atim});
  }
  if (entries.count > 0) qsort(entries.items, entries.count, sizeof *entries.items, latest_first);
  int64_t room = state->budget;
  for (int i = 0; i < entries.count; i++) {
    if (entries.items[i].bytes <= room) {
      room -= entries.items[i].bytes;
    } else {
      unlinkat(dirfd(state->folder), entries.items[i].name, 0);
    }
  }
}

void kiln_cache_trim(const kiln_flags *flags) {
  if (flags->persistent_cache_read_only || *flags->persistent_cache_directory == '\0') return;
  trimming state = {opendir(flags->persistent_cache_directory), flags->persistent_cache_bytes};
  if (state.folder == NULL) return;
  kiln_status_destroy(kiln_attempt(trim_folder, &state));
  kiln_arena_release(&state.arena);
  closedir(state.folder);
}
