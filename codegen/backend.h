/* LLVM's passes from its IR to a file. Its C API builds them anew for each module, which takes a
   third as long as running them on a small kernel; its C++ API lets them be kept. */
#ifndef KILN_CODEGEN_BACKEND_H
#define KILN_CODEGEN_BACKEND_H

#include <llvm-c/TargetMachine.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kiln_llvm_backend kiln_llvm_backend;

/* It borrows `machine`. NULL if there is no memory, or the machine cannot write that format. */
kiln_llvm_backend *kiln_llvm_backend_create(LLVMTargetMachineRef machine,
                                            LLVMCodeGenFileType format);

/* Accepts NULL. */
void kiln_llvm_backend_destroy(kiln_llvm_backend *backend);

/* Returns the file's bytes, which last until the next call. */
const char *kiln_llvm_backend_run(kiln_llvm_backend *backend, LLVMModuleRef module,
                                  size_t *out_bytes);

#ifdef __cplusplus
}
#endif

#endif
