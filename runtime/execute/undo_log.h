/* Scatters into a published variable in place, which a run that fails must take back. */
#ifndef KILN_RUNTIME_EXECUTE_UNDO_LOG_H
#define KILN_RUNTIME_EXECUTE_UNDO_LOG_H

#include "runtime/execute/execute.h"

/* Whether a scatter with an `updated_variable` may overwrite its data, as nothing but the variable
   shares it. If so, the elements that it will write are first saved in the run's undo log. */
kiln_status *kiln_prepare_update(kiln_run *run, const kiln_step *step, bool *out_in_place);

/* Ends the log, before the transaction ends. Restoring cannot fail. */
void kiln_end_undo_log(kiln_run *run, bool restore);

#endif
