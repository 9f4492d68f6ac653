/* The persistent cache: a folder with a file for each kernel and for each whole program. */
#ifndef KILN_RUNTIME_JIT_DISK_CACHE_H
#define KILN_RUNTIME_JIT_DISK_CACHE_H

#include "base/digest.h"
#include "base/files/atomic_write.h"
#include "base/flags/flags.h"
#include "base/tensor/buffer.h"

typedef enum kiln_entry_kind {
  KILN_ENTRY_KERNEL,
  KILN_ENTRY_PROGRAM,
  KILN_ENTRY_FILE_NAMES, /* See runtime/api/program_cache.h. */
} kiln_entry_kind;

/* Creates the flags' folder if need be, and makes its path absolute. As its files are run, it
   refuses one that another user can write. Raises. */
void kiln_cache_open(kiln_arena *arena, kiln_flags *flags);

/* What every entry depends on: this build of Kiln, LLVM, and this machine's features. */
kiln_digest kiln_cache_key_start(void);

/* Adds a file's content to a key, without leaving a mapped file in memory. */
void kiln_digest_file(kiln_digest *key, const kiln_buffer *file);

/* Gives NULL if the cache is off or lacks the entry, and with the error if that is unusable. A
   failure of either call only costs a compilation. */
kiln_status *kiln_cache_load_entry(const kiln_flags *flags, kiln_digest key, kiln_entry_kind kind,
                                   kiln_buffer **out_content);
kiln_status *kiln_cache_store_entry(const kiln_flags *flags, kiln_digest key, kiln_entry_kind kind,
                                    const kiln_piece *pieces, int count);

/* Deletes the least recently used entries until the rest fit the budget. Other files stay. */
void kiln_cache_trim(const kiln_flags *flags);

#endif
