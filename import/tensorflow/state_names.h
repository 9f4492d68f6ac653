/* The names of variables, queues and tables.

   TensorFlow keeps them in containers, each of which has names of its own. Users and saved
   variables know them by the plain name, so the container shows only where two have the same name:
   one keeps the plain name, and the others become `container/name`. */
#ifndef KILN_IMPORT_TENSORFLOW_STATE_NAMES_H
#define KILN_IMPORT_TENSORFLOW_STATE_NAMES_H

#include "import/tensorflow/graph.h"

/* Whether the node names a variable or a queue. */
bool tf_names_state(const tf_node *node);

/* Gives each plain name to the default container if that uses it, and else to the first that does.
   Call it before any name is asked for, so that names do not depend on what is imported. */
void tf_assign_state_names(tf_graph *graph);

const char *tf_state_name(tf_graph *graph, const tf_node *node);

bool tf_is_table(const tf_node *node);

/* Nodes get the same name if they stand for the same table. Users never see it. */
const char *tf_table_name(tf_graph *graph, const tf_node *node);

#endif
