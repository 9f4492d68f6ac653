/* Models that are imported for each signature. At load, only their declarations are known. */
#ifndef KILN_RUNTIME_COMPILE_SPECIALIZATION_H
#define KILN_RUNTIME_COMPILE_SPECIALIZATION_H

#include "import/common/request.h"
#include "runtime/state/model_interface.h"

typedef struct kiln_deferred_model {
  kiln_import_request source;
  kiln_signature declared; /* With the states' inputs and outputs, which callers do not see. */
  KILN_LIST(kiln_state) states;
  kiln_name_list kept_outputs;
} kiln_deferred_model;

/* A deep copy. Raises. */
kiln_signature kiln_copy_signature(kiln_arena *arena, const kiln_signature *signature);

/* `module` is what the first import left: no entry, but the mutable weights. Raises. */
void kiln_describe_deferred(kiln_arena *arena, const kiln_deferred_model *model,
                            kiln_module *module, kiln_interface *interface);

/* Imports into an empty module for a run's inputs, and gives what it relied on in each of them.
   `state_table` comes as the interface's, and gets this module's fresh types. Raises. */
const kiln_reliance *kiln_import_deferred(const kiln_deferred_model *model,
                                          const kiln_array *inputs, kiln_module *module,
                                          kiln_state_table *state_table);

#endif
