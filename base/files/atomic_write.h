/* Writing files so that nobody ever sees half of one. */
#ifndef KILN_BASE_FILES_ATOMIC_WRITE_H
#define KILN_BASE_FILES_ATOMIC_WRITE_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/status.h"

typedef struct kiln_piece {
  const void *data;
  size_t bytes;
} kiln_piece;

/* Puts a file of these pieces at `path`, in one step. After a crash of the machine, the file may be
   damaged. */
kiln_status *kiln_replace_file(const char *path, const kiln_piece *pieces, int count, mode_t mode);

/* The same for a user's file: it survives a crash, and keeps its permissions and symbolic links. */
kiln_status *kiln_save_file(const char *path, const kiln_piece *pieces, int count);

/* Creates the folder and those above it, where they are missing. */
kiln_status *kiln_create_folder(const char *path, mode_t mode);

#endif
