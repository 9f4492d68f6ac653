/* What an entry function expects of its inputs' shapes, as far as that shows before a run. */
#ifndef KILN_IMPORT_COMMON_GUARDS_H
#define KILN_IMPORT_COMMON_GUARDS_H

#include "graph/graph.h"
#include "ops/copier.h"

/* Zeroed guards hold for any inputs. */
typedef struct kiln_guards {
  KILN_LIST(const kiln_type *) input_types;
  kiln_requirement_list requirements; /* Those of the function that only the inputs' sizes enter. */
  int symbol_count;
  int64_t *symbols; /* Room for their values, so one thread at a time may test the guards. */
} kiln_guards;

/* They lie in the module's arena. These two raise. */
kiln_guards kiln_guards_of(const kiln_function *entry);
kiln_guards kiln_copy_guards(kiln_copier *copier, const kiln_guards *guards);

/* The inputs must have the types' ranks. This leaves the values that they give in `symbols`. */
bool kiln_guards_hold(const kiln_guards *guards, const kiln_array *inputs);

#endif
