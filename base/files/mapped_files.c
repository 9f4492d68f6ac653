#include "base/files/mapped_files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct member {
  struct member *next;
  kiln_buffer *content;
  char *real_path; /* NULL if the file has none. */
  bool is_detached;
  struct stat facts;
  char name[];
} member;

/* Members are only ever pushed, so the list needs no lock. */
struct kiln_file_set {
  member *_Atomic newest;
  atomic_int reader_count;
};

static void destroy_member(member *file) {
  kiln_buffer_release(file->content);
  free(file->real_path);
  free(file);
}

static void destroy_members(void *resource) {
  kiln_file_set *files = resource;
  while (files->newest != NULL) {
    member *file = files->newest;
    files->newest = file->next;
    destroy_member(file);
  }
}

kiln_file_set *kiln_file_set_create(kiln_arena *arena) {
  kiln_file_set *files = KILN_NEW(arena, kiln_file_set);
  files->reader_count = 1;
  kiln_arena_defer(arena, destroy_members, files);
  return files;
}

kiln_buffer *kiln_file_set_find(kiln_file_set *files, const char *name) {
  for (const member *file = files->newest; file != NULL; file = file->next) {
    if (strcmp(file->name, name) == 0) return file->content;
  }
  return NULL;
}

static member *create_member(const char *name) {
  size_t name_bytes = strlen(name) + 1;
  member *file = calloc(1, sizeof *file + name_bytes);
  if (file == NULL) kiln_raise_status(kiln_out_of_memory());
  memcpy(file->name, name, name_bytes);
  return file;
}

static void push(kiln_file_set *files, member *file) {
  while (!atomic_compare_exchange_weak(&files->newest, &file->next, file)) {
  }
}

kiln_buffer *kiln_file_set_add(kiln_file_set *files, const char *name, const char *path) {
  kiln_buffer *known = kiln_file_set_find(files, name);
  if (known != NULL) return known;
  member *file = create_member(name);
  if (stat(path, &file->facts) == 0) file->real_path = realpath(path, NULL);
  kiln_status *status = kiln_buffer_map_file(path, &file->content);
  if (status != NULL) {
    destroy_member(file);
    kiln_raise_status(status);
  }
  push(files, file);
  return file->content;
}

static bool is_same_file(const struct stat *left, const struct stat *right) {
  return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

bool kiln_file_set_has(kiln_file_set *files, const char *path) {
  struct stat facts;
  if (stat(path, &facts) != 0) return false;
  for (const member *file = files->newest; file != NULL; file = file->next) {
    if (is_same_file(&file->facts, &facts)) return true;
  }
  return false;
}

kiln_text kiln_file_set_names(kiln_arena *arena, kiln_file_set *files) {
  kiln_text names = {arena};
  for (const member *file = files->newest; file != NULL; file = file->next) {
    kiln_text_append(&names, file->name, strlen(file->name) + 1);
  }
  return names;
}

size_t kiln_file_set_bytes(kiln_file_set *files) {
  size_t bytes = 0;
  for (const member *file = files->newest; file != NULL; file = file->next) {
    bytes += file->content->bytes;
  }
  return bytes;
}

static bool is_same_version(const struct stat *now, const struct stat *then) {
  return now->st_size == then->st_size && now->st_mtim.tv_sec == then->st_mtim.tv_sec &&
         now->st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

static bool was_rewritten(const member *file) {
  struct stat now;
  if (file->is_detached || file->real_path == NULL || stat(file->real_path, &now) != 0)
    return false;
  return is_same_file(&now, &file->facts) && !is_same_version(&now, &file->facts);
}

static void add_again(kiln_file_set *files, const member *original) {
  if (original->is_detached && !original->content->is_load_only) {
    member *shared = create_member(original->name);
    shared->content = kiln_buffer_retain(original->content);
    push(files, shared);
    return;
  }
  if (original->real_path == NULL) kiln_raise(KILN_IO_ERROR, "the model's file has no path");
  kiln_file_set_add(files, original->name, original->real_path);
  const struct stat *now = &files->newest->facts;
  if (is_same_file(now, &original->facts) && is_same_version(now, &original->facts)) return;
  kiln_raise(KILN_IO_ERROR, "%s has changed since it was loaded", original->real_path);
}

kiln_file_set *kiln_file_set_reopen(kiln_arena *arena, kiln_file_set *files) {
  kiln_file_set *reopened = kiln_file_set_create(arena);
  for (const member *file = files->newest; file != NULL; file = file->next) {
    add_again(reopened, file);
  }
  return reopened;
}

kiln_status *kiln_file_set_check(kiln_file_set *files) {
  for (const member *file = files->newest; file != NULL; file = file->next) {
    if (!was_rewritten(file)) continue;
    return kiln_error(KILN_IO_ERROR, "%s was written while it was being loaded; load it again",
                      file->real_path);
  }
  return NULL;
}

void kiln_file_set_detach(kiln_file_set *files, kiln_copy_life life) {
  for (const member *file = files->newest; file != NULL; file = file->next) {
    if (file->is_detached) continue;
    kiln_raise_if_error(kiln_buffer_detach(file->content));
    file->content->is_load_only = life == KILN_COPIES_ARE_LOAD_ONLY;
  }
  kiln_raise_if_error(kiln_file_set_check(files));
  for (member *file = files->newest; file != NULL; file = file->next) {
    file->is_detached = true;
  }
}

void kiln_file_set_enter(kiln_file_set *files) {
  atomic_fetch_add(&files->reader_count, 1);
}

void kiln_file_set_leave(kiln_file_set *files) {
  if (atomic_fetch_sub(&files->reader_count, 1) > 1) return;
  for (const member *file = files->newest; file != NULL; file = file->next) {
    /* Reading one page maps its neighbours, so some are back that were evicted piece by piece. */
    kiln_buffer_evict(file->content, file->content->data, file->content->bytes);
    kiln_buffer_discard(file->content);
  }
}
