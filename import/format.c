/* A protocol buffer has no magic number, and its names and weights may spell that of any other
   format. So its fields are looked at first, and only a file that is no whole model is guessed at
   from its first bytes. */
#include "import/format.h"

#include "base/files/encoding.h"
#include "import/common/protobuf.h"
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

typedef struct inspection {
  const kiln_buffer *file;
  bool is_model;
  kiln_model_format format;
} inspection;

static kiln_bytes find_content(kiln_bytes message, int number) {
  return kiln_protobuf_find(message, number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
}

/* Each format is known by a field whose tag is a control character, so no text passes for one. */
static void inspect_fields(void *context) {
  inspection *result = context;
  kiln_bytes file = {(const uint8_t *)result->file->data, result->file->bytes};
  kiln_bytes version = kiln_protobuf_find(file, ONNX_VERSION, PROTOBUF_C_WIRE_TYPE_VARINT);
  bool is_onnx = version.data != NULL && find_content(file, ONNX_GRAPH).data != NULL;
  bool is_saved_model = kiln_buffer_starts_with(result->file, SAVED_MODEL_START);
  bool is_graph_def = find_content(find_content(file, GRAPH_DEF_NODE), NODE_OP).data != NULL;
  result->is_model = is_onnx || is_saved_model || is_graph_def;
  result->format = is_onnx ? KILN_FORMAT_ONNX : KILN_FORMAT_TENSORFLOW;
}

/* The tags and lengths of a protocol buffer show as control characters. */
static bool is_text(const kiln_buffer *file) {
  if (kiln_is_utf16(file)) return true;
  for (size_t i = 0; i < file->bytes && i < KILN_SNIFFED_BYTES; i++) {
    unsigned char byte = file->data[i];
    if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r') return false;
  }
  return true;
}

static kiln_model_format guess_format(const kiln_buffer *file) {
  kiln_refuse_foreign_format(file, is_text(file));
  if (is_text(file)) return KILN_FORMAT_TEXT;
  if (kiln_buffer_starts_with(file, GRAPH_DEF_START)) return KILN_FORMAT_TENSORFLOW;
  if (kiln_buffer_starts_with(file, SAVED_MODEL_START)) return KILN_FORMAT_TENSORFLOW;
  return KILN_FORMAT_ONNX;
}

kiln_model_format kiln_tell_format(const kiln_buffer *file) {
  if (kiln_buffer_starts_with(file, KILN_COMPILED_MAGIC)) {
    kiln_raise(KILN_UNSUPPORTED,
               "this is a compiled file, which holds machine code, and the calls that load models "
               "never run code that a file brings; if you trust it, use kiln.load_compiled, "
               "kiln_session_load_compiled or --compiled");
  }
  inspection result = {file};
  kiln_status_destroy(kiln_attempt(inspect_fields, &result));
  return result.is_model ? result.format : guess_format(file);
}
