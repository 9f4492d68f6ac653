/* What callers see of a model: its signatures and its variables. */
#ifndef KILN_RUNTIME_STATE_MODEL_INTERFACE_H
#define KILN_RUNTIME_STATE_MODEL_INTERFACE_H

#include "runtime/state/variable_uses.h"

typedef struct kiln_interface {
  KILN_LIST(kiln_signature) signatures; /* Those of the entry functions, then their aliases. */
  KILN_LIST(int) entries;               /* By signature: the position of its entry function. */
  int entry_count;
  kiln_access *accesses; /* By entry function. */
  kiln_state_table layout;
  KILN_LIST(kiln_port) variables;    /* Those that can change; the rest are as good as constants. */
  KILN_LIST(int) variable_positions; /* Of each of them in the layout. */
  kiln_access read_all;
  kiln_access write_all;
} kiln_interface;

/* The port refers to `name` and to the value's module. Raises. */
kiln_port kiln_describe_value(kiln_arena *arena, const char *name, const kiln_value *value);

/* Describes a module as it was imported, and marks the variables that it lists as mutable. The
   interface refers to it, and the layout's `fresh_types` are set already. Raises. */
void kiln_describe_module(kiln_arena *arena, kiln_module *module, kiln_interface *interface);

#endif
