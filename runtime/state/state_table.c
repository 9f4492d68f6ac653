#include "runtime/state/state_table.h"

int kiln_growing_axis(const kiln_state_table *state_table, int variable) {
  const kiln_type *fresh = state_table->fresh_types[variable];
  int found = KILN_DOES_NOT_GROW;
  for (int axis = 0; fresh != NULL && axis < fresh->shape.rank; axis++) {
    if (!kiln_size_is(fresh->shape.sizes[axis], 0)) continue;
    found = found == KILN_DOES_NOT_GROW ? axis : KILN_GROWS_ON_SEVERAL_AXES;
  }
  return found;
}

bool kiln_has_growing_state(const kiln_state_table *state_table) {
  for (int i = 0; i < state_table->variable_count; i++) {
    if (kiln_growing_axis(state_table, i) != KILN_DOES_NOT_GROW) return true;
  }
  return false;
}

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
