/* Whole programs in the persistent cache, as compiled files.

   Which other files a model reads is known only once it has been imported. So the key of the
   model's own file leads to a list of their names, and their content completes the program's key.
 */
#ifndef KILN_RUNTIME_API_PROGRAM_CACHE_H
#define KILN_RUNTIME_API_PROGRAM_CACHE_H

#include "base/digest.h"
#include "import/common/request.h"
#include "runtime/session/session.h"

typedef struct kiln_program_entry {
  kiln_model *model;
  const kiln_import_request *source;
  kiln_digest key; /* Without the other files. */
} kiln_program_entry;

/* Whether the cache is on, and no flag or option needs the model to be compiled again. */
bool kiln_caches_programs(const kiln_flags *flags, const kiln_session_options *options);

/* `identity` stands for the model, or is NULL if `source` has it. Raises. */
kiln_program_entry kiln_program_entry_of(kiln_model *model, const kiln_session_options *options,
                                         const kiln_import_request *source,
                                         const kiln_digest *identity);

/* Completes the model and returns true, if the cache has its program. */
bool kiln_load_cached_program(const kiln_program_entry *entry);

/* Stores the model's program, if a compiled file can hold it. A failure is only logged. */
void kiln_store_program(const kiln_program_entry *entry);

#endif
