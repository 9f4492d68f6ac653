/* Makes a model's interface from its module. What these give lives in `arena`, and points to
   nothing in the module. All of them raise. */
#ifndef KILN_RUNTIME_COMPILE_DESCRIBE_MODEL_H
#define KILN_RUNTIME_COMPILE_DESCRIBE_MODEL_H

#include "graph/graph.h"
#include "ops/copier.h"
#include "runtime/state/model_interface.h"

kiln_port kiln_describe_value(kiln_arena *arena, const char *name, const kiln_value *value);

/* Copies the fresh types of `count` variables. */
const kiln_type **kiln_copy_fresh_types(kiln_copier *copier, const kiln_type *const *types,
                                        int count);

/* The module's variables, with no queues yet. */
kiln_state_table kiln_describe_state(kiln_arena *arena, kiln_module *module,
                                     const kiln_type *const *fresh_types);

/* Describes a module as it was imported, and marks the variables that it lists as mutable.
   `fresh_types` is what kiln_add_states gave. */
void kiln_describe_module(kiln_arena *arena, kiln_module *module,
                          const kiln_type *const *fresh_types, kiln_interface *interface);

#endif
