/* Writing files so that nobody ever sees half of one. */
#ifndef KILN_RUNTIME_FILES_H
#define KILN_RUNTIME_FILES_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/status.h"

typedef struct kiln_piece {
  const void *data;
  size_t bytes;
} kiln_piece;

typedef enum kiln_durability {
  KILN_MAY_BE_LOST, /* After a crash the file may be damaged. */
  KILN_DURABLE,
} kiln_durability;

/* Writes the pieces to a temporary file beside `path`, then renames it. */
kiln_status *kiln_replace_file(const char *path, const kiln_piece *pieces, int count,
                               kiln_durability durability, mode_t mode);

/* Creates the folder and those above it, where they are missing. */
kiln_status *kiln_create_folder(const char *path, mode_t mode);

#endif
