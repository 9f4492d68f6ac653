/* Sessions, and the model that clones share. */
#ifndef KILN_RUNTIME_SESSION_SESSION_H
#define KILN_RUNTIME_SESSION_SESSION_H

#include "runtime/execute/supplier.h"
#include "runtime/state/model_interface.h"

typedef struct kiln_kernel_listing {
  const char *symbol;
  const char *assembly;
} kiln_kernel_listing;

/* Nothing but its counters and its supplier changes once it is loaded. */
typedef struct kiln_model {
  atomic_int references;
  kiln_arena arena;
  kiln_settings settings;
  kiln_counters counters;
  kiln_interface interface;
  kiln_supplier *supplier; /* It lasts as long as the arena. */
  /* Makes second imports, for inputs that `supplier` cannot serve: those that override a default,
     or whose shapes break what the first import took for granted. It is NULL if the model cannot be
     imported again, and is `supplier` itself if that imports for each signature anyway. */
  kiln_supplier *second_supplier;
  bool is_specialized; /* Each executable serves one signature. */
  /* For reports. It raises, and is NULL in a model that came from a compiled file. */
  kiln_kernel_listing (*list_kernel)(kiln_arena *arena, const char *loop_ir);
  double load_seconds;
} kiln_model;

static inline void kiln_visit_executables(const kiln_model *model, kiln_executable_visitor *visitor,
                                          void *context) {
  kiln_supplier *second = model->second_supplier;
  model->supplier->visit(model->supplier, visitor, context);
  if (second != NULL && second != model->supplier) second->visit(second, visitor, context);
}

struct kiln_session {
  kiln_model *model;
  kiln_store *store;
  _Atomic uint64_t next_run_number;
};

typedef struct kiln_model_loader {
  const char *path; /* For messages, or NULL. */
  /* Gives a model that has its settings an interface and a supplier. Raises. */
  void (*load)(void *context, kiln_model *model, const kiln_session_options *options);
  void *context;
} kiln_model_loader;

/* What every call that makes a session has in common. */
kiln_status *kiln_session_open(kiln_model_loader loader, const kiln_session_options *options,
                               kiln_session **out_session);

/* Copies a caller's options, which may be NULL or come from another version of kiln.h. */
kiln_status *kiln_read_options(const void *given, void *out_options, size_t bytes);

/* run.c. The executable that a run of the default signature would take, to be released. */
kiln_status *kiln_session_acquire(kiln_session *session, const kiln_array *inputs,
                                  size_t input_count, const kiln_executable **out_executable);

/* variables.c. Gives a new session's variables their first values, or those of `original`. */
kiln_status *kiln_initialize_variables(kiln_session *session, kiln_session *original);

#endif
