#include "import/saved_model.h"

#include <libgen.h>
#include <sys/stat.h>

#include "import/tensorflow/tensorflow.h"
#include "import/wrong_format.h"

static bool is_folder(const char *path) {
  struct stat facts;
  return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

const char *kiln_model_file_path(kiln_arena *arena, const char *path) {
  if (!is_folder(path)) return path;
  struct stat facts;
  const char *inner = kiln_format(arena, "%s/%s", path, KILN_SAVED_MODEL_FILE);
  if (stat(inner, &facts) == 0) return inner;
  kiln_refuse_folder(arena, path);
}

static const char *model_folder(kiln_arena *arena, const char *path) {
  if (path == NULL || is_folder(path)) return path;
  return dirname(kiln_arena_copy(arena, path, strlen(path) + 1, 1));
}

void kiln_import_saved_model(kiln_module *module, kiln_buffer *file,
                             const kiln_import_request *request) {
  kiln_import_tensorflow(module, file, model_folder(&module->scratch, request->path), request);
}

kiln_buffer *kiln_open_saved_model_file(kiln_arena *arena, const kiln_import_request *request,
                                        const char *name) {
  const char *folder = model_folder(arena, request->path);
  /* The names of a checkpoint's files start with a slash. */
  if (name[0] != '/') return tf_map_asset(arena, request, folder, name);
  const char *path = kiln_format(arena, "%s/%s%s", folder, KILN_CHECKPOINT_FOLDER, name);
  return kiln_file_set_add(request->files, name, path);
}
