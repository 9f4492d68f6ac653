/* The process's compiled kernels. Equal kernels share one piece of code, which is compiled once and
   freed with its last user. Any thread may call these. */
#ifndef KILN_RUNTIME_JIT_KERNEL_TABLE_H
#define KILN_RUNTIME_JIT_KERNEL_TABLE_H

#include "base/flags/flags.h"
#include "codegen/codegen.h"

typedef struct kiln_shared_kernel kiln_shared_kernel;

typedef enum kiln_code_source {
  KILN_CODE_SHARED,
  KILN_CODE_LOADED, /* From the persistent cache. */
  KILN_CODE_COMPILED,
} kiln_code_source;

typedef struct kiln_acquisition {
  kiln_shared_kernel *shared; /* NULL after an error. */
  kiln_code_source source;
  /* What went wrong with the persistent cache, or NULL. The caller destroys it in any case. */
  kiln_status *cache_failure;
} kiln_acquisition;

/* What one thread keeps from one acquisition to the next. It starts without a generator. */
typedef struct kiln_acquirer {
  const kiln_flags *flags;
  const kiln_target *processor;
  kiln_code_generator *generator; /* Made for the first kernel that must be compiled. */
} kiln_acquirer;

void kiln_acquirer_finish(kiln_acquirer *acquirer);

/* Waits if another thread is compiling the same kernel. */
kiln_status *kiln_kernel_acquire(kiln_acquirer *acquirer, const kiln_loop_kernel *kernel,
                                 kiln_acquisition *out_result);

/* Accepts NULL. */
void kiln_kernel_release(kiln_shared_kernel *shared);

/* NULL unless the processor was the host. */
kiln_kernel_entry *kiln_kernel_entry_of(const kiln_shared_kernel *shared);
const kiln_buffer *kiln_kernel_code(const kiln_shared_kernel *shared);

#endif
