/* NumPy's .npy files. */
#ifndef KILN_HOSTS_CLI_ARRAYS_NPY_H
#define KILN_HOSTS_CLI_ARRAYS_NPY_H

#include "kiln/kiln.h"

typedef struct byte_span {
  const uint8_t *data;
  size_t bytes;
} byte_span;

#define RETURN_IF_COMPLAINT(expression)        \
  do {                                         \
    char *complaint_ = (expression);           \
    if (complaint_ != NULL) return complaint_; \
  } while (0)

/* Reads any version, order and byte order; release the array with free_array. Returns NULL, or
   what is wrong, which the caller frees. */
char *parse_npy(byte_span file, const char *name, kiln_array *out_array);

void write_npy(const char *path, const kiln_array *array);

#endif
