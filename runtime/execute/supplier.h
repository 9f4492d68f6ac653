/* Where a session's runs get their executables: from a compile cache, or from a compiled file. */
#ifndef KILN_RUNTIME_EXECUTE_SUPPLIER_H
#define KILN_RUNTIME_EXECUTE_SUPPLIER_H

#include "runtime/execute/executable.h"

typedef struct kiln_supplier kiln_supplier;
typedef void kiln_executable_visitor(void *context, const kiln_executable *executable);

/* Each kind starts its own struct with this. Any thread may call the functions. */
struct kiln_supplier {
  /* The executable for a run, which stays whole until it is released. `inputs` are checked, named
     and in the signature's order, with any that override a default last; or NULL if one executable
     serves every run. */
  kiln_status *(*acquire)(kiln_supplier *self, const kiln_array *inputs, size_t input_count,
                          const kiln_executable **out_executable);

  /* The one that was used last, to be released; or NULL. */
  const kiln_executable *(*latest)(kiln_supplier *self);
  void (*release)(kiln_supplier *self, const kiln_executable *executable);
  void (*visit)(kiln_supplier *self, kiln_executable_visitor *visitor, void *context);
};

#endif
