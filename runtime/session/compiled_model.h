/* Between a session's model and what a compiled file holds of it. */
#ifndef KILN_RUNTIME_SESSION_COMPILED_MODEL_H
#define KILN_RUNTIME_SESSION_COMPILED_MODEL_H

#include "runtime/format/compiled_file.h"
#include "runtime/session/session.h"

/* It points into both. */
kiln_compiled_model kiln_compiled_model_of(const kiln_model *model,
                                           const kiln_executable *executable);

/* Gives the model its interface and its supplier. `compiled` was read into its arena. Raises. */
void kiln_adopt_compiled_model(kiln_model *model, const kiln_compiled_model *compiled);

#endif
