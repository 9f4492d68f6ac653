/* A protocol buffer has no magic number, and its names and weights may spell that of any other
   format. So its fields are looked at first, and only a file that is no whole model is guessed at
   from its first bytes. */
#include "import/format.h"

#include "import/onnx/onnx.h"
#include "import/saved_model.h"
#include "import/stablehlo/stablehlo.h"
#include "import/text.h"
#include "import/wrong_format.h"
#include "ops/code/magic.h"

/* The numbers of fields in ModelProto, GraphDef and NodeDef. */
enum {
  ONNX_VERSION = 1,
  ONNX_GRAPH = 7,
  GRAPH_DEF_NODE = 1,
  NODE_OP = 2,
};

/* A GraphDef starts with a node. A SavedModel starts with its version, 1, and then a graph. */
static const char GRAPH_DEF_START[] = "\x0a";
static const char SAVED_MODEL_START[] = "\x08\x01\x12";

static kiln_bytes find_content(kiln_bytes message, int number) {
  return kiln_protobuf_find(message, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
}

/* Both formats are known by a field whose tag is a control character, so no text passes for one. */
static bool is_onnx(const kiln_buffer *file) {
  kiln_bytes model = kiln_span_of(file);
  kiln_bytes version = kiln_protobuf_find(model, ONNX_VERSION, PROTOBUF_C_WIRE_TYPE_VARINT);
  return version.data != NULL && find_content(model, ONNX_GRAPH).data != NULL;
}

static bool is_tensorflow(const kiln_buffer *file) {
  kiln_bytes node = find_content(kiln_span_of(file), GRAPH_DEF_NODE);
  return kiln_buffer_starts_with(file, SAVED_MODEL_START) ||
         find_content(node, NODE_OP).data != NULL;
}

static bool starts_as_tensorflow(const kiln_buffer *file) {
  return kiln_buffer_starts_with(file, GRAPH_DEF_START) ||
         kiln_buffer_starts_with(file, SAVED_MODEL_START);
}

static kiln_buffer *open_external_data(kiln_arena *arena, const kiln_import_request *request,
                                       const char *name) {
  return onnx_map_external_file(request, name);
}

/* The first row that recognizes a file counts, and else the first that it resembles. Any other file
   is taken for damaged ONNX. */
static const kiln_model_format formats[] = {
    {.recognizes = is_onnx, .import = kiln_import_onnx, .open_companion = open_external_data},
    {.resembles = kiln_is_text, .import = kiln_import_text},
    {.recognizes = is_tensorflow,
     .resembles = starts_as_tensorflow,
     .import = kiln_import_saved_model,
     .open_companion = kiln_open_saved_model_file},
    {.recognizes = kiln_is_stablehlo, .import = kiln_import_stablehlo},
};

typedef struct inspection {
  const kiln_model_format *format;
  const kiln_buffer *file;
  bool fits;
} inspection;

static void inspect(void *context) {
  inspection *result = context;
  result->fits = result->format->recognizes != NULL && result->format->recognizes(result->file);
}

const kiln_model_format *kiln_tell_format(const kiln_buffer *file) {
  if (kiln_buffer_starts_with(file, KILN_COMPILED_MAGIC)) {
    kiln_raise(KILN_UNSUPPORTED,
               "this is a compiled file, which holds machine code, and the calls that load models "
               "never run code that a file brings; if you trust it, use kiln.load_compiled, "
               "kiln_session_load_compiled or --compiled");
  }
  for (int i = 0; i < KILN_COUNT_OF(formats); i++) {
    inspection result = {&formats[i], file};
    kiln_status_destroy(kiln_attempt(inspect, &result));
    if (result.fits) return &formats[i];
  }
  kiln_refuse_foreign_format(file, kiln_is_text(file));
  for (int i = 0; i < KILN_COUNT_OF(formats); i++) {
    if (formats[i].resembles != NULL && formats[i].resembles(file)) return &formats[i];
  }
  return &formats[0];
}
