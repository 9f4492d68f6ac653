/* Links objects into the process, through one ORC JIT that lives as long as it does. */
#include <inttypes.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Orc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/codegen.h"
#include "codegen/llvm.h"

struct kiln_code_module {
  LLVMOrcResourceTrackerRef tracker;
  kiln_kernel_entry *entry;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LLVMOrcLLJITRef jit;
static uint64_t next_serial;

/* ORC would print these. The lookup that fails reports the error as well. */
static void ignore_error(void *context, LLVMErrorRef error) {
  LLVMConsumeError(error);
}

static kiln_status *define_library(LLVMOrcLLJITRef fresh) {
  for (const kiln_library_function *row = kiln_library_functions; row->name != NULL; row++) {
    LLVMJITSymbolFlags flags = {LLVMJITSymbolGenericFlagsExported |
                                LLVMJITSymbolGenericFlagsCallable};
    LLVMOrcCSymbolMapPair symbol = {LLVMOrcLLJITMangleAndIntern(fresh, row->name),
                                    {(uintptr_t)row->address, flags}};
    KILN_RETURN_IF_ERROR(kiln_llvm_status(LLVMOrcJITDylibDefine(
        LLVMOrcLLJITGetMainJITDylib(fresh), LLVMOrcAbsoluteSymbols(&symbol, 1))));
  }
  return NULL;
}

static kiln_status *start_jit(void) {
  LLVMTargetMachineRef machine = kiln_llvm_create_machine();
  if (machine == NULL) return kiln_error(KILN_UNSUPPORTED, "LLVM does not know this machine");
  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(
      builder, LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(machine));
  LLVMOrcLLJITRef fresh;
  KILN_RETURN_IF_ERROR(kiln_llvm_status(LLVMOrcCreateLLJIT(&fresh, builder)));
  LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(fresh), ignore_error,
                                          NULL);
  kiln_status *status = define_library(fresh);
  if (status != NULL) {
    LLVMConsumeError(LLVMOrcDisposeLLJIT(fresh));
    return status;
  }
  jit = fresh;
  return NULL;
}

static void remove_code(LLVMOrcResourceTrackerRef tracker) {
  LLVMConsumeError(LLVMOrcResourceTrackerRemove(tracker));
  LLVMOrcReleaseResourceTracker(tracker);
  LLVMOrcSymbolStringPoolClearDeadEntries(
      LLVMOrcExecutionSessionGetSymbolStringPool(LLVMOrcLLJITGetExecutionSession(jit)));
}

/* All objects share one namespace, and the C API cannot remove a private one. So each is linked
   from a copy in which its function has a name of its own. */
static kiln_status *link_object(const kiln_buffer *object, kiln_code_module *module) {
  char name[sizeof KILN_ENTRY_SYMBOL];
  const char *placeholder = memmem(object->data, object->bytes, KILN_ENTRY_SYMBOL, sizeof name);
  if (placeholder == NULL) return kiln_error(KILN_IO_ERROR, "an object file holds no kernel");
  snprintf(name, sizeof name, "kiln_kernel_%016" PRIx64, next_serial++);
  LLVMMemoryBufferRef copy =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(object->data, object->bytes, name);
  memcpy((char *)LLVMGetBufferStart(copy) + (placeholder - object->data), name, sizeof name);

  module->tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit));
  LLVMOrcExecutorAddress address = 0;
  LLVMErrorRef error = LLVMOrcLLJITAddObjectFileWithRT(jit, module->tracker, copy);
  if (error == NULL) error = LLVMOrcLLJITLookup(jit, &address, name);
  kiln_status *status = kiln_llvm_status(error);
  if (status != NULL) remove_code(module->tracker);
  memcpy((void *)&module->entry, &address, sizeof module->entry);
  return status;
}

kiln_status *kiln_codegen_load(const kiln_buffer *object, kiln_code_module **out_module) {
  kiln_code_module *module = malloc(sizeof *module);
  if (module == NULL) return kiln_out_of_memory();
  pthread_mutex_lock(&lock);
  kiln_status *status = jit == NULL ? start_jit() : NULL;
  if (status == NULL) status = link_object(object, module);
  pthread_mutex_unlock(&lock);
  if (status != NULL) {
    free(module);
    return status;
  }
  *out_module = module;
  return NULL;
}

kiln_kernel_entry *kiln_codegen_entry(const kiln_code_module *module) {
  return module->entry;
}

void kiln_codegen_unload(kiln_code_module *module) {
  if (module == NULL) return;
  pthread_mutex_lock(&lock);
  remove_code(module->tracker);
  pthread_mutex_unlock(&lock);
  free(module);
}
