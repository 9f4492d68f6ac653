/* Reads the text files that fill hash tables: each line has a key and its value. */
#ifndef KILN_IMPORT_TENSORFLOW_TABLE_FILES_H
#define KILN_IMPORT_TENSORFLOW_TABLE_FILES_H

#include "import/tensorflow/tensor.h"

enum { TF_WHOLE_LINE = -2, TF_LINE_NUMBER = -1 };

typedef struct tf_table_column {
  kiln_dtype dtype;
  int64_t index; /* Among the fields of a line, or one of the two above. */
} tf_table_column;

typedef struct tf_table_format {
  tf_table_column keys;
  tf_table_column values;
  int64_t line_count; /* How many lines to read, or -1 for all. */
  const char *delimiter;
  int64_t offset; /* Added to line numbers. */
} tf_table_format;

typedef struct tf_table_content {
  kiln_tensor *keys;
  kiln_tensor *values;
} tf_table_content;

/* `name` is for messages. Raises. */
tf_table_content tf_read_table_file(kiln_arena *arena, kiln_vocabulary *vocabulary,
                                    const char *name, kiln_bytes file,
                                    const tf_table_format *format);

#endif
