/* Finds where each variable lies in the checkpoint, by following the model's own restore op. */
#ifndef KILN_IMPORT_TENSORFLOW_RESTORE_H
#define KILN_IMPORT_TENSORFLOW_RESTORE_H

#include "import/tensorflow/graph.h"

/* Maps the names of variables, and of the parts of mutable tables, to their keys. Raises. */
kiln_map tf_checkpoint_keys(tf_graph *graph, const char *restore_op);

/* Each is the position of an input of the op that restores a table. */
enum { TF_TABLE_KEYS = 1, TF_TABLE_VALUES = 2 };
const char *tf_table_part(tf_graph *graph, const tf_node *table, int part);

#endif
