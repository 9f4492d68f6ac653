/* Turns a model's input and output pairs into variables. The rewrites raise. */
#ifndef KILN_RUNTIME_STATE_RECURRENT_STATE_H
#define KILN_RUNTIME_STATE_RECURRENT_STATE_H

#include "runtime/state/variable_uses.h"

/* Rewrites the default entry. Each state's input becomes a read, and its output is assigned, and is
   dropped unless it is among `kept_outputs`. Returns the layout's `fresh_types`. */
const kiln_type **kiln_add_states(kiln_module *module, const kiln_state *states, int state_count,
                                  const kiln_name_list *kept_outputs);

bool kiln_is_dropped_output(const char *output, const kiln_state *states, int state_count,
                            const kiln_name_list *kept_outputs);

/* Where a state is only ever lengthened, as a KV cache is, replaces the concatenation, which would
   copy it all, with an append and a view of its storage. */
void kiln_append_in_place(kiln_module *module, const kiln_state_table *layout);

#endif
