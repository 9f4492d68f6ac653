/* A model's executables, and when each is compiled.

   Sizes are symbolic, so most models have one executable, made at load. A model whose import needs
   the shape or value of an input has one for each signature that its runs bring. */
#ifndef KILN_RUNTIME_COMPILE_SIGNATURE_CACHE_H
#define KILN_RUNTIME_COMPILE_SIGNATURE_CACHE_H

#include "runtime/compile/compiler.h"
#include "runtime/compile/specialization.h"

typedef struct kiln_compile_cache kiln_compile_cache;
typedef struct kiln_cache_entry kiln_cache_entry;

/* All that the cache is given outlives it. */
typedef struct kiln_cache_setup {
  const kiln_settings *settings;
  kiln_counters *counters;
  const kiln_interface *interface;
  const kiln_deferred_model *deferred; /* NULL unless it is imported for each signature. */
} kiln_cache_setup;

kiln_status *kiln_compile_cache_create(const kiln_cache_setup *setup,
                                       kiln_compile_cache **out_cache);

/* Waits for compilations in the background. */
void kiln_compile_cache_destroy(kiln_compile_cache *cache);

/* Takes over a module that serves every run, even if it fails. */
kiln_status *kiln_compile_cache_load(kiln_compile_cache *cache, kiln_module *module);

/* The entry for a run, compiled if the policy says so. It stays whole until it is released.
   `inputs` are checked, named and in the signature's order; a loaded cache needs none. */
kiln_status *kiln_compile_cache_acquire(kiln_compile_cache *cache, const kiln_array *inputs,
                                        kiln_cache_entry **out_entry);

/* The entry that was used last, to be released, or NULL. */
kiln_cache_entry *kiln_compile_cache_latest(kiln_compile_cache *cache);
void kiln_compile_cache_release(kiln_compile_cache *cache, kiln_cache_entry *entry);

const kiln_executable *kiln_cache_entry_executable(const kiln_cache_entry *entry);

/* Frees the arenas that runs have stopped needing, in every entry. */
void kiln_compile_cache_trim(kiln_compile_cache *cache);

typedef struct kiln_cache_usage {
  int signatures;
  size_t bytes;
} kiln_cache_usage;

kiln_cache_usage kiln_compile_cache_usage(kiln_compile_cache *cache);

#endif
