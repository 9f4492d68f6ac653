/* Imports a model for one signature, when a rank or a decomposition depends on its inputs. See
   kiln_deferral for what the caller sees. */
#ifndef KILN_IMPORT_COMMON_SPECIALIZE_H
#define KILN_IMPORT_COMMON_SPECIALIZE_H

#include "import/common/regions.h"
#include "import/common/request.h"

/* Each limit costs an attempt at the import. */
enum { KILN_MAX_LIMITS = 8 };

typedef struct kiln_fixed_input {
  const char *name;
  kiln_reliance reliance;
} kiln_fixed_input;

typedef KILN_LIST(kiln_port) kiln_port_list;

/* Start one as `{module, request}`. */
typedef struct kiln_specializer {
  kiln_module *module;
  const kiln_import_request *request;
  KILN_LIST(kiln_fixed_input) fixed;
  bool fixed_more; /* Since this attempt at the import began. */
  bool assumes_more;
  bool left_to_run; /* An attempt has left a matter of data to the run. */
  bool fixes_data;  /* That failed, so later attempts fix such inputs too, if they are small. */
  kiln_type *const *input_types; /* The importer's own, from which each attempt makes its inputs. */
  int input_count;
  bool has_misfit; /* The run's inputs broke what an attempt took for granted. */
  KILN_LIST(kiln_requirement) limits;
  int input_symbol_count;
  int searched_requirements;
  kiln_port_list declared_inputs;
  kiln_port_list declared_outputs;
} kiln_specializer;

/* Calls `build`, and again each time that it fixes more inputs and raises. Returns false if that
   needs a run's inputs and the request has none: the caller then only declares its ports. */
bool kiln_specialize(kiln_specializer *specializer, void (*build)(void *context), void *context);

kiln_port kiln_declared_port(kiln_arena *arena, const char *name, const kiln_type *type,
                             bool has_rank);
void kiln_declare_input(kiln_specializer *specializer, const char *name, const kiln_type *type,
                        bool has_rank);
void kiln_declare_output(kiln_specializer *specializer, const char *name, const kiln_type *type,
                         bool has_rank);

/* Fixes the inputs that `value` depends on. The caller then raises what it could not do, which the
   user sees if that was no input. */
void kiln_fix_inputs_of(kiln_specializer *specializer, const kiln_region_builder *region,
                        const kiln_value *value);

/* The same, but only if shapes and a few small integers settle the value. It is for an importer
   that can also leave the matter to the run. Returns whether it has fixed more. */
bool kiln_fix_settings_of(kiln_specializer *specializer, const kiln_region_builder *region,
                          const kiln_value *value);

/* Likewise for one input, whose rank the model does not declare. */
void kiln_fix_shape_of(kiln_specializer *specializer, const char *input);

/* The argument for a fixed input, else NULL. */
const kiln_array *kiln_fixed_argument(const kiln_specializer *specializer, const char *input,
                                      int position);

/* What the model should use for the entry's input at `position`: a constant if its value is fixed.
 */
kiln_value *kiln_specialized_input(const kiln_specializer *specializer, kiln_builder *builder,
                                   int position);

/* An import takes for granted that sizes of one name are equal, and that a symbolic size is none of
   the special values of an op, such as a -1 in a reshape. These two make an import for a run's
   inputs give up just what those inputs break.

   The first takes the entry's input types, before any attempt, and gives each axis a symbol of its
   own where the inputs disagree on one. The second ends each attempt. If the inputs break a
   requirement, it makes some of their sizes constants and raises. */
void kiln_separate_sizes(kiln_specializer *specializer, kiln_type *const *types, int count);
void kiln_check_fit(kiln_specializer *specializer, const kiln_function *entry);

/* A model that cuts a table of positions to its input's length only runs on inputs that fit the
   table. That shows after the slice is built, with a clamp that every later size would inherit. So
   the import starts again with the limit required at the top, where slices can rely on it.

   An importer whose inputs keep their symbols between attempts calls the first of these after the
   entry's inputs, and the second, which raises to start again, after each of its nodes. */
void kiln_assume_limits(kiln_specializer *specializer, kiln_builder *entry);
void kiln_look_for_limits(kiln_specializer *specializer, const kiln_function *entry);

#endif
