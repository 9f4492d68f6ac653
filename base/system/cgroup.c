/* A process's file `cgroup` gives its path in each hierarchy, and `mountinfo` says which part of
   each hierarchy is mounted where. A container often has only its own part. */
#include "base/system/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/system/cpu.h"

typedef enum hierarchy { VERSION_1_CPU, VERSION_2, OTHER_HIERARCHY } hierarchy;

typedef struct search {
  char own_paths[OTHER_HIERARCHY][PATH_MAX]; /* Empty where the process is in no such hierarchy. */
  int64_t cores;
} search;

static void read_lines(const char *folder, const char *name,
                       void (*read_line)(search *state, char *line), search *state) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file == NULL) return;
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, file) > 0) {
    line[strcspn(line, "\n")] = '\0';
    read_line(state, line);
  }
  free(line);
  fclose(file);
}

static bool lists_cpu(char *names) {
  while (names != NULL) {
    if (strcmp(strsep(&names, ","), "cpu") == 0) return true;
  }
  return false;
}

/* The line is "NUMBER:CONTROLLERS:PATH". Version 2 names no controllers. */
static void read_membership(search *state, char *line) {
  strsep(&line, ":");
  char *controllers = strsep(&line, ":");
  if (line == NULL) return;
  if (*controllers == '\0') {
    snprintf(state->own_paths[VERSION_2], PATH_MAX, "%s", line);
  } else if (lists_cpu(controllers)) {
    snprintf(state->own_paths[VERSION_1_CPU], PATH_MAX, "%s", line);
  }
}

/* Quotas */

static int64_t read_number(const char *folder, const char *name, int field) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return 0;
  return kiln_read_system_number(path, field);
}

/* A cgroup without a quota has "max" for it in version 2, and -1 in version 1. */
static int64_t cores_of(const char *folder, hierarchy kind) {
  int64_t quota = read_number(folder, kind == VERSION_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
  if (quota <= 0) return INT64_MAX;
  int64_t period = kind == VERSION_2 ? read_number(folder, "cpu.max", 1)
                                     : read_number(folder, "cpu.cfs_period_us", 0);
  return period > 0 ? kiln_ceil_divide(quota, period) : INT64_MAX;
}

/* Goes from the process's own cgroup up to the top of what is mounted. */
static void climb(search *state, hierarchy kind, const char *mount_point, const char *below) {
  char folder[PATH_MAX];
  if (snprintf(folder, sizeof folder, "%s%s/", mount_point, below) >= (int)sizeof folder) return;
  char *inner_part = folder + strlen(mount_point);
  for (char *end = strrchr(inner_part, '/'); end != NULL; end = strrchr(inner_part, '/')) {
    *end = '\0';
    state->cores = kiln_smaller(state->cores, cores_of(folder, kind));
  }
}

/* Mounts */

/* In mountinfo, a path's blanks and backslashes are a backslash and three octal digits. */
static void unescape(char *path) {
  enum { DIGITS = 3, OCTAL = 8 };
  for (char *mark = strchr(path, '\\'); mark != NULL; mark = strchr(mark + 1, '\\')) {
    char digits[DIGITS + 1] = {0};
    if (strspn(mark + 1, "01234567") < DIGITS) continue;
    memcpy(digits, mark + 1, DIGITS);
    *mark = (char)strtol(digits, NULL, OCTAL);
    memmove(mark + 1, mark + 1 + DIGITS, strlen(mark + 1 + DIGITS) + 1);
  }
}

/* The rest of `path` after the folder `root`, or NULL if it lies elsewhere. */
static const char *part_below(const char *path, const char *root) {
  size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
  if (*path == '\0' || strncmp(path, root, length) != 0) return NULL;
  return path[length] == '/' || path[length] == '\0' ? path + length : NULL;
}

/* `description` is "TYPE SOURCE OPTIONS". */
static hierarchy hierarchy_of(char *description) {
  const char *type = strsep(&description, " ");
  strsep(&description, " ");
  if (strcmp(type, "cgroup2") == 0) return VERSION_2;
  return strcmp(type, "cgroup") == 0 && lists_cpu(description) ? VERSION_1_CPU : OTHER_HIERARCHY;
}

/* The line is "ID PARENT DEVICE ROOT MOUNT_POINT", more fields, " - " and the file system. */
static void read_mount(search *state, char *line) {
  enum { ROOT = 3, MOUNT_POINT, FIELD_COUNT };
  static const char SEPARATOR[] = " - ";
  char *separator = strstr(line, SEPARATOR);
  if (separator == NULL) return;
  hierarchy kind = hierarchy_of(separator + strlen(SEPARATOR));
  char *fields[FIELD_COUNT];
  for (int i = 0; i < FIELD_COUNT; i++) {
    fields[i] = strsep(&line, " ");
  }
  if (kind == OTHER_HIERARCHY || fields[MOUNT_POINT] == NULL) return;
  unescape(fields[ROOT]);
  unescape(fields[MOUNT_POINT]);
  const char *below = part_below(state->own_paths[kind], fields[ROOT]);
  if (below != NULL) climb(state, kind, fields[MOUNT_POINT], below);
}

int64_t kiln_cgroup_cores(const char *process_folder) {
  search state = {.cores = INT64_MAX};
  read_lines(process_folder, "cgroup", read_membership, &state);
  read_lines(process_folder, "mountinfo", read_mount, &state);
  return state.cores;
}
