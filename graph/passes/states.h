/* Turns a model's input and output pairs into variables. This changes the model's signature, so it
   completes the import, and comes before the passes of optimize.c. */
#ifndef KILN_GRAPH_PASSES_STATES_H
#define KILN_GRAPH_PASSES_STATES_H

#include "graph/graph.h"

/* Rewrites the default entry. Each state's input becomes a read, and its output is assigned, and is
   dropped unless it is among `kept_outputs`. Returns, by variable, a state's type when it is fresh,
   in terms of the inputs' sizes, and NULL for other variables. Raises. */
const kiln_type **kiln_add_states(kiln_module *module, const kiln_state *states, int state_count,
                                  const kiln_name_list *kept_outputs);

bool kiln_is_dropped_output(const char *output, const kiln_state *states, int state_count,
                            const kiln_name_list *kept_outputs);

#endif
