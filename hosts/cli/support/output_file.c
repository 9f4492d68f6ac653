#include "hosts/cli/support/output_file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files/new_file.h"
#include "hosts/cli/support/support.h"

static kiln_new_file replacement;
static bool is_replacing;

static _Noreturn void give_up(const char *path, int error) {
  if (is_replacing) kiln_new_file_close(&replacement);
  fail("cannot write %s: %s", path, strerror(error));
}

/* A link, a pipe or a device, such as /dev/stdout, must be written through and not replaced. So
   must a file in a folder that takes no new one. */
static bool start_replacing(const char *path) {
  struct stat old;
  if (lstat(path, &old) != 0) return kiln_new_file_open(path, DEFFILEMODE, &replacement) == 0;
  if (!S_ISREG(old.st_mode) || access(path, W_OK) != 0) return false;
  mode_t mode = old.st_mode & ACCESSPERMS;
  if (kiln_new_file_open(path, mode, &replacement) != 0) return false;
  fchmod(replacement.descriptor, mode); /* The umask may have taken some away. */
  return true;
}

FILE *open_output(const char *path) {
  if (strcmp(path, "-") == 0) return stdout;
  is_replacing = start_replacing(path);
  FILE *file = is_replacing ? fdopen(dup(replacement.descriptor), "w") : fopen(path, "w");
  if (file == NULL) give_up(path, errno);
  return file;
}

void close_output(FILE *file, const char *path) {
  if (file == stdout) return;
  if (ferror(file) || fclose(file) != 0) give_up(path, errno);
  if (!is_replacing) return;
  int error = kiln_new_file_publish(&replacement);
  if (error != 0) give_up(path, error);
  kiln_new_file_close(&replacement);
}
