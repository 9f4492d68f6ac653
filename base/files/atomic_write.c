#include "base/files/atomic_write.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files/new_file.h"

typedef enum durability { MAY_BE_LOST, DURABLE } durability;

static kiln_status *unwritable(const char *path, int error) {
  return kiln_error(KILN_IO_ERROR, "cannot write %s: %s", path, strerror(error));
}

static bool write_piece(int file, kiln_piece piece) {
  for (size_t done = 0; done < piece.bytes;) {
    ssize_t written = write(file, (const char *)piece.data + done, piece.bytes - done);
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) done += written;
  }
  return true;
}

/* Returns 0 or an errno. */
static int fill(int file, const kiln_piece *pieces, int count, durability wanted) {
  for (int i = 0; i < count; i++) {
    if (!write_piece(file, pieces[i])) return errno;
  }
  return wanted == DURABLE && fsync(file) != 0 ? errno : 0;
}

/* Writing past the process's limit would end it, by a signal. */
static bool is_within_limit(const kiln_piece *pieces, int count) {
  size_t bytes = 0;
  for (int i = 0; i < count; i++) {
    bytes += pieces[i].bytes;
  }
  struct rlimit limit;
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

static kiln_status *replace(const char *path, const kiln_piece *pieces, int count,
                            durability wanted, mode_t mode) {
  if (!is_within_limit(pieces, count)) return unwritable(path, EFBIG);
  kiln_new_file file;
  int error = kiln_new_file_open(path, mode, &file);
  if (error != 0) return unwritable(path, error);
  error = fill(file.descriptor, pieces, count, wanted);
  if (error == 0) error = kiln_new_file_publish(&file);
  kiln_new_file_close(&file);
  return error == 0 ? NULL : unwritable(path, error);
}

kiln_status *kiln_replace_file(const char *path, const kiln_piece *pieces, int count, mode_t mode) {
  return replace(path, pieces, count, MAY_BE_LOST, mode);
}

/* Makes a renaming last. Not every folder allows it, and the file is in place either way. */
static void sync_folder_of(const char *path) {
  char copy[PATH_MAX];
  snprintf(copy, sizeof copy, "%s", path);
  int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

kiln_status *kiln_save_file(const char *path, const kiln_piece *pieces, int count) {
  char resolved[PATH_MAX];
  struct stat old;
  bool exists = stat(path, &old) == 0;
  if (exists && S_ISDIR(old.st_mode)) return unwritable(path, EISDIR);
  if (exists && !S_ISREG(old.st_mode)) {
    return kiln_error(KILN_IO_ERROR, "cannot write %s: it is not a regular file", path);
  }
  if (exists && realpath(path, resolved) != NULL) path = resolved;
  mode_t mode = exists ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
  KILN_RETURN_IF_ERROR(replace(path, pieces, count, DURABLE, mode));
  if (exists) chmod(path, mode); /* The umask may have taken some away. */
  sync_folder_of(path);
  return NULL;
}

kiln_status *kiln_create_folder(const char *path, mode_t mode) {
  char prefix[PATH_MAX];
  size_t length = strlen(path);
  if (length >= sizeof prefix) return unwritable(path, ENAMETOOLONG);
  for (size_t end = 1; end <= length; end++) {
    if (path[end] != '/' && path[end] != '\0') continue;
    memcpy(prefix, path, end);
    prefix[end] = '\0';
    if (mkdir(prefix, mode) != 0 && errno != EEXIST) return unwritable(prefix, errno);
  }
  return NULL;
}
