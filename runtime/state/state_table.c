#include "runtime/state/state_table.h"

int kiln_find_queue(const kiln_state_table *state_table, const char *name) {
  for (int i = 0; i < state_table->queues.count; i++) {
    if (strcmp(state_table->queues.items[i].name, name == NULL ? "" : name) == 0) return i;
  }
  return -1;
}

kiln_access kiln_access_to_all(kiln_arena *arena, const kiln_state_table *state_table,
                               kiln_use use) {
  kiln_access access = {KILN_NEW_ARRAY(arena, kiln_use, state_table->variable_count)};
  for (int i = 0; i < state_table->variable_count; i++) {
    access.uses[i] = use;
    KILN_APPEND(arena, &access.variables, i);
  }
  return access;
}
