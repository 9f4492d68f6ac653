#include "import/import.h"

#include <libgen.h>
#include <sys/stat.h>

#include "base/files/encoding.h"
#include "graph/builder.h"
#include "graph/text/text.h"
#include "graph/verify.h"
#include "import/format.h"
#include "import/onnx/onnx.h"
#include "import/tensorflow/tensorflow.h"
#include "import/wrong_format.h"

static kiln_value *find_output(const kiln_function *entry, const char *name) {
  for (int i = 0; i < entry->outputs.count; i++) {
    if (strcmp(entry->output_names.items[i], name) == 0) return entry->outputs.items[i];
  }
  kiln_raise(KILN_INVALID_ARGUMENT, "the model has no output \"%s\"", name);
}

static void keep_outputs(kiln_function *entry, const kiln_name_list *names) {
  kiln_function original = *entry;
  entry->outputs = (kiln_value_list){0};
  entry->output_names = (kiln_name_list){0};
  for (int i = 0; i < names->count; i++) {
    kiln_output(&(kiln_builder){entry}, names->items[i], find_output(&original, names->items[i]));
  }
}

static void refuse_compiled_node(void *context, kiln_node *node) {
  if (!kiln_op_has(node->op, KILN_PRIVATE) && !node->on_onednn) return;
  kiln_raise(KILN_INVALID_MODEL, "a model cannot hold `%s`, which Kiln adds as it compiles",
             node->on_onednn ? "on_onednn" : kiln_op_name(node->op));
}

static void import_text(kiln_module *module, const kiln_buffer *file,
                        const kiln_import_request *request) {
  kiln_text text = kiln_decode_text(&module->scratch, file);
  kiln_refuse_foreign_text(&text);
  kiln_parse_module(module, text.bytes, text.length);
  kiln_limit_primitives(module);
  kiln_verify(module);
  kiln_visit_nodes(module, refuse_compiled_node, NULL);
  if (request->outputs.count > 0) keep_outputs(module->entries.items[0], &request->outputs);
}

static bool is_folder(const char *path) {
  struct stat facts;
  return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

/* A folder stands for the SavedModel in it. */
static const char *model_file(kiln_arena *arena, const char *path) {
  if (!is_folder(path)) return path;
  struct stat facts;
  const char *inner = kiln_format(arena, "%s/%s", path, KILN_SAVED_MODEL_FILE);
  if (stat(inner, &facts) == 0) return inner;
  kiln_refuse_folder(arena, path);
}

/* A later import must not depend on what has become of the path. */
static kiln_buffer *open_own_file(kiln_arena *arena, const kiln_import_request *request) {
  if (request->bytes != NULL) return request->bytes;
  kiln_buffer *file = kiln_file_set_find(request->files, KILN_MODEL_FILE_NAME);
  if (file != NULL) return file;
  return kiln_file_set_add(request->files, KILN_MODEL_FILE_NAME, model_file(arena, request->path));
}

/* A SavedModel's files lie in its folder. */
static const char *model_folder(kiln_arena *arena, const char *path) {
  if (path == NULL || is_folder(path)) return path;
  return dirname(kiln_arena_copy(arena, path, strlen(path) + 1, 1));
}

kiln_buffer *kiln_open_model_file(kiln_arena *arena, const kiln_import_request *request,
                                  const char *name) {
  kiln_buffer *own = open_own_file(arena, request);
  if (strcmp(name, KILN_MODEL_FILE_NAME) == 0) return own;
  if (request->path == NULL) kiln_raise(KILN_INVALID_ARGUMENT, "the model has no folder");
  if (kiln_tell_format(own) == KILN_FORMAT_ONNX) return onnx_map_external_file(request, name);
  const char *folder = model_folder(arena, request->path);
  const char *path = kiln_format(arena, "%s/%s%s", folder, KILN_CHECKPOINT_FOLDER, name);
  return kiln_file_set_add(request->files, name, path);
}

void kiln_import(kiln_module *module, const kiln_import_request *request) {
  kiln_buffer *file = open_own_file(&module->scratch, request);
  switch (kiln_tell_format(file)) {
    case KILN_FORMAT_TEXT:
      import_text(module, file, request);
      break;
    case KILN_FORMAT_TENSORFLOW:
      kiln_import_tensorflow(module, file, model_folder(&module->scratch, request->path), request);
      break;
    case KILN_FORMAT_ONNX:
      kiln_import_onnx(module, file, request);
      break;
  }
}
