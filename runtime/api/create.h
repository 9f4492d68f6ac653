/* Sessions that import and compile their model. */
#ifndef KILN_RUNTIME_API_CREATE_H
#define KILN_RUNTIME_API_CREATE_H

#include "base/digest.h"
#include "graph/graph.h"
#include "runtime/session/session.h"

/* A model that is no file. */
typedef struct kiln_module_source {
  /* Gives a module that evaluates with kiln_evaluate, and has just the outputs that are wanted. The
     session takes it over, even if this raises. */
  void (*import)(void *context, kiln_module **out_module);
  void *context;
  /* Of all that the module depends on, for the persistent cache; or NULL. A hit skips `import`. */
  const kiln_digest *identity;
} kiln_module_source;

kiln_status *kiln_session_create_from_source(kiln_module_source source,
                                             const kiln_session_options *options,
                                             kiln_session **out_session);

/* A session whose code is for a compiled file, and which must not run. `position` picks one of the
   targets that --target_cpu lists. */
kiln_status *kiln_session_create_for_file(const char *path, const kiln_session_options *options,
                                          int position, kiln_session **out_session);

/* The list with a caller's op added, which may come from another version of the header. Raises. */
const struct onnx_custom_ops *kiln_add_custom_op(kiln_arena *arena,
                                                 const struct onnx_custom_ops *earlier,
                                                 const kiln_custom_op *op);

#endif
