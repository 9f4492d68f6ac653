/* Keeps an attribute from being ignored by accident. */
#ifndef KILN_IMPORT_TENSORFLOW_ATTRIBUTES_H
#define KILN_IMPORT_TENSORFLOW_ATTRIBUTES_H

#include "import/tensorflow/graph.h"

/* Raises if the node has an attribute that tf_attribute was never asked for, and that is not known
   to be harmless. A handler must therefore read its attributes on every path. */
void tf_refuse_unread_attributes(const tf_node *node);

#endif
