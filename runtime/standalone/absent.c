/* Only libkiln_runtime has this file. It refuses what needs the compiler, so that a program links
   against either library, and can ask for a model where a compiled file is missing. */
#include "kernels/onednn.h"

static kiln_status *absent(void) {
  return kiln_error(KILN_UNSUPPORTED,
                    "libkiln_runtime only loads compiled files; make one with `kiln compile` and "
                    "call kiln_session_load_compiled, or link libkiln");
}

kiln_status *kiln_session_create(const char *path, const kiln_session_options *options,
                                 kiln_session **out_session) {
  if (out_session != NULL) *out_session = NULL;
  return absent();
}

kiln_status *kiln_session_create_from_bytes(const void *bytes, size_t byte_count,
                                            const kiln_session_options *options,
                                            kiln_session **out_session) {
  return kiln_session_create(NULL, options, out_session);
}

kiln_status *kiln_compile(const char *model_path, const kiln_session_options *options,
                          const kiln_array *inputs, size_t input_count, const char *output_path) {
  return absent();
}

/* The executor names these two, but no compiled file has a step that calls them. */

kiln_status *kiln_onednn_scratch_bytes(kiln_onednn_op *op, const kiln_call *call,
                                       size_t *out_bytes) {
  return absent();
}

kiln_status *kiln_onednn_run(kiln_onednn_op *op, const kiln_call *call, void *scratch) {
  return absent();
}
