/* From loop IR to machine code, through LLVM. Any thread may call these at any time. */
#ifndef KILN_CODEGEN_CODEGEN_H
#define KILN_CODEGEN_CODEGEN_H

#include "base/tensor/buffer.h"
#include "lower/ir/schedule.h"

/* The LLVM version, the CPU's features and the options: all that an object depends on besides its
   kernel's text. */
const char *kiln_codegen_fingerprint(void);

/* Compiles kernels to object files. Making one takes as long as compiling a small kernel, so a
   thread keeps it for all of its kernels. One thread at a time may use it. */
typedef struct kiln_code_generator kiln_code_generator;

kiln_status *kiln_code_generator_create(kiln_code_generator **out_generator);

/* Accepts NULL. */
void kiln_code_generator_destroy(kiln_code_generator *generator);

kiln_status *kiln_generate_object(kiln_code_generator *generator, const kiln_loop_kernel *kernel,
                                  kiln_buffer **out_object);

/* Compiles one kernel to the same object, with a generator of its own. If `out_llvm_text` is not
   NULL it gets the optimised LLVM IR, which the caller frees. */
kiln_status *kiln_codegen_compile(const kiln_loop_kernel *kernel, kiln_buffer **out_object,
                                  char **out_llvm_text);

/* Compiles a kernel to the same code as text, which ends with no NUL. */
kiln_status *kiln_codegen_assembly(const kiln_loop_kernel *kernel, kiln_buffer **out_text);

/* An object that has been linked into this process. */
typedef struct kiln_code_module kiln_code_module;

kiln_status *kiln_codegen_load(const kiln_buffer *object, kiln_code_module **out_module);
kiln_kernel_entry *kiln_codegen_entry(const kiln_code_module *module);

/* Frees the code, which no thread may be running. */
void kiln_codegen_unload(kiln_code_module *module);

#endif
