/* NumPy's .npz files, compressed or not. */
#ifndef KILN_HOSTS_CLI_NPZ_H
#define KILN_HOSTS_CLI_NPZ_H

#include "hosts/cli/array.h"
#include "hosts/cli/npy.h"

/* Appends each array under its own name. Returns NULL, or what is wrong, which the caller frees. */
char *parse_npz(byte_span file, array_list *arrays);

#endif
