/* Each kind of processor gets its own instructions for products of bytes. Only the host's can be
   run, so the others are compiled for a processor of their kind. */
#include <llvm-c/Analysis.h>

#include "codegen/llvm.h"
#include "tests/support/lowering.h"

static const kiln_loop_kernel *product_for(const char *target) {
  const char *model =
      "%x = input u8[n,64]; %w = constant i8[64,64]{3}; %y = dot %x, %w dtype=i32; return %y";
  const kiln_pipeline *pipeline = &lower_for(target, model)->pipelines.items[0];
  return pipeline->stages.items[pipeline->stages.count - 1].kernel;
}

static LLVMTargetMachineRef machine_for(const char *processor) {
  LLVMTargetMachineRef host = kiln_llvm_create_machine();
  LLVMTargetMachineRef machine =
      LLVMCreateTargetMachine(LLVMGetTargetMachineTarget(host), "x86_64-linux-gnu", processor, "",
                              LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
  LLVMDisposeTargetMachine(host);
  return machine;
}

static bool has_instruction(const char *target_name, const char *processor, const char *mnemonic) {
  const kiln_target *target = kiln_target_named(target_name);
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext("product", context);
  expect_success(kiln_llvm_translate(module, target, product_for(target_name)));
  assert_false(LLVMVerifyModule(module, LLVMPrintMessageAction, NULL));
  LLVMTargetMachineRef machine = machine_for(processor);
  LLVMMemoryBufferRef text;
  assert_false(LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMAssemblyFile, NULL, &text));
  bool found =
      memmem(LLVMGetBufferStart(text), LLVMGetBufferSize(text), mnemonic, strlen(mnemonic)) != NULL;
  LLVMDisposeMemoryBuffer(text);
  LLVMDisposeTargetMachine(machine);
  LLVMDisposeModule(module);
  LLVMContextDispose(context);
  return found;
}

static void each_processor_gets_its_own_instruction(void **state) {
  assert_true(has_instruction("avx512vnni", "cascadelake", "vpdpbusd"));
  assert_true(has_instruction("avx512vnni", "znver4", "vpdpbusd"));
  assert_true(has_instruction("avxvnni", "alderlake", "vpdpbusd"));
  assert_true(has_instruction("avx512", "skylake-avx512", "vpmaddubsw"));
  assert_true(has_instruction("avx2", "haswell", "vpmaddubsw"));
  assert_true(has_instruction("generic", "x86-64", "pmaddwd"));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_processor_gets_its_own_instruction)};
  return RUN_TESTS(tests);
}
