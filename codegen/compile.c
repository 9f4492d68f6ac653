/* From a kernel to an object file. Each generator has a context and a machine of its own, so
   generators can work side by side. */
#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system/headroom.h"
#include "codegen/codegen.h"
#include "codegen/llvm.h"

/* Kernels arrive vectorized and unrolled, so LLVM only tidies them. */
#define PASSES "function(early-cse,simplifycfg,loop-mssa(licm))"

static struct {
  char *triple;
  char *cpu;
  char *features;
  char *fingerprint;
} host;

static void detect_host(void) {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  host.triple = LLVMGetDefaultTargetTriple();
  host.cpu = LLVMGetHostCPUName();
  host.features = LLVMGetHostCPUFeatures();
  if (asprintf(&host.fingerprint, "LLVM %s %s %s %s", LLVM_VERSION_STRING, PASSES, host.cpu,
               host.features) < 0) {
    host.fingerprint = host.features;
  }
}

static void initialize(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, detect_host);
}

const char *kiln_codegen_fingerprint(void) {
  initialize();
  return host.fingerprint;
}

/* The default level adds only a second scheduler, on some processors. It takes a twelfth of the
   time, and a core that executes out of order gains nothing from it. */
LLVMTargetMachineRef kiln_llvm_create_machine(void) {
  initialize();
  LLVMTargetRef target;
  if (LLVMGetTargetFromTriple(host.triple, &target, NULL)) return NULL;
  return LLVMCreateTargetMachine(target, host.triple, host.cpu, host.features, LLVMCodeGenLevelLess,
                                 LLVMRelocPIC, LLVMCodeModelSmall);
}

static kiln_status *failure(const char *message) {
  return kiln_error(KILN_INTERNAL, "LLVM: %s", message);
}

kiln_status *kiln_llvm_status(LLVMErrorRef error) {
  if (error == NULL) return NULL;
  char *message = LLVMGetErrorMessage(error);
  kiln_status *status = failure(message);
  LLVMDisposeErrorMessage(message);
  return status;
}

/* LLVM would abort on a malformed module, and take the host with it. */
static kiln_status *verify(LLVMModuleRef module) {
  char *message = NULL;
  bool is_broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
  kiln_status *status = is_broken ? failure(message) : NULL;
  LLVMDisposeMessage(message);
  return status;
}

static kiln_status *optimize(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
  LLVMSetModuleDataLayout(module, layout);
  LLVMDisposeTargetData(layout);
  char *triple = LLVMGetTargetMachineTriple(machine);
  LLVMSetTarget(module, triple);
  LLVMDisposeMessage(triple);
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(module, PASSES, machine, options);
  LLVMDisposePassBuilderOptions(options);
  return kiln_llvm_status(error);
}

/* Generators */

/* The machine fills its tables of instructions and costs when it meets its first function. */
struct kiln_code_generator {
  LLVMTargetMachineRef machine;
  LLVMContextRef context;
};

static LLVMContextRef create_context(void) {
  LLVMContextRef context = LLVMContextCreate();
  LLVMContextSetDiscardValueNames(context, true);
  return context;
}

kiln_status *kiln_code_generator_create(kiln_code_generator **out_generator) {
  KILN_RETURN_IF_ERROR(kiln_check_headroom());
  kiln_code_generator *generator = malloc(sizeof *generator);
  if (generator == NULL) return kiln_out_of_memory();
  generator->machine = kiln_llvm_create_machine();
  if (generator->machine == NULL) {
    free(generator);
    return failure("this machine is not a known target");
  }
  generator->context = create_context();
  *out_generator = generator;
  return NULL;
}

void kiln_code_generator_destroy(kiln_code_generator *generator) {
  if (generator == NULL) return;
  LLVMContextDispose(generator->context);
  LLVMDisposeTargetMachine(generator->machine);
  free(generator);
}

/* Compiling */

static kiln_status *emit_file(LLVMModuleRef module, LLVMTargetMachineRef machine,
                              LLVMCodeGenFileType format, kiln_buffer **out_file) {
  LLVMSetTargetMachineAsmVerbosity(machine, format == LLVMAssemblyFile);
  char *message = NULL;
  LLVMMemoryBufferRef file;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, format, &message, &file)) {
    kiln_status *status = failure(message);
    LLVMDisposeMessage(message);
    return status;
  }
  size_t bytes = LLVMGetBufferSize(file);
  kiln_status *status = kiln_buffer_create(bytes, out_file);
  if (status == NULL) memcpy((*out_file)->data, LLVMGetBufferStart(file), bytes);
  LLVMDisposeMemoryBuffer(file);
  return status;
}

static kiln_status *compile_module(LLVMModuleRef module, LLVMTargetMachineRef machine,
                                   LLVMCodeGenFileType format, kiln_buffer **out_file,
                                   char **out_llvm_text) {
  KILN_RETURN_IF_ERROR(verify(module));
  KILN_RETURN_IF_ERROR(optimize(module, machine));
  char *text = out_llvm_text == NULL ? NULL : LLVMPrintModuleToString(module);
  kiln_status *status = emit_file(module, machine, format, out_file);
  if (status == NULL && text != NULL) *out_llvm_text = strdup(text);
  LLVMDisposeMessage(text);
  return status;
}

static kiln_status *generate(kiln_code_generator *generator, const kiln_target *target,
                             const kiln_loop_kernel *kernel, LLVMCodeGenFileType format,
                             kiln_buffer **out_file, char **out_llvm_text) {
  KILN_RETURN_IF_ERROR(kiln_check_headroom());
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext(kernel->name, generator->context);
  kiln_status *status = kiln_llvm_translate(module, target, kernel);
  if (status == NULL) {
    status = compile_module(module, generator->machine, format, out_file, out_llvm_text);
  }
  LLVMDisposeModule(module);
  return status;
}

kiln_status *kiln_generate_object(kiln_code_generator *generator, const kiln_loop_kernel *kernel,
                                  kiln_buffer **out_object) {
  return generate(generator, kiln_target_of_host(), kernel, LLVMObjectFile, out_object, NULL);
}

kiln_status *kiln_llvm_compile(LLVMTargetMachineRef machine, const kiln_target *target,
                               const kiln_loop_kernel *kernel, LLVMCodeGenFileType format,
                               kiln_buffer **out_file, char **out_llvm_text) {
  kiln_code_generator generator = {machine, create_context()};
  kiln_status *status = generate(&generator, target, kernel, format, out_file, out_llvm_text);
  LLVMContextDispose(generator.context);
  return status;
}

static kiln_status *compile_for_host(const kiln_loop_kernel *kernel, LLVMCodeGenFileType format,
                                     kiln_buffer **out_file, char **out_llvm_text) {
  kiln_code_generator *generator = NULL;
  KILN_RETURN_IF_ERROR(kiln_code_generator_create(&generator));
  kiln_status *status =
      generate(generator, kiln_target_of_host(), kernel, format, out_file, out_llvm_text);
  kiln_code_generator_destroy(generator);
  return status;
}

kiln_status *kiln_codegen_compile(const kiln_loop_kernel *kernel, kiln_buffer **out_object,
                                  char **out_llvm_text) {
  return compile_for_host(kernel, LLVMObjectFile, out_object, out_llvm_text);
}

kiln_status *kiln_codegen_assembly(const kiln_loop_kernel *kernel, kiln_buffer **out_text) {
  return compile_for_host(kernel, LLVMAssemblyFile, out_text, NULL);
}
