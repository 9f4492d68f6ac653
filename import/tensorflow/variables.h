/* The model's variables: their first values, and the nodes that read and write them. */
#ifndef KILN_IMPORT_TENSORFLOW_VARIABLES_H
#define KILN_IMPORT_TENSORFLOW_VARIABLES_H

#include "import/tensorflow/call.h"

/* The variable of a VarHandleOp or a VariableV2; or of a Const that the user names mutable. */
tf_variable *tf_variable_of(tf_importer *importer, const tf_node *node);

/* The model must have a folder. */
tf_checkpoint *tf_open_checkpoint(tf_importer *importer);

/* What the checkpoint holds for a variable or for a part of a table; or NULL. */
const kiln_tensor *tf_saved_tensor(tf_importer *importer, const char *name);

bool tf_is_named_mutable(const tf_importer *importer, const char *name);

/* A variable of TensorFlow 1, which ops take as if it were a tensor. */
static inline bool tf_is_reference(tf_value value) {
  return value.kind == TF_VARIABLE && !tf_is(value.variable->node, "VarHandleOp");
}

kiln_value *tf_read(tf_call *call, tf_variable *variable);

/* While the init op runs, this sets the variable's first value and builds nothing. */
void tf_write(tf_call *call, tf_variable *variable, kiln_value *value);

#endif
