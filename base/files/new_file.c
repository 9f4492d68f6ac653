/* The file is written without a name, so the kernel drops it if the process dies. It needs a
   temporary name for an instant if it replaces another, since only `rename` does that, and for all
   of the time on a file system that has no nameless files, such as NFS. Its writer holds a lock on
   it, so the next writer of the same path can tell that one was abandoned, and removes it. */
#include "base/files/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DESCRIPTOR_PATH_BYTES = 32 };

static bool is_named(int descriptor, const char *path) {
  struct stat opened;
  struct stat named;
  return fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

static void remove_if_abandoned(const char *path) {
  int descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_named(descriptor, path)) unlink(path);
  close(descriptor);
}

/* Gives the file this name, and returns 0 or an errno, which is EEXIST if the name is taken. */
typedef int naming(kiln_new_file *file, const char *name, mode_t mode);

static int link_as(kiln_new_file *file, const char *name, mode_t mode) {
  char source[DESCRIPTOR_PATH_BYTES];
  snprintf(source, sizeof source, "/proc/self/fd/%d", file->descriptor);
  return linkat(AT_FDCWD, source, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
}

static int create_as(kiln_new_file *file, const char *name, mode_t mode) {
  file->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (file->descriptor < 0) return errno;
  /* Until it is locked, another writer may take it for abandoned. */
  bool is_contested = flock(file->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!is_contested && is_named(file->descriptor, name)) return 0;
  close(file->descriptor);
  return EEXIST;
}

static int take_temporary_name(kiln_new_file *file, naming *give_name, mode_t mode) {
  enum { MAX_WRITERS = 1024 };
  int error = EEXIST;
  for (int number = 0; error == EEXIST && number < MAX_WRITERS; number++) {
    int length = snprintf(file->temporary_path, PATH_MAX, "%s.kiln-%d.tmp", file->path, number);
    if (length < PATH_MAX) remove_if_abandoned(file->temporary_path);
    error = length < PATH_MAX ? give_name(file, file->temporary_path, mode) : ENAMETOOLONG;
  }
  if (error != 0) file->temporary_path[0] = '\0';
  return error;
}

int kiln_new_file_open(const char *path, mode_t mode, kiln_new_file *out_file) {
  *out_file = (kiln_new_file){-1, path};
  char folder[PATH_MAX];
  if (snprintf(folder, sizeof folder, "%s", path) >= (int)sizeof folder) return ENAMETOOLONG;
  /* A nameless file can be given a name only through /proc. */
  if (access("/proc/self/fd", X_OK) == 0) {
    out_file->descriptor = open(dirname(folder), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  }
  if (out_file->descriptor < 0) return take_temporary_name(out_file, create_as, mode);
  flock(out_file->descriptor, LOCK_EX | LOCK_NB);
  return 0;
}

int kiln_new_file_publish(kiln_new_file *file) {
  if (file->temporary_path[0] == '\0') {
    int error = link_as(file, file->path, 0);
    if (error != EEXIST) return error;
    error = take_temporary_name(file, link_as, 0);
    if (error != 0) return error;
  }
  if (rename(file->temporary_path, file->path) != 0) return errno;
  file->temporary_path[0] = '\0';
  return 0;
}

void kiln_new_file_close(kiln_new_file *file) {
  if (file->temporary_path[0] != '\0') unlink(file->temporary_path);
  close(file->descriptor);
}
