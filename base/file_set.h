/* The files of one model, each mapped once, for as long as the model may be imported or compiled.
   A mapping outlives a file that is deleted or renamed over. One that is rewritten in place shows
   the new bytes, or faults where it was cut, so readers check first. Any thread may use a set. */
#ifndef KILN_BASE_FILE_SET_H
#define KILN_BASE_FILE_SET_H

#include "base/buffer.h"

typedef struct kiln_file_set kiln_file_set;

/* The set and its buffers last as long as the arena. Raises. */
kiln_file_set *kiln_file_set_create(kiln_arena *arena);

/* A file goes by its name within the model. NULL if it has not been added. */
kiln_buffer *kiln_file_set_find(kiln_file_set *files, const char *name);

/* Maps `path`, unless the set already has a file of this name. Raises. */
kiln_buffer *kiln_file_set_add(kiln_file_set *files, const char *name, const char *path);

/* Puts a copy in place of a file's mapping, so that the file may be rewritten. No other thread may
   be using the set. Raises. */
void kiln_file_set_copy(kiln_file_set *files, const char *name);

/* An error if a file has been written since it was mapped. */
kiln_status *kiln_file_set_check(kiln_file_set *files);

#endif
