#include "import/import.h"

#include "import/format.h"
#include "import/saved_model.h"

/* A later import must not depend on what has become of the path. */
static kiln_buffer *open_own_file(kiln_arena *arena, const kiln_import_request *request) {
  if (request->bytes != NULL) return request->bytes;
  kiln_buffer *file = kiln_file_set_find(request->files, KILN_MODEL_FILE_NAME);
  if (file != NULL) return file;
  return kiln_file_set_add(request->files, KILN_MODEL_FILE_NAME,
                           kiln_model_file_path(arena, request->path));
}

kiln_buffer *kiln_open_model_file(kiln_arena *arena, const kiln_import_request *request,
                                  const char *name) {
  kiln_buffer *own = open_own_file(arena, request);
  if (strcmp(name, KILN_MODEL_FILE_NAME) == 0) return own;
  if (request->path == NULL) kiln_raise(KILN_INVALID_ARGUMENT, "the model has no folder");
  const kiln_model_format *format = kiln_tell_format(own);
  if (format->open_companion == NULL) kiln_raise(KILN_INVALID_ARGUMENT, "the model is one file");
  return format->open_companion(arena, request, name);
}

void kiln_import(kiln_module *module, const kiln_import_request *request) {
  kiln_buffer *file = open_own_file(&module->scratch, request);
  kiln_tell_format(file)->import(module, file, request);
}
