/* From loop IR to machine code, through LLVM. Any thread may call these at any time.

   Each takes the `processor` that is to run the code. Unless that kiln_is_this_machine, the code
   keeps to the description's features. */
#ifndef KILN_CODEGEN_CODEGEN_H
#define KILN_CODEGEN_CODEGEN_H

#include "base/tensor/buffer.h"
#include "lower/ir/schedule.h"

/* The LLVM version, the options and this machine's features: all that code depends on besides its
   kernel's text and its processor. */
const char *kiln_codegen_fingerprint(void);

/* Compiles kernels. Making one takes as long as compiling a small kernel, so a thread keeps it for
   all of its kernels. One thread at a time may use it. */
typedef struct kiln_code_generator kiln_code_generator;

kiln_status *kiln_code_generator_create(const kiln_target *processor,
                                        kiln_code_generator **out_generator);

/* Accepts NULL. */
void kiln_code_generator_destroy(kiln_code_generator *generator);

/* Gives bytes for kiln_load_code. */
kiln_status *kiln_generate_code(kiln_code_generator *generator, const kiln_loop_kernel *kernel,
                                kiln_buffer **out_code);

typedef enum kiln_code_form {
  KILN_MACHINE_CODE,
  KILN_ASSEMBLY, /* Text, which ends with no NUL. */
  KILN_LLVM_IR,  /* Likewise. */
} kiln_code_form;

/* Compiles one kernel to the same code, with a generator of its own. */
kiln_status *kiln_codegen_compile(const kiln_target *processor, const kiln_loop_kernel *kernel,
                                  kiln_code_form form, kiln_buffer **out_code);

#endif
