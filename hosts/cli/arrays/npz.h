/* NumPy's .npz files, compressed or not. An entry is not looked into until it is read, so an
   archive may hold anything beside the arrays that are wanted. */
#ifndef KILN_HOSTS_CLI_ARRAYS_NPZ_H
#define KILN_HOSTS_CLI_ARRAYS_NPZ_H

#include "hosts/cli/arrays/array.h"
#include "hosts/cli/arrays/npy.h"

typedef struct npz_entry {
  char *name;  /* Without ".npy". */
  bool is_npy; /* Whether it had that suffix. */
} npz_entry;

typedef struct npz_listing {
  npz_entry *entries;
  size_t count;
  struct npz_reader *reader;
} npz_listing;

/* Both return NULL, or what is wrong, which the caller frees. Free the listing in either case.
   `file` must outlive it, and `entry` must be one of its own. */
char *list_npz(byte_span file, npz_listing *out_listing);
char *read_npz_entry(const npz_listing *listing, const npz_entry *entry, kiln_array *out_array);

void free_npz_listing(npz_listing *listing);

#endif
