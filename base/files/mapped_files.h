/* The files of one model, each mapped once. A mapping shows later writes to its file, and faults
   where that is cut short, so a model that reads its files after it has loaded detaches them. */
#ifndef KILN_BASE_FILES_MAPPED_FILES_H
#define KILN_BASE_FILES_MAPPED_FILES_H

#include "base/tensor/buffer.h"
#include "base/text.h"

typedef struct kiln_file_set kiln_file_set;

/* The set and its buffers last as long as the arena. Raises. */
kiln_file_set *kiln_file_set_create(kiln_arena *arena);

/* A file goes by its name within the model. NULL if it has not been added. */
kiln_buffer *kiln_file_set_find(kiln_file_set *files, const char *name);

/* Maps `path`, unless the set already has a file of this name. Raises. */
kiln_buffer *kiln_file_set_add(kiln_file_set *files, const char *name, const char *path);

/* Whether `path` leads to one of its files. */
bool kiln_file_set_has(kiln_file_set *files, const char *path);

/* The names of all its files, each with a NUL behind it. Raises. */
kiln_text kiln_file_set_names(kiln_arena *arena, kiln_file_set *files);

size_t kiln_file_set_bytes(kiln_file_set *files);

/* A new set of the same files, which shares the copies that stay and maps the rest again. Raises
   if one of those is gone or has changed. */
kiln_file_set *kiln_file_set_reopen(kiln_arena *arena, kiln_file_set *files);

/* An error if a file that is still mapped has been written since it was added. */
kiln_status *kiln_file_set_check(kiln_file_set *files);

typedef enum kiln_copy_life {
  KILN_COPIES_STAY,
  KILN_COPIES_ARE_LOAD_ONLY, /* They are discarded when the set's last reader leaves. */
} kiln_copy_life;

/* Puts copies in place of the mappings, at the same addresses. Earlier copies keep their life. No
   other thread may be using the set. Raises. */
void kiln_file_set_detach(kiln_file_set *files, kiln_copy_life life);

/* Any thread may call these. A new set has one reader, who is the one that loads the model. */
void kiln_file_set_enter(kiln_file_set *files);
void kiln_file_set_leave(kiln_file_set *files);

#endif
