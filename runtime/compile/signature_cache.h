/* A model's executables, and when each is compiled.

   Sizes are symbolic, so most models have one executable, made at load. A model whose import needs
   the shape or value of an input has one for each signature that its runs bring. */
#ifndef KILN_RUNTIME_COMPILE_SIGNATURE_CACHE_H
#define KILN_RUNTIME_COMPILE_SIGNATURE_CACHE_H

#include "runtime/compile/compiler.h"
#include "runtime/compile/specialization.h"
#include "runtime/execute/supplier.h"

/* All that the cache is given outlives it. */
typedef struct kiln_cache_setup {
  const kiln_settings *settings;
  kiln_counters *counters;
  const kiln_interface *interface;
  const kiln_deferred_model *deferred; /* NULL unless it is imported for each signature. */
} kiln_cache_setup;

/* A supplier that compiles when its policy says so. It lasts as long as the arena, whose release
   waits for compilations in the background. Raises. */
kiln_supplier *kiln_compile_cache_create(kiln_arena *arena, const kiln_cache_setup *setup);

/* Takes over a module that serves every run, even if it fails. */
kiln_status *kiln_compile_cache_load(kiln_supplier *supplier, kiln_module *module);

#endif
