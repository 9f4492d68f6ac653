/* Reads a model into an empty module. */
#ifndef KILN_IMPORT_IMPORT_H
#define KILN_IMPORT_IMPORT_H

#include "import/common/request.h"

/* Tells the format from the content. Raises. */
void kiln_import(kiln_module *module, const kiln_import_request *request);

/* Opens the file that an earlier import of the same model had under this name in its `files`, as
   the next import will. Raises. */
kiln_buffer *kiln_open_model_file(kiln_arena *arena, const kiln_import_request *request,
                                  const char *name);

#endif
