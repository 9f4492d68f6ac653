/* A file that takes the place of another only once it is whole, so that a process that is killed
   leaves the old file and nothing else. It needs only libc, so the command builds it in too. */
#ifndef KILN_BASE_FILES_NEW_FILE_H
#define KILN_BASE_FILES_NEW_FILE_H

#include <limits.h>
#include <sys/types.h>

typedef struct kiln_new_file {
  int descriptor; /* The caller writes to it. */
  const char *path;
  char temporary_path[PATH_MAX]; /* Empty while the file has no name. */
} kiln_new_file;

/* Both return 0 or an errno. `path` must outlive the file, and the umask applies to `mode`. */
int kiln_new_file_open(const char *path, mode_t mode, kiln_new_file *out_file);
int kiln_new_file_publish(kiln_new_file *file);

/* Call it for each file that was opened. One that was not published is dropped. */
void kiln_new_file_close(kiln_new_file *file);

#endif
