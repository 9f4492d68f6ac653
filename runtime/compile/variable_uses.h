/* Finds the variables and queues that an entry function uses. */
#ifndef KILN_RUNTIME_COMPILE_VARIABLE_USES_H
#define KILN_RUNTIME_COMPILE_VARIABLE_USES_H

#include "graph/graph.h"
#include "runtime/state/state_table.h"

/* Also adds the function's queues to the table. Raises. */
kiln_access kiln_access_of(kiln_arena *arena, const kiln_function *entry,
                           kiln_state_table *state_table);

#endif
