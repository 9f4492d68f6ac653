#include "import/import.h"

#include <libgen.h>
#include <sys/stat.h>

#include "base/integer.h"
#include "graph/builder.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "import/onnx/onnx.h"
#include "import/tensorflow/tensorflow.h"

/* How much of a file is searched for what it is. */
enum { SNIFFED_BYTES = 512 };

#define KERAS_ADVICE "load it in Keras and call model.export(FOLDER) to get a SavedModel"
#define PYTORCH_ADVICE "load the model in PyTorch and export it with torch.onnx.export"
#define ZIP_MAGIC "PK\x03\x04"

/* A file that people mistake for a model that Kiln reads. The first row that matches counts. */
typedef struct foreign_format {
  size_t offset;
  const char *magic;
  const char *nearby; /* Text that must also come early in the file, or NULL. */
  const char *description;
} foreign_format;

static const foreign_format foreign_formats[] = {
    {0, "version https://git-lfs", NULL,
     "a Git LFS pointer, not the model itself; run `git lfs pull` to download it"},
    {0, "\x89HDF\r\n", NULL, "a Keras .h5 file; " KERAS_ADVICE},
    {0, ZIP_MAGIC, "metadata.json", "a .keras file; " KERAS_ADVICE},
    {0, ZIP_MAGIC, "config.json", "a .keras file; " KERAS_ADVICE},
    {0, ZIP_MAGIC, "/data", "a PyTorch file; " PYTORCH_ADVICE},
    {0, ZIP_MAGIC, NULL, "a zip archive; unpack it and give the model inside"},
    {0, "\x1f\x8b", NULL, "a gzip archive; unpack it and give the model inside"},
    {0, "\x80\x02\x8a\x0a", NULL, "a PyTorch file; " PYTORCH_ADVICE},
    {4, "TFL3", NULL,
     "a .tflite file; export the original model as a SavedModel, or convert this one with "
     "`python -m tf2onnx.convert --tflite FILE --output model.onnx`"},
    {4, "ORTM", NULL, "an ONNX Runtime .ort file; give the .onnx file that it was made from"},
    {8, "{\"", NULL, "a safetensors file, which holds weights and no graph; " PYTORCH_ADVICE},
    {0, "node {", NULL, "a GraphDef in text form; write it with as_text=False"},
    {0, "saved_model_schema_version:", NULL,
     "a SavedModel in text form; save it with as_text=False"},
    {0, "<!", NULL, "a web page, not a model; download the raw file instead"},
};

static size_t sniffed_bytes(const kiln_buffer *file) {
  return kiln_smaller((int64_t)file->bytes, SNIFFED_BYTES);
}

static bool has_format(const kiln_buffer *file, const foreign_format *format) {
  size_t length = strlen(format->magic);
  if (file->bytes < format->offset + length) return false;
  if (memcmp(file->data + format->offset, format->magic, length) != 0) return false;
  return format->nearby == NULL ||
         memmem(file->data, sniffed_bytes(file), format->nearby, strlen(format->nearby)) != NULL;
}

static void refuse_foreign_formats(const kiln_buffer *file) {
  if (file->bytes == 0) kiln_raise(KILN_INVALID_MODEL, "the model is empty");
  for (int i = 0; i < KILN_COUNT_OF(foreign_formats); i++) {
    if (!has_format(file, &foreign_formats[i])) continue;
    kiln_raise(KILN_UNSUPPORTED, "this is %s", foreign_formats[i].description);
  }
}

/* The tags and lengths of a protocol buffer show as control characters. */
static bool is_text(const kiln_buffer *file) {
  for (size_t i = 0; i < sniffed_bytes(file); i++) {
    unsigned char byte = file->data[i];
    if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r') return false;
  }
  return true;
}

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
  kiln_parse_module(module, file->data, file->bytes);
  kiln_verify(module);
  kiln_visit_nodes(module, refuse_compiled_node, NULL);
  if (request->outputs.count > 0) keep_outputs(module->entries.items[0], &request->outputs);
}

/* A folder stands for the SavedModel in it. */
static const char *model_file(kiln_arena *arena, const char *path) {
  struct stat facts;
  if (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode)) return path;
  const char *inner = kiln_format(arena, "%s/%s", path, KILN_SAVED_MODEL_FILE);
  if (stat(inner, &facts) == 0) return inner;
  kiln_raise(KILN_INVALID_MODEL, "this is a folder without a %s; give the model's own file",
             KILN_SAVED_MODEL_FILE);
}

static const char *folder_of(kiln_arena *arena, const char *path) {
  return path == NULL ? NULL : dirname(kiln_arena_copy(arena, path, strlen(path) + 1, 1));
}

void kiln_import(kiln_module *module, const kiln_import_request *request) {
  const char *path = request->path == NULL ? NULL : model_file(&module->scratch, request->path);
  kiln_buffer *file = request->bytes;
  if (file == NULL) {
    kiln_raise_if_error(kiln_buffer_map_file(path, &file));
    kiln_buffer_release_with(&module->arena, file);
  }
  refuse_foreign_formats(file);
  if (is_text(file)) {
    import_text(module, file, request);
  } else if (kiln_is_tensorflow(file)) {
    kiln_import_tensorflow(module, file, folder_of(&module->scratch, path), request);
  } else {
    kiln_import_onnx(module, file, request);
  }
}
