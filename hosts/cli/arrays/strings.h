/* NumPy's strings, which all take one width: bytes, or UTF-32, with zeros after each. */
#ifndef KILN_HOSTS_CLI_ARRAYS_STRINGS_H
#define KILN_HOSTS_CLI_ARRAYS_STRINGS_H

#include "hosts/cli/arrays/array.h"

/* Gives an array of strings its data, from `width` bytes for each. Returns a complaint, or NULL. */
char *read_strings(const char *elements, size_t width, bool is_utf32, kiln_array *array);

/* As UTF-32 of `*out_width` bytes each. The caller frees it. */
char *widen_strings(const kiln_array *array, size_t *out_width);

#endif
