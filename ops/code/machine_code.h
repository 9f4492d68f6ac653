/* A kernel's machine code as plain bytes, which run at any address that starts a page. This is what
   the code generator gives and what files store, so loading it needs neither LLVM nor a linker. */
#ifndef KILN_OPS_CODE_MACHINE_CODE_H
#define KILN_OPS_CODE_MACHINE_CODE_H

#include "base/status.h"
#include "ops/kernel_abi.h"

/* The bytes start with this. Instructions and constants follow the imports. */
typedef struct kiln_code_header {
  uint32_t entry_offset;
  uint32_t import_count;
  /* Positions among kiln_library_functions. Loading puts their addresses here. */
  uint64_t imports[];
} kiln_code_header;

typedef struct kiln_loaded_code {
  kiln_kernel_entry *entry;
  void *pages;
  size_t bytes;
} kiln_loaded_code;

/* Copies the code to pages of its own, which are never writable and executable at once. */
kiln_status *kiln_load_code(const void *code, size_t bytes, kiln_loaded_code *out_loaded);

/* No thread may be running it. Accepts one that is zeroed. */
void kiln_unload_code(const kiln_loaded_code *loaded);

#endif
