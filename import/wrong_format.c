#include "import/wrong_format.h"

#include <dirent.h>
#include <string.h>

#include "base/files/lfs.h"
#include "base/integer.h"
#include "import/tensorflow/tensorflow.h"

enum { MAX_QUOTED_BYTES = 80 };

#define KERAS_ADVICE "load it in Keras and call model.export(FOLDER) to get a SavedModel"
#define PYTORCH_ADVICE "load the model in PyTorch and export it with torch.onnx.export"
#define UNPACK_ADVICE "unpack it and give the model inside"
#define PICKLE "a Python pickle; load it in Python and export the model to ONNX"
#define ZIP_MAGIC "PK\x03\x04"

/* The first row that matches counts. */
typedef struct foreign_format {
  size_t offset;
  const char *magic;
  const char *nearby; /* Text that must also come early in the file, or NULL. */
  const char *description;
} foreign_format;

static const foreign_format foreign_formats[] = {
    {0, "\x89HDF\r\n", NULL, "a Keras .h5 file; " KERAS_ADVICE},
    {0, ZIP_MAGIC, "metadata.json", "a .keras file; " KERAS_ADVICE},
    {0, ZIP_MAGIC, "config.json", "a .keras file; " KERAS_ADVICE},
    {0, ZIP_MAGIC, "/data", "a PyTorch file; " PYTORCH_ADVICE},
    {0, ZIP_MAGIC, ".npy", "a NumPy .npz file, which holds arrays and no graph"},
    {0, ZIP_MAGIC, NULL, "a zip archive; " UNPACK_ADVICE},
    {0, "\x1f\x8b", NULL, "a gzip archive; " UNPACK_ADVICE},
    {0, "BZh", "1AY&SY", "a bzip2 archive; " UNPACK_ADVICE},
    {0, "\3757zXZ", NULL, "an xz archive; " UNPACK_ADVICE},
    {0, "\x28\xb5\x2f\xfd", NULL, "a Zstandard archive; " UNPACK_ADVICE},
    {0, "7z\xbc\xaf", NULL, "a 7-Zip archive; " UNPACK_ADVICE},
    {0, "\x80\x02\x8a\x0a", NULL, "a PyTorch file; " PYTORCH_ADVICE},
    {0, "\x80\x04", NULL, PICKLE},
    {0, "\x80\x05", NULL, PICKLE},
    {0, "\x93NUMPY", NULL, "a NumPy .npy file, which holds an array and no graph"},
    {0, "GGUF", NULL, "a GGUF file, which holds weights and no graph; use an ONNX export"},
    {4, "TFL3", NULL,
     "a .tflite file; export the original model as a SavedModel, or convert this one with "
     "`python -m tf2onnx.convert --tflite FILE --output model.onnx`"},
    {4, "ORTM", NULL, "an ONNX Runtime .ort file; give the .onnx file that it was made from"},
    {8, "{\"", NULL, "a safetensors file, which holds weights and no graph; " PYTORCH_ADVICE},
    {0, "node {", NULL, "a GraphDef in text form; write it with as_text=False"},
    {0, "saved_model_schema_version:", NULL,
     "a SavedModel in text form; save it with as_text=False"},
    {0, "ir_version:", NULL, "an ONNX model in text form; convert it with onnx.load and onnx.save"},
    {257, "ustar", "000", "a tar archive; " UNPACK_ADVICE},
};

static bool has_format(const kiln_buffer *file, const foreign_format *format) {
  size_t length = strlen(format->magic);
  if (file->bytes < format->offset + length) return false;
  if (memcmp(file->data + format->offset, format->magic, length) != 0) return false;
  size_t sniffed_bytes = kiln_smaller((int64_t)file->bytes, KILN_SNIFFED_BYTES);
  return format->nearby == NULL ||
         memmem(file->data, sniffed_bytes, format->nearby, strlen(format->nearby)) != NULL;
}

void kiln_refuse_foreign_format(const kiln_buffer *file, bool is_text) {
  if (file->bytes == 0) kiln_raise(KILN_INVALID_MODEL, "the model is empty");
  kiln_refuse_lfs_pointer(file, "this");
  for (int i = 0; i < KILN_COUNT_OF(foreign_formats); i++) {
    /* Only binary formats have their magic further in, where a comment may spell anything. */
    if (is_text && foreign_formats[i].offset > 0) continue;
    if (!has_format(file, &foreign_formats[i])) continue;
    kiln_raise(KILN_UNSUPPORTED, "this is %s", foreign_formats[i].description);
  }
}

/* A failed download tends to leave the server's answer under the model's name. */
void kiln_refuse_foreign_text(const kiln_text *text) {
  const char *start = kiln_text_string(text);
  start += strspn(start, " \t\r\n");
  if (*start == '\0') kiln_raise(KILN_INVALID_MODEL, "the model is empty");
  const char *kind = "text";
  if (*start == '<') {
    kind = "a web page or XML";
  } else if (*start == '{') {
    kind = "JSON";
  } else if (strstr(start, "func.func ") != NULL && strstr(start, "tensor<") != NULL) {
    kiln_raise(KILN_UNSUPPORTED,
               "this is MLIR in text form; if it is StableHLO, write it with "
               "serialize_portable_artifact, or with serialize() of a jax.export.Exported");
  } else if (strchr(start, '%') != NULL) {
    return; /* It names values, as the text IR does. */
  }
  int length = (int)kiln_smaller((int64_t)strcspn(start, "\r\n"), MAX_QUOTED_BYTES);
  kiln_raise(KILN_UNSUPPORTED,
             "this is %s, not a model; if it was downloaded, get the raw file. It begins: %.*s",
             kind, length, start);
}

static void close_folder(void *folder) {
  closedir(folder);
}

/* The first by name, or NULL. */
static const char *find_onnx_file(kiln_arena *arena, const char *path) {
  DIR *folder = opendir(path);
  if (folder == NULL) return NULL;
  kiln_arena_defer(arena, close_folder, folder);
  const char *first = NULL;
  for (const struct dirent *entry = readdir(folder); entry != NULL; entry = readdir(folder)) {
    const char *suffix = strrchr(entry->d_name, '.');
    if (suffix == NULL || strcmp(suffix, ".onnx") != 0) continue;
    if (first == NULL || strcmp(entry->d_name, first) < 0) {
      first = kiln_format(arena, "%s", entry->d_name);
    }
  }
  return first;
}

void kiln_refuse_folder(kiln_arena *arena, const char *path) {
  const char *file = find_onnx_file(arena, path);
  kiln_raise(KILN_INVALID_MODEL, "this is a folder without a %s; give the model's own file%s",
             KILN_SAVED_MODEL_FILE,
             file == NULL ? "" : kiln_format(arena, ", such as %s/%s", path, file));
}
