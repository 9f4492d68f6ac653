#include "base/files/external_path.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The length of what comes before the last slash in the first `length` bytes of a real path. */
static size_t parent_length(const char *path, size_t length) {
  const char *slash = memrchr(path, '/', length);
  return slash == NULL ? 0 : slash - path;
}

/* Whether `path` starts with the first `length` bytes of `folder`, and then with `rest`. */
static bool is_under(const char *path, const char *folder, size_t length, const char *rest) {
  return strncmp(path, folder, length) == 0 && strncmp(path + length, rest, strlen(rest)) == 0;
}

static bool is_beside(const char *path, const char *file) {
  return is_under(path, file, parent_length(file, strlen(file)), "/");
}

/* Hugging Face's cache links the files in REPOSITORY/snapshots into REPOSITORY/blobs, and links
   large ones from there into a folder of blobs that is beside all repositories. */
static bool is_cached_blob(const char *path, const char *folder) {
  static const char SNAPSHOTS[] = "/snapshots/";
  for (const char *end = strstr(folder, SNAPSHOTS); end != NULL; end = strstr(end + 1, SNAPSHOTS)) {
    size_t repository = end - folder;
    if (is_under(path, folder, repository, "/blobs/")) return true;
    if (is_under(path, folder, parent_length(folder, repository), "/blobs/")) return true;
  }
  return false;
}

static bool is_absolute_or_climbs(const char *location) {
  if (location[0] == '/') return true;
  for (const char *part = location; *part != '\0'; part += strspn(part, "/")) {
    size_t length = strcspn(part, "/");
    if (length == 2 && strncmp(part, "..", length) == 0) return true;
    part += length;
  }
  return false;
}

/* The real path of `name` in the folder that the path `model` names its file in. */
static bool resolve_beside(const char *model, const char *name, char out_path[PATH_MAX]) {
  const char *slash = strrchr(model, '/');
  int folder_length = slash == NULL ? 0 : (int)(slash + 1 - model);
  char joined[PATH_MAX];
  if (snprintf(joined, sizeof joined, "%.*s%s", folder_length, model, name) >= PATH_MAX) {
    errno = ENAMETOOLONG;
    return false;
  }
  return realpath(joined, out_path) != NULL;
}

/* A build system may link the model and its data from one folder into another, so the folder that
   the model really lies in counts too. */
kiln_external_place kiln_find_external_data(const char *model, const char *location,
                                            char out_path[PATH_MAX]) {
  if (is_absolute_or_climbs(location)) return KILN_EXTERNAL_OUTSIDE;
  char folder[PATH_MAX];
  char real_model[PATH_MAX];
  if (!resolve_beside(model, ".", folder) || realpath(model, real_model) == NULL ||
      !resolve_beside(model, location, out_path)) {
    return KILN_EXTERNAL_UNRESOLVED;
  }
  size_t folder_length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
  bool is_allowed = is_under(out_path, folder, folder_length, "/") ||
                    is_beside(out_path, real_model) || is_cached_blob(out_path, folder);
  return is_allowed ? KILN_EXTERNAL_ALLOWED : KILN_EXTERNAL_OUTSIDE;
}
