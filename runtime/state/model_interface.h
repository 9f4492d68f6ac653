/* What callers see of a model: its signatures and its variables. */
#ifndef KILN_RUNTIME_STATE_MODEL_INTERFACE_H
#define KILN_RUNTIME_STATE_MODEL_INTERFACE_H

#include "ops/vocabulary.h"
#include "runtime/state/state_table.h"

typedef struct kiln_interface {
  KILN_LIST(kiln_signature) signatures; /* Those of the entry functions, then their aliases. */
  KILN_LIST(int) entries;               /* By signature: the position of its entry function. */
  int entry_count;
  kiln_access *accesses; /* By entry function. */
  kiln_state_table state_table;
  KILN_LIST(kiln_port) variables;    /* Those that can change; the rest are as good as constants. */
  KILN_LIST(int) variable_positions; /* Of each of them in the state table. */
  kiln_access read_all;
  kiln_access write_all;
  const kiln_metadata *metadata; /* NULL if its format has none. */
  kiln_vocabulary vocabulary;    /* Of its constants. */
} kiln_interface;

#endif
