/* Where a model's external data may lie. A model must not be able to read any other file.

   This uses only the C library, because the Python extension builds it in too: a pickle carries
   the same files as the importer would read. */
#ifndef KILN_IMPORT_ONNX_EXTERNAL_PATH_H
#define KILN_IMPORT_ONNX_EXTERNAL_PATH_H

#include <limits.h>

typedef enum kiln_external_place {
  KILN_EXTERNAL_ALLOWED,
  KILN_EXTERNAL_OUTSIDE,    /* It is not among the model's own files. */
  KILN_EXTERNAL_UNRESOLVED, /* A part of a path is missing or cannot be read, as errno says. */
} kiln_external_place;

/* Finds the file that the model at the path `model` calls `location`. If it is allowed, `out_path`
   gets its path with no link left in it. */
kiln_external_place kiln_find_external_data(const char *model, const char *location,
                                            char out_path[PATH_MAX]);

#endif
