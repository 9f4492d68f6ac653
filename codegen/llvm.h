/* What the files of this folder share. */
#ifndef KILN_CODEGEN_LLVM_H
#define KILN_CODEGEN_LLVM_H

#include <llvm-c/Core.h>

#include "base/tensor/buffer.h"
#include "lower/ir/loop.h"

#define KILN_ENTRY_SYMBOL "kiln_kernel"

/* Adds the kernel to `module` as a kiln_kernel_entry. */
kiln_status *kiln_llvm_translate(LLVMModuleRef module, const kiln_target *target,
                                 const kiln_loop_kernel *kernel);

/* From an object file that holds one kernel to bytes for kiln_load_code. */
kiln_status *kiln_link_object(const kiln_target *processor, const kiln_buffer *object,
                              kiln_buffer **out_code);

#endif
