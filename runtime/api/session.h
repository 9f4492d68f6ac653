/* Sessions, and the model that clones share. */
#ifndef KILN_RUNTIME_API_SESSION_H
#define KILN_RUNTIME_API_SESSION_H

#include "runtime/compile/signature_cache.h"
#include "runtime/state/model_interface.h"

/* Nothing but its counters and its cache changes once it is loaded. */
typedef struct kiln_model {
  atomic_int references;
  kiln_arena arena;
  kiln_settings settings;
  kiln_counters counters;
  kiln_interface interface;
  kiln_deferred_model *deferred; /* NULL unless it is imported for each signature. */
  kiln_compile_cache *cache;
  double load_seconds;
} kiln_model;

struct kiln_session {
  kiln_model *model;
  kiln_store *store;
  _Atomic uint64_t next_run_number;
};

/* Takes over the module, even if it fails. The module evaluates with kiln_evaluate, and already has
   just the outputs that are wanted. */
kiln_status *kiln_session_create_from_module(kiln_module *module,
                                             const kiln_session_options *options,
                                             kiln_session **out_session);

/* Copies a caller's options, which may be NULL or come from another version of kiln.h. */
kiln_status *kiln_read_options(const void *given, void *out_options, size_t bytes);

/* The list with a caller's op added, which may come from another version of the header. Raises. */
const struct onnx_custom_ops *kiln_add_custom_op(kiln_arena *arena,
                                                 const struct onnx_custom_ops *earlier,
                                                 const kiln_custom_op *op);

/* variables.c. Gives a new session's variables their first values, or those of `original`. */
kiln_status *kiln_initialize_variables(kiln_session *session, kiln_session *original);

#endif
