/* The formats that Kiln reads, and how a model's content tells which it has. */
#ifndef KILN_IMPORT_FORMAT_H
#define KILN_IMPORT_FORMAT_H

#include "import/common/request.h"

/* A new format needs only a row of this in format.c. Any of the functions may raise. */
typedef struct kiln_model_format {
  /* Whether the file is surely of this format. NULL if nothing can show that. */
  bool (*recognizes)(const kiln_buffer *file);
  /* Whether a file that no format recognizes is best taken for this one. It may be NULL. */
  bool (*resembles)(const kiln_buffer *file);
  void (*import)(kiln_module *module, kiln_buffer *file, const kiln_import_request *request);
  /* Adds another of the model's files to the request's. NULL if a model is always one file. */
  kiln_buffer *(*open_companion)(kiln_arena *arena, const kiln_import_request *request,
                                 const char *name);
} kiln_model_format;

/* A damaged file gets its likeliest format, whose reader can then say what is wrong. Raises if the
   file is of a format that Kiln does not read. */
const kiln_model_format *kiln_tell_format(const kiln_buffer *file);

#endif
