/* Where a SavedModel's files lie. A request's path may name its folder, or the graph in that. */
#ifndef KILN_IMPORT_SAVED_MODEL_H
#define KILN_IMPORT_SAVED_MODEL_H

#include "import/common/request.h"

/* The path itself, unless it is a folder. Raises if that holds no SavedModel. */
const char *kiln_model_file_path(kiln_arena *arena, const char *path);

/* The two parts of TensorFlow's row in the table of formats. They serve a GraphDef too. */
void kiln_import_saved_model(kiln_module *module, kiln_buffer *file,
                             const kiln_import_request *request);
kiln_buffer *kiln_open_saved_model_file(kiln_arena *arena, const kiln_import_request *request,
                                        const char *name);

#endif
