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
  /* It has a program for ordinary runs too, and may keep no copy of its files. So each import opens
     them again, and is compiled at once. */
  bool is_second_import;
  const void *lent_bytes; /* The caller's, if `source` has neither a path nor bytes; or NULL. */
  size_t lent_byte_count;
} kiln_deferred_model;

/* A deep copy. Raises. */
kiln_signature kiln_copy_signature(kiln_arena *arena, const kiln_signature *signature);

/* `module` is what the first import left: no entry, but the mutable weights. Raises. */
void kiln_describe_deferred(kiln_arena *arena, const kiln_deferred_model *model,
                            kiln_module *module, kiln_interface *interface);

/* The source for a second import, which lasts as long as the arena. Raises if it is gone. */
kiln_import_request kiln_reopen_source(kiln_arena *arena, const kiln_deferred_model *model);

/* One import for a run's inputs. */
typedef struct kiln_specialization {
  const kiln_array *inputs; /* As a supplier gets them. */
  size_t input_count;
  kiln_import_request source;
  kiln_module *module; /* It comes empty. */
  kiln_state_table
      state_table;        /* It comes as the interface's, and gets this module's fresh types. */
  kiln_deferral deferral; /* Gets what the import relied on in each of `inputs`. */
} kiln_specialization;

/* Raises. */
void kiln_import_deferred(const kiln_deferred_model *model, kiln_specialization *job);

#endif
