/* Control edges that keep the effects of a region in the order in which they are imported. That
   order respects all of TensorFlow's own control inputs, so pure nodes need none of them. */
#ifndef KILN_IMPORT_TENSORFLOW_EFFECTS_H
#define KILN_IMPORT_TENSORFLOW_EFFECTS_H

#include "import/tensorflow/call.h"

/* Orders a new node after the conflicting uses of the variable or queue `name`. */
void tf_order_read(tf_call *call, kiln_node *node, const char *name);
void tf_order_write(tf_call *call, kiln_node *node, const char *name);

/* Orders a new If or While against all other effects, if it has any. It must have a result. */
void tf_order_regions(tf_call *call, kiln_node *node);

#endif
