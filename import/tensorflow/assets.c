#include "import/tensorflow/assets.h"

#include <errno.h>

#include "base/files/external_path.h"
#include "base/files/lfs.h"
#include "import/tensorflow/tensorflow.h"

kiln_value *tf_feed_asset(tf_importer *importer, kiln_builder *builder, const char *file_name) {
  const char *name = kiln_format(importer->arena, "assets/%s", file_name);
  uint64_t fingerprint = kiln_add_word(tf_vocabulary(importer), name, strlen(name));
  *kiln_map_slot(&importer->assets, &fingerprint, sizeof fingerprint) = (void *)name;
  return kiln_scalar_constant(builder, KILN_STRING, (kiln_scalar){.integer = (int64_t)fingerprint});
}

const char *tf_asset_name(const tf_importer *importer, const kiln_tensor *path) {
  if (path->dtype != KILN_STRING || kiln_tensor_count(path) != 1) {
    kiln_raise(KILN_INVALID_MODEL, "the name of its file must be one string");
  }
  uint64_t fingerprint = kiln_tensor_element(path, 0).integer;
  const char *name = kiln_map_find(&importer->assets, &fingerprint, sizeof fingerprint);
  if (name != NULL) return name;
  kiln_raise(KILN_UNSUPPORTED, "the file \"%s\" is not among the assets of a SavedModel",
             kiln_find_text(tf_vocabulary(importer), fingerprint));
}

/* An asset may lie wherever the external data of an ONNX model may. */
static kiln_buffer *map_inside(kiln_file_set *files, const char *model, const char *name) {
  char path[PATH_MAX];
  kiln_external_place place = kiln_find_external_data(model, name, path);
  if (place == KILN_EXTERNAL_UNRESOLVED) {
    kiln_raise(KILN_IO_ERROR, "cannot read %s: %s", name, strerror(errno));
  }
  if (place == KILN_EXTERNAL_OUTSIDE) {
    kiln_raise(KILN_INVALID_MODEL, "\"%s\" lies outside the model's folder", name);
  }
  return kiln_file_set_add(files, name, path);
}

kiln_buffer *tf_map_asset(kiln_arena *arena, const kiln_import_request *request, const char *folder,
                          const char *name) {
  if (folder == NULL) {
    kiln_raise(KILN_INVALID_ARGUMENT, "it needs %s, so load the model by its path", name);
  }
  const char *model = request->path;
  if (strcmp(model, folder) == 0)
    model = kiln_format(arena, "%s/%s", folder, KILN_SAVED_MODEL_FILE);
  kiln_buffer *file = kiln_file_set_find(request->files, name);
  if (file == NULL) file = map_inside(request->files, model, name);
  kiln_refuse_lfs_pointer(file, name);
  return file;
}
