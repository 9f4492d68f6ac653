/* Reads a model into an empty module. */
#ifndef KILN_IMPORT_IMPORT_H
#define KILN_IMPORT_IMPORT_H

#include "graph/graph.h"

typedef struct kiln_import_request {
  const char *path;       /* A file or folder; or NULL, and the model is `bytes`. */
  kiln_buffer *bytes;     /* Constants retain it. */
  kiln_name_list outputs; /* Import only what these need. Empty means the model's own outputs. */
} kiln_import_request;

/* Tells the format from the content. Raises. */
void kiln_import(kiln_module *module, const kiln_import_request *request);

#endif
