/* NumPy's .npy files. */
#ifndef KILN_HOSTS_CLI_NPY_H
#define KILN_HOSTS_CLI_NPY_H

#include "kiln/kiln.h"

/* Reads any version, order and byte order. Release the result with free_array. */
kiln_array read_npy(const char *path, const char *name);
void write_npy(const char *path, const kiln_array *array);

#endif
