/* Finds where each variable lies in the checkpoint, by following the model's own restore op. */
#ifndef KILN_IMPORT_TENSORFLOW_RESTORE_H
#define KILN_IMPORT_TENSORFLOW_RESTORE_H

#include "import/tensorflow/graph.h"

/* Maps variables' names to their keys. Raises. */
kiln_map tf_checkpoint_keys(tf_graph *graph, const char *restore_op);

#endif
