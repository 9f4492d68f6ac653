/* What the files of this folder share. */
#ifndef KILN_CODEGEN_LLVM_H
#define KILN_CODEGEN_LLVM_H

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>

#include "base/tensor/buffer.h"
#include "lower/ir/loop.h"

/* The name of every kernel's function. Loading writes a serial number over the zeros. */
#define KILN_ENTRY_SYMBOL "kiln_kernel_0000000000000000"

/* A new machine for this host, or NULL. */
LLVMTargetMachineRef kiln_llvm_create_machine(void);

/* Consumes `error`, which may be NULL. */
kiln_status *kiln_llvm_status(LLVMErrorRef error);

/* Compiles a kernel for any processor, which `machine` and `target` must both describe. If
   `out_llvm_text` is not NULL it gets the optimized LLVM IR, which the caller frees. */
kiln_status *kiln_llvm_compile(LLVMTargetMachineRef machine, const kiln_target *target,
                               const kiln_loop_kernel *kernel, LLVMCodeGenFileType format,
                               kiln_buffer **out_file, char **out_llvm_text);

/* Adds the kernel to `module` as a kiln_kernel_entry. */
kiln_status *kiln_llvm_translate(LLVMModuleRef module, const kiln_target *target,
                                 const kiln_loop_kernel *kernel);

/* A function outside the generated code that it may call. */
typedef struct kiln_library_function {
  const char *name;
  void (*address)(void);
  kiln_op op; /* KILN_LOOP_CALL finds it by this and `dtype`. KILN_NO_OP if only LLVM calls it. */
  kiln_dtype dtype;
} kiln_library_function;

/* Ends with a NULL name. */
extern const kiln_library_function kiln_library_functions[];

#endif
