/* Ops that sort elements into groups: Unique, DynamicPartition and DynamicStitch. */
#ifndef KILN_IMPORT_TENSORFLOW_GROUPS_H
#define KILN_IMPORT_TENSORFLOW_GROUPS_H

#include "import/tensorflow/call.h"

/* The vector that Unique was given, if these are its first two results; else NULL. */
kiln_value *tf_before_unique(const tf_importer *importer, const kiln_value *distinct,
                             const kiln_value *groups);

#endif
