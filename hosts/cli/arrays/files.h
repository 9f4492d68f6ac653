/* Inputs from .npy and .npz files, which are told apart by their content. */
#ifndef KILN_HOSTS_CLI_ARRAYS_FILES_H
#define KILN_HOSTS_CLI_ARRAYS_FILES_H

#include "hosts/cli/arrays/array.h"

/* The file's only array, or the one of this name in an archive. */
kiln_array read_one_input(const char *path, const char *name);

/* Appends the inputs that the file has, by their names or else by their positions. */
void read_all_inputs(const char *path, const kiln_signature *signature,
                     const kiln_metadata *metadata, array_list *inputs);

#endif
