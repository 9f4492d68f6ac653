/* Finds where each variable lies in the checkpoint, by following the model's own restore op. */
#ifndef KILN_IMPORT_TENSORFLOW_RESTORE_H
#define KILN_IMPORT_TENSORFLOW_RESTORE_H

#include "import/tensorflow/graph.h"

/* What a VarHandleOp or a VariableV2 calls its variable, or a Stage its queue. Each container has
   names of its own, so one that is not the default comes first, as in `container/name`. */
const char *tf_variable_name(kiln_arena *arena, const tf_node *node);

/* Maps variables' names to their keys. Raises. */
kiln_map tf_checkpoint_keys(tf_graph *graph, const char *restore_op);

#endif
