/* From a kernel to machine code. Each generator has a context and a machine of its own, so
   generators can work side by side. */
#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system/headroom.h"
#include "codegen/codegen.h"
#include "codegen/instruction_set.h"

/* Kernels arrive vectorized and unrolled, so LLVM only tidies them. */
#define PASSES "function(early-cse,simplifycfg,loop-mssa(licm))"

static struct {
  char *cpu;
  char *features;
  char *fingerprint;
} host;

static void detect_host(void) {
  for (int i = 0; kiln_instruction_set_at(i) != NULL; i++) {
    kiln_instruction_set_at(i)->initialize();
  }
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

enum { FEATURE_LIST_BYTES = 256 };

static void list_features(const kiln_target *processor, char out_list[FEATURE_LIST_BYTES]) {
  int length = 0;
  out_list[0] = '\0';
  const kiln_feature_name *row = kiln_instruction_set_of(processor)->feature_names;
  for (; row->names != NULL; row++) {
    if (!kiln_target_has(processor, row->feature)) continue;
    length += snprintf(out_list + length, FEATURE_LIST_BYTES - length, "%s,", row->names);
  }
}

/* The default level adds only a second scheduler, on some processors. It takes a twelfth of the
   time, and a core that executes out of order gains nothing from it. */
static LLVMTargetMachineRef create_machine(const kiln_target *processor) {
  initialize();
  const kiln_instruction_set *set = kiln_instruction_set_of(processor);
  LLVMTargetRef target;
  if (LLVMGetTargetFromTriple(set->triple, &target, NULL)) return NULL;
  char features[FEATURE_LIST_BYTES];
  list_features(processor, features);
  bool is_host = kiln_is_this_machine(processor);
  return LLVMCreateTargetMachine(target, set->triple, is_host ? host.cpu : set->baseline,
                                 is_host ? host.features : features, LLVMCodeGenLevelLess,
                                 LLVMRelocPIC, LLVMCodeModelSmall);
}

static kiln_status *failure(const char *message) {
  return kiln_error(KILN_INTERNAL, "LLVM: %s", message);
}

static kiln_status *status_from(LLVMErrorRef error) {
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
  return status_from(error);
}

/* Generators */

/* The machine fills its tables of instructions and costs when it meets its first function. */
struct kiln_code_generator {
  const kiln_target *processor;
  LLVMTargetMachineRef machine;
  LLVMContextRef context;
};

kiln_status *kiln_code_generator_create(const kiln_target *processor,
                                        kiln_code_generator **out_generator) {
  KILN_RETURN_IF_ERROR(kiln_check_headroom());
  kiln_code_generator *generator = malloc(sizeof *generator);
  if (generator == NULL) return kiln_out_of_memory();
  *generator = (kiln_code_generator){processor, create_machine(processor)};
  if (generator->machine == NULL) {
    free(generator);
    return failure("the processor is not a known target");
  }
  generator->context = LLVMContextCreate();
  LLVMContextSetDiscardValueNames(generator->context, true);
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

static kiln_status *copy_to_buffer(const char *data, size_t bytes, kiln_buffer **out_buffer) {
  KILN_RETURN_IF_ERROR(kiln_buffer_create(bytes, out_buffer));
  memcpy((*out_buffer)->data, data, bytes);
  return NULL;
}

static kiln_status *print_module(LLVMModuleRef module, kiln_buffer **out_text) {
  char *text = LLVMPrintModuleToString(module);
  kiln_status *status = copy_to_buffer(text, strlen(text), out_text);
  LLVMDisposeMessage(text);
  return status;
}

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
  kiln_status *status = copy_to_buffer(LLVMGetBufferStart(file), LLVMGetBufferSize(file), out_file);
  LLVMDisposeMemoryBuffer(file);
  return status;
}

static kiln_status *compile_module(const kiln_code_generator *generator, LLVMModuleRef module,
                                   kiln_code_form form, kiln_buffer **out_code) {
  LLVMTargetMachineRef machine = generator->machine;
  KILN_RETURN_IF_ERROR(verify(module));
  KILN_RETURN_IF_ERROR(optimize(module, machine));
  if (form == KILN_LLVM_IR) return print_module(module, out_code);
  if (form == KILN_ASSEMBLY) return emit_file(module, machine, LLVMAssemblyFile, out_code);
  kiln_buffer *object = NULL;
  KILN_RETURN_IF_ERROR(emit_file(module, machine, LLVMObjectFile, &object));
  kiln_status *status = kiln_link_object(generator->processor, object, out_code);
  kiln_buffer_release(object);
  return status;
}

static kiln_status *generate(kiln_code_generator *generator, const kiln_loop_kernel *kernel,
                             kiln_code_form form, kiln_buffer **out_code) {
  KILN_RETURN_IF_ERROR(kiln_check_headroom());
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext(kernel->name, generator->context);
  kiln_status *status = kiln_llvm_translate(module, generator->processor, kernel);
  if (status == NULL) status = compile_module(generator, module, form, out_code);
  LLVMDisposeModule(module);
  return status;
}

kiln_status *kiln_generate_code(kiln_code_generator *generator, const kiln_loop_kernel *kernel,
                                kiln_buffer **out_code) {
  return generate(generator, kernel, KILN_MACHINE_CODE, out_code);
}

kiln_status *kiln_codegen_compile(const kiln_target *processor, const kiln_loop_kernel *kernel,
                                  kiln_code_form form, kiln_buffer **out_code) {
  kiln_code_generator *generator = NULL;
  KILN_RETURN_IF_ERROR(kiln_code_generator_create(processor, &generator));
  kiln_status *status = generate(generator, kernel, form, out_code);
  kiln_code_generator_destroy(generator);
  return status;
}
