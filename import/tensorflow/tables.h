/* Hash tables. The init op or the checkpoint fills each one at import, and no run may change it. */
#ifndef KILN_IMPORT_TENSORFLOW_TABLES_H
#define KILN_IMPORT_TENSORFLOW_TABLES_H

#include "import/tensorflow/call.h"

struct tf_table {
  const tf_node *node;
  const kiln_tensor *keys;   /* A vector without repeats. NULL until the table is filled. */
  const kiln_tensor *values; /* One for each key along the first axis. */
  const char *failure;       /* Why the init op left its content unknown, or NULL. */
};

tf_table *tf_table_of(tf_importer *importer, const tf_node *node);

/* Gives a mutable table that has not been filled its saved content, or else none. */
void tf_restore_table(tf_importer *importer, tf_table *table);

#endif
