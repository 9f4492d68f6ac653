#ifndef KILN_IMPORT_TENSORFLOW_TENSORFLOW_H
#define KILN_IMPORT_TENSORFLOW_TENSORFLOW_H

#include "import/common/request.h"

/* The file in a SavedModel's folder that holds its graph. */
#define KILN_SAVED_MODEL_FILE "saved_model.pb"
#define KILN_CHECKPOINT_FOLDER "variables"

/* `folder` holds the file, or is NULL if that came as bytes. Raises. */
void kiln_import_tensorflow(kiln_module *module, kiln_buffer *file, const char *folder,
                            const kiln_import_request *request);

/* Adds the asset of this name, such as "assets/words.txt", to the request's files. Raises if it
   cannot be read, or lies outside the model's folder. */
kiln_buffer *tf_map_asset(kiln_arena *arena, const kiln_import_request *request, const char *folder,
                          const char *name);

#endif
