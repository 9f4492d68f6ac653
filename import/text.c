#include "import/text.h"

#include "base/files/encoding.h"
#include "graph/text/text.h"
#include "graph/verify.h"
#include "import/wrong_format.h"

/* The tags and lengths of a binary format show as control characters. */
bool kiln_is_text(const kiln_buffer *file) {
  if (kiln_is_utf16(file)) return true;
  for (size_t i = 0; i < file->bytes && i < KILN_SNIFFED_BYTES; i++) {
    unsigned char byte = file->data[i];
    if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r') return false;
  }
  return true;
}

static void refuse_compiled_node(void *context, kiln_node *node) {
  if (!kiln_op_has(node->op, KILN_PRIVATE) && !node->on_onednn) return;
  kiln_raise(KILN_INVALID_MODEL, "a model cannot hold `%s`, which Kiln adds as it compiles",
             node->on_onednn ? "on_onednn" : kiln_op_name(node->op));
}

void kiln_import_text(kiln_module *module, kiln_buffer *file, const kiln_import_request *request) {
  kiln_text text = kiln_decode_text(&module->scratch, file);
  kiln_refuse_foreign_text(&text);
  kiln_parse_module(module, text.bytes, text.length);
  kiln_limit_primitives(module);
  kiln_verify(module);
  kiln_visit_nodes(module, refuse_compiled_node, NULL);
  kiln_keep_outputs(module->entries.items[0], &request->outputs);
}
