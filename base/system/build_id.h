/* What tells one build of Kiln from another. */
#ifndef KILN_BASE_SYSTEM_BUILD_ID_H
#define KILN_BASE_SYSTEM_BUILD_ID_H

#include <stddef.h>

typedef struct kiln_build_id {
  const void *data;
  size_t bytes;
} kiln_build_id;

/* The linker's hash of the library or program that holds this code. It is empty if that was linked
   without --build-id. */
kiln_build_id kiln_own_build_id(void);

#endif
