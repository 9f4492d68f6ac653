/* The persistent cache: a folder with a file of object code for each kernel. */
#ifndef KILN_RUNTIME_JIT_DISK_CACHE_H
#define KILN_RUNTIME_JIT_DISK_CACHE_H

#include "base/flags/flags.h"
#include "base/tensor/buffer.h"

/* A hash of all that a kernel's object code depends on, which includes this build of Kiln. */
typedef struct kiln_object_key {
  uint64_t low;
  uint64_t high;
} kiln_object_key;

kiln_object_key kiln_object_key_of(const char *kernel_text, const char *fingerprint);

/* Creates the flags' folder if need be, and makes its path absolute. As its files are run, it
   refuses one that another user can write. Raises. */
void kiln_object_cache_open(kiln_arena *arena, kiln_flags *flags);

/* Gives NULL if the cache is off or lacks the entry, and with the error if that is unusable. A
   failure of either call only costs a compilation. */
kiln_status *kiln_object_cache_load(const kiln_flags *flags, kiln_object_key key,
                                    kiln_buffer **out_object);
kiln_status *kiln_object_cache_store(const kiln_flags *flags, kiln_object_key key,
                                     const kiln_buffer *object);

#endif
