/* Runs a SavedModel's init op at import, as TensorFlow does once it has restored the variables.

   The op is interpreted like a signature, but a write only changes the variable's first value. An
   init op may also hold what Kiln cannot run. So a node that fails does not fail the import: it
   spoils the variables, tables and queues that it might have changed, and only a signature that
   uses one of those is refused. */
#ifndef KILN_IMPORT_TENSORFLOW_INITIALIZE_H
#define KILN_IMPORT_TENSORFLOW_INITIALIZE_H

#include "import/tensorflow/call.h"
#include "import/tensorflow/model.h"

void tf_initialize(tf_importer *importer, const tf_model *model);

/* Computes what the init op writes. Raises unless constants alone decide that, and that it does. */
const kiln_tensor *tf_initializer_value(tf_call *call, kiln_value *value);

/* Records why the variable or queue of this name has no known first value. NULL withdraws that. */
void tf_spoil(tf_importer *importer, const char *name, const char *reason);

/* Spoils the variable or table that is given to a node which failed. */
void tf_spoil_value(tf_importer *importer, tf_value value, const char *reason);

/* Spoils the variable, table or queue that the node names, and all that the functions it calls
 * name. */
void tf_spoil_named_by(tf_importer *importer, const tf_node *node, const char *reason);

void tf_refuse_spoiled(const tf_importer *importer, const char *name);

#endif
