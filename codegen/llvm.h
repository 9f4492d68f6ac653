/* What the files of this folder share. */
#ifndef KILN_CODEGEN_LLVM_H
#define KILN_CODEGEN_LLVM_H

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>

#include "lower/ir/loop.h"

/* The name of every kernel's function. Loading writes a serial number over the zeros. */
#define KILN_ENTRY_SYMBOL "kiln_kernel_0000000000000000"

/* A new machine for this host, or NULL. */
LLVMTargetMachineRef kiln_llvm_create_machine(void);

/* Consumes `error`, which may be NULL. */
kiln_status *kiln_llvm_status(LLVMErrorRef error);

/* Adds the kernel to `module` as a kiln_kernel_entry. */
kiln_status *kiln_llvm_translate(LLVMModuleRef module, const kiln_target *host,
                                 const kiln_loop_kernel *kernel);

/* A function outside the generated code that it may call. */
typedef struct kiln_library_function {
  const char *name;
  void (*address)(void);
  kiln_op op; /* With `dtype`, what a call instruction finds it by. LLVM itself calls the others. */
  kiln_dtype dtype;
} kiln_library_function;

/* Ends with a NULL name. */
extern const kiln_library_function kiln_library_functions[];

#endif
